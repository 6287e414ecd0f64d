package sim

import "encoding/binary"

const (
	prefaceRequest = "PRI * HTTP/2.0\r\n\r\n" // the part that looks like HTTP/1
	http2Preface   = prefaceRequest + "SM\r\n\r\n"

	frameData    = 0x0
	frameHeaders = 0x1
	flagEnd      = 0x1
	flagPadded   = 0x8
)

// frameScanner follows the HTTP/2 frames in one direction of a connection. It
// judges nothing, since grpc-go ends a connection whose frames are wrong.
type frameScanner struct {
	skip int // bytes that precede the first frame

	// The rest is about the latest frame.
	header  [9]byte
	seen    int // bytes so far, with the header's
	padding int
	began   stamp
}

func (s *frameScanner) stream() uint32 { return binary.BigEndian.Uint32(s.header[5:]) &^ (1 << 31) }

func (s *frameScanner) is(kind, flags byte) bool {
	return s.header[3] == kind && s.header[4]&flags == flags
}

// next consumes p up to the end of a frame at most. It returns the part of that
// which is a stream's data, and whether the frame is now complete.
func (s *frameScanner) next(p []byte, at stamp) (data, rest []byte, complete bool) {
	skipped := min(s.skip, len(p))
	s.skip, p = s.skip-skipped, p[skipped:]
	if s.seen == 0 {
		s.began, s.padding = at, 0
	}
	if s.seen < len(s.header) {
		n := copy(s.header[s.seen:], p)
		s.seen, p = s.seen+n, p[n:]
		if s.seen < len(s.header) {
			return nil, nil, false
		}
	}

	size := len(s.header) + int(binary.BigEndian.Uint32(s.header[:])>>8)
	if s.is(frameData, flagPadded) && s.seen == len(s.header) && s.seen < size && len(p) > 0 {
		s.padding, s.seen, p = int(p[0]), s.seen+1, p[1:]
	}
	n := min(size-s.seen, len(p))
	if s.is(frameData, 0) {
		data = p[:max(min(n, size-s.padding-s.seen), 0)]
	}
	if s.seen += n; s.seen == size {
		s.seen, complete = 0, true
	}
	return data, p[n:], complete
}

// messageCounter finds the edges of the gRPC messages in one direction of a stream.
type messageCounter struct {
	prefix [5]byte // a flag and the length
	seen   int64   // bytes of the latest message so far, with the prefix's
}

// count returns how many messages begin in data, and how many end in it.
func (c *messageCounter) count(data []byte) (begun, ended int) {
	const prefixSize = int64(len(c.prefix))
	for len(data) > 0 {
		if c.seen == 0 {
			begun++
		}
		if c.seen < prefixSize {
			n := copy(c.prefix[c.seen:], data)
			c.seen, data = c.seen+int64(n), data[n:]
			if c.seen < prefixSize {
				break
			}
		}
		size := prefixSize + int64(binary.BigEndian.Uint32(c.prefix[1:]))
		n := min(size-c.seen, int64(len(data)))
		c.seen, data = c.seen+n, data[n:]
		if c.seen == size {
			c.seen = 0
			ended++
		}
	}
	return begun, ended
}
