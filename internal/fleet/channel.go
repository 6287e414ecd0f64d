package fleet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	beatPeriod = 250 * time.Millisecond
	// silenceLimit is how long a peer may say nothing. It leaves a worker time to stop within 10 s.
	silenceLimit = 8 * time.Second
	bufferBytes  = 64 << 10
)

// A channel sends values of one type over a connection, and receives those of another. Each
// side shows that it lives several times a second, so that silence means loss.
type channel[Out, In any] struct {
	conn   net.Conn
	in     *bufio.Reader
	frames frames
	outbox chan *Out
	// open ends, with the cause, when the channel can no longer be used.
	open context.Context
	fail context.CancelCauseFunc
	// written is closed when nothing more will be written.
	written chan struct{}
}

// newChannel takes conn over. Up to backlog values may wait to be written.
func newChannel[Out, In any](conn net.Conn, backlog int, beat func() *Out) *channel[Out, In] {
	c := &channel[Out, In]{conn: conn, in: bufio.NewReaderSize(impatient{conn}, bufferBytes), outbox: make(chan *Out, backlog), written: make(chan struct{})}
	c.open, c.fail = context.WithCancelCause(context.Background())
	context.AfterFunc(c.open, func() { _ = conn.Close() })
	go func() {
		defer close(c.written)
		// A connection that cannot be written may still hold the peer's last words, so it is left
		// to the reader to find it closed.
		if err := c.write(beat); err != nil && !isClosed(err) {
			c.fail(err)
		}
	}()
	return c
}

func isClosed(err error) bool {
	_, ok := errors.AsType[*net.OpError](err)
	return ok || errors.Is(err, io.ErrClosedPipe)
}

func (c *channel[Out, In]) write(beat func() *Out) error {
	ticker := time.NewTicker(beatPeriod)
	defer ticker.Stop()
	out := bufio.NewWriterSize(c.conn, bufferBytes)
	var frames frames
	for {
		var value *Out
		select {
		case value = <-c.outbox:
		case <-ticker.C:
			value = beat()
		case <-c.open.Done():
			return nil
		}
		if value == nil {
			return out.Flush()
		}
		err := frames.write(out, value)
		if err == nil && len(c.outbox) == 0 {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// send waits for room in the backlog. A failure shows in receive.
func (c *channel[Out, In]) send(value *Out) {
	select {
	case c.outbox <- value:
	case <-c.written:
	}
}

// offer drops the value if the backlog is full.
func (c *channel[Out, In]) offer(value *Out) {
	select {
	case c.outbox <- value:
	default:
	}
}

// finish writes what is waiting, and nothing after it.
func (c *channel[Out, In]) finish() {
	c.send(nil)
	<-c.written
}

// receive is for one goroutine. After an error the channel has failed.
func (c *channel[Out, In]) receive() (*In, error) {
	value := new(In)
	_, err := c.frames.read(c.in, value)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("nothing was heard from it for %s", silenceLimit)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), isClosed(err):
		err = errHungUp
	}
	c.fail(err)
	return nil, context.Cause(c.open)
}

var errHungUp = errors.New("its connection closed")

// An impatient reader fails once its connection has been silent for too long.
type impatient struct{ conn net.Conn }

func (r impatient) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
