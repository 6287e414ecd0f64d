package kube

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"tokenmeter/internal/scrub"
)

const (
	// linger is how long what was written before Close has to reach the pod.
	linger = 5 * time.Second
	// complaintLag is how long a kubelet's reason may trail the end of the data.
	complaintLag = time.Second
)

// A stream makes a net.Conn of a forward, which has no deadlines, by way of a pipe in each
// direction. The pipes hold nothing, so a slow reader slows the pod.
type stream struct {
	in, out net.Conn
	remote  address
	end     context.CancelFunc

	closed    atomic.Bool
	complaint atomic.Pointer[error]
}

// newStream owns f, and drops it when ctx ends at the latest.
func newStream(ctx context.Context, f forward, remote address, secrets scrub.Secrets) *stream {
	in, fromPod := net.Pipe()
	out, toPod := net.Pipe()
	ctx, end := context.WithCancel(ctx)
	s := &stream{in: in, out: out, remote: remote, end: end}
	context.AfterFunc(ctx, func() {
		fromPod.Close()
		toPod.Close()
		f.drop()
	})

	heard := make(chan struct{})
	go func() {
		defer close(heard)
		if complaint := f.complaint(secrets); complaint != nil {
			s.complaint.Store(&complaint)
			// Some kubelets leave the data open after a failure.
			time.AfterFunc(complaintLag, end)
		}
	}()
	go func() {
		// A failure shows to the writer as a closed pipe.
		_, _ = io.Copy(f.data, toPod)
		toPod.Close()
		f.data.Close()
	}()
	go func() {
		defer end()
		if _, err := io.Copy(fromPod, f.data); err != nil {
			// We have closed. The pod's own end shows that it has had all that we wrote.
			_, _ = io.Copy(io.Discard, f.data)
		}
		select {
		case <-heard:
		case <-time.After(complaintLag):
		}
	}()
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	return n, s.explain(err)
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.out.Write(p)
	return n, s.explain(err)
}

// explain replaces the end of a pipe with its cause.
func (s *stream) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	if s.closed.Load() {
		return net.ErrClosed
	}
	if complaint := s.complaint.Load(); complaint != nil {
		return *complaint
	}
	return err
}

func (s *stream) Close() error {
	if !s.closed.Swap(true) {
		s.in.Close()
		s.out.Close()
		time.AfterFunc(linger, s.end)
	}
	return nil
}

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// A pipe refuses a deadline once its far end has closed. A socket does not, and a caller
// that stopped there would miss the bytes in its own buffers.
func (s *stream) SetReadDeadline(t time.Time) error {
	_ = s.in.SetReadDeadline(t)
	return nil
}

func (s *stream) SetWriteDeadline(t time.Time) error {
	_ = s.out.SetWriteDeadline(t)
	return nil
}

func (s *stream) LocalAddr() net.Addr  { return address("port-forward") }
func (s *stream) RemoteAddr() net.Addr { return s.remote }

type address string

func (address) Network() string  { return "port-forward" }
func (a address) String() string { return string(a) }
