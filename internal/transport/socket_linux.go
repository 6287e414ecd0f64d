package transport

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A queue starts with this much room, so that a sweep seldom allocates and is
	// seldom made to help the garbage collector.
	usualBytes, usualPackets = 2 << 10, 8
	// A socket is left unread while its queue holds this much.
	maxQueuedBytes, maxQueuedPackets = 256 << 10, 1024
)

// A sweptSocket is a TCP connection that a sweeper reads. It has left the
// runtime's poller, which would otherwise wake for every packet.
type sweptSocket struct {
	fd            int
	file          *os.File // in blocking mode; for writes
	local, remote net.Addr
	sweeper       *sweeper
	held          bool // guarded by the sweeper
	youth         int  // likewise: the reads for which it is still young
	sweep         int  // likewise: the last that read it
	closing       sync.Once

	mu       sync.Mutex
	changed  sync.Cond
	data     []byte   // the queued bytes
	packets  []packet // their arrivals
	taken    int      // of data
	head     int      // of packets
	err      error    // what follows the queue
	paused   bool
	lastSize int
	lastAt   time.Time
	overdue  time.Time // if the kernel holds bytes that we left there: when they were due
	deadline *time.Timer
}

// A packet is the result of one read.
type packet struct {
	end     int // in data
	arrival Arrival
}

// newSweptSocket closes conn if it succeeds, and otherwise leaves it usable.
func newSweptSocket(conn net.Conn, sweeper *sweeper) (*sweptSocket, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &sweptSocket{local: conn.LocalAddr(), remote: conn.RemoteAddr(), sweeper: sweeper}
	s.changed.L, s.data, s.packets = &s.mu, make([]byte, 0, usualBytes), make([]packet, 0, usualPackets)
	var dupErr error
	err = raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = cmp.Or(err, dupErr); err != nil {
		return nil, err
	}
	if err = enableStamps(s.fd); err == nil {
		err = sweeper.add(s)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(s.fd))
	}
	_, _ = conn.Close(), unix.SetNonblock(s.fd, false) // neither fails on an open socket
	s.file = os.NewFile(uintptr(s.fd), "tcp")
	return s, nil
}

// A fillState says what a socket needs after a read.
type fillState int

const (
	empty     fillState = iota // there was nothing to read
	urgent                     // its decoder may have to act
	midStream                  // it looks like one more token, and there is room for the next
	stopped                    // it has ended, or its queue is full: read no more
)

// fill moves what the kernel holds into the queue. If that looks like the packet before, gap is the time between them.
func (s *sweptSocket) fill(r *receiver, due time.Time) (_ fillState, gap time.Duration) {
	data, stamp, errno := r.receive(s.fd)
	now := time.Now()
	if errno == unix.EAGAIN || errno == unix.EINTR {
		return empty, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errno != 0:
		s.err = cmp.Or[error](s.err, &net.OpError{Op: "read", Net: "tcp", Addr: s.remote, Err: errno})
		return stopped, 0
	case len(data) == 0:
		s.err = cmp.Or(s.err, io.EOF)
		return stopped, 0
	}
	// An event that ends a stream is far shorter or longer than a token's.
	const sizeSlack = 48
	likeLast := max(len(data)-s.lastSize, s.lastSize-len(data)) <= sizeSlack
	due = cmp.Or(s.overdue, due)
	arrival := newArrival(now, stamp, due)
	if likeLast {
		gap = arrival.At.Sub(s.lastAt)
	}
	s.lastSize, s.lastAt = len(data), arrival.At
	s.data = append(s.data, data...)
	s.packets = append(s.packets, packet{len(s.data), arrival})
	s.paused = len(s.data) >= maxQueuedBytes || len(s.packets) >= maxQueuedPackets
	s.overdue = time.Time{}
	if s.paused || r.filled {
		s.overdue = due
	}
	switch {
	case s.paused:
		return stopped, gap
	case likeLast && endsInsideStream(data) && len(s.data)+2*len(data) <= usualBytes && len(s.packets)+2 <= usualPackets:
		return midStream, gap
	}
	return urgent, gap
}

// endsInsideStream spots the end of an HTTP/1.1 chunk that holds whole lines. The
// chunk that ends a response, a header and anything under TLS look otherwise.
func endsInsideStream(data []byte) bool {
	return bytes.HasSuffix(data, []byte("\n\r\n")) && !bytes.HasSuffix(data, []byte("\r\n\r\n")) && len(data) > 4
}

// receive never returns bytes of two packets, so that each keeps its time.
func (s *sweptSocket) receive(p []byte) (int, Arrival, error) {
	if s.taken == 0 { // only this reader changes it
		s.sweeper.sweepIfLate()
	}
	s.mu.Lock()
	for len(s.packets) == 0 && s.err == nil {
		s.changed.Wait()
	}
	if len(s.packets) == 0 {
		defer s.mu.Unlock()
		return 0, Arrival{}, s.err
	}
	next := s.packets[s.head]
	n := copy(p, s.data[s.taken:next.end])
	if s.taken += n; s.taken == next.end {
		s.head++
	}
	resume := false
	if s.head == len(s.packets) {
		s.data, s.packets, s.taken, s.head = s.data[:0], s.packets[:0], 0, 0
		resume, s.paused = s.paused, false
	}
	s.mu.Unlock()

	if resume {
		if err := s.sweeper.resume(s); err != nil {
			s.closeWith(err)
		}
	}
	return n, next.arrival, nil
}

func (s *sweptSocket) expect() { s.sweeper.expect(s) }

func (s *sweptSocket) ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

func (s *sweptSocket) Read(p []byte) (int, error) {
	n, _, err := s.receive(p)
	return n, err
}

func (s *sweptSocket) Write(p []byte) (int, error) { return s.file.Write(p) }

func (s *sweptSocket) Close() error {
	s.closeWith(net.ErrClosed)
	return nil
}

func (s *sweptSocket) closeWith(reason error) {
	s.closing.Do(func() {
		s.sweeper.remove(s)
		_ = s.SetDeadline(time.Time{})
		s.mu.Lock()
		s.err = reason // what came before the close can still be read
		s.changed.Broadcast()
		s.mu.Unlock()
		// Closing alone would leave a blocked write waiting.
		_, _ = unix.Shutdown(s.fd, unix.SHUT_RDWR), s.file.Close()
	})
}

func (s *sweptSocket) LocalAddr() net.Addr  { return s.local }
func (s *sweptSocket) RemoteAddr() net.Addr { return s.remote }

// SetDeadline closes the socket when t passes. Only TLS sets a deadline, and it
// does not go on after missing one.
func (s *sweptSocket) SetDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deadline != nil {
		s.deadline.Stop()
	}
	if !t.IsZero() {
		s.deadline = time.AfterFunc(time.Until(t), func() { s.closeWith(os.ErrDeadlineExceeded) })
	}
	return nil
}

func (s *sweptSocket) SetReadDeadline(t time.Time) error  { return s.SetDeadline(t) }
func (s *sweptSocket) SetWriteDeadline(t time.Time) error { return s.SetDeadline(t) }
