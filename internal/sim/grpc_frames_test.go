package sim

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/net/http2"
)

// FuzzFrameScanner has another implementation frame a stream's data, and checks that
// the same data and messages are found wherever the bytes are split.
func FuzzFrameScanner(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02hi\x00\x00\x00\x00\x00\x00\x00\x00\x00\x09cut"), uint8(3), uint8(0), uint8(0))
	f.Add([]byte("\x00\x00\x00\x00\x01a"), uint8(1), uint8(2), uint8(40))
	f.Fuzz(func(t *testing.T, payload []byte, frameSize, padding, readSize uint8) {
		const stream = 7
		wire := bytes.NewBufferString(http2Preface)
		framer, frames := http2.NewFramer(wire, nil), 0
		for part := range slices.Chunk(payload, int(frameSize)+1) {
			must(t, framer.WriteSettingsAck())
			must(t, framer.WritePing(false, [8]byte{}))
			must(t, framer.WriteDataPadded(stream, false, part, append([]byte(nil), make([]byte, padding)...)))
			frames += 3
		}

		scanner := frameScanner{skip: len(http2Preface)}
		var counter messageCounter
		var found []byte
		var completed, begun, ended int
		for read := range slices.Chunk(wire.Bytes(), int(readSize)+1) {
			for len(read) > 0 {
				data, rest, complete := scanner.next(read, stamp{})
				if complete {
					completed++
				}
				if len(data) > 0 && scanner.stream() == stream {
					b, e := counter.count(data)
					found, begun, ended = append(found, data...), begun+b, ended+e
				}
				read = rest
			}
		}
		expect(t, "data", string(found), string(payload))
		expect(t, "frames", completed, frames)
		wantBegun, wantEnded := new(messageCounter).count(payload)
		expect(t, "messages", []int{begun, ended}, []int{wantBegun, wantEnded})

		// Bytes that are no frames must not stop it.
		for rest := payload; len(rest) > 0; {
			_, rest, _ = scanner.next(rest, stamp{})
		}
	})
}
