package proxy

import (
	"context"
	"time"
)

// A write that takes this long was held up by the caller, and so was our next read.
const slowWrite = 50 * time.Millisecond

func (t *tap) send(p []byte) {
	if t.headerHeld {
		t.headerHeld = false
		t.ResponseWriter.WriteHeader(t.exchange.status)
	}
	if len(p) > 0 {
		t.toCaller(func() error { _, err := t.ResponseWriter.Write(p); return err })
	}
}

// usagePatience is how long the usage of an answer is awaited after its caller has left.
const usagePatience = 5 * time.Second

// upstreamContext ends when the caller leaves, unless the answer is closing. Some clients leave
// as soon as they have the text, and its usage is billed all the same.
func (t *tap) upstreamContext(caller context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	unwatch := context.AfterFunc(caller, func() {
		if t.closing.Load() {
			time.AfterFunc(usagePatience, cancel)
		} else {
			cancel()
		}
	})
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// FlushError is what an http.ResponseController calls.
func (t *tap) FlushError() error {
	if !t.headerHeld {
		t.toCaller(t.control.Flush)
	}
	return t.err
}

func (t *tap) toCaller(write func() error) {
	if t.err != nil {
		return
	}
	began := time.Now()
	// Moving a deadline costs more than an event does, so it is moved once a second.
	if t.deadline.Sub(began) < writeTimeout {
		t.deadline = began.Add(writeTimeout + time.Second)
		_ = t.control.SetWriteDeadline(t.deadline)
	}
	t.err = write()
	t.slow = t.slow || time.Since(began) > slowWrite
	// In HTTP/2 a deadline resets the stream even with no write waiting, as when the engine pauses.
	if t.exchange.request.ProtoMajor > 1 {
		t.deadline = time.Time{}
		_ = t.control.SetWriteDeadline(t.deadline)
	}
}
