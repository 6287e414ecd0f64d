package transport

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A pollerPulse is a kernel timer read through the network poller, so that it
// queues with the sockets.
type pollerPulse struct {
	ctx  context.Context
	fd   int
	file *os.File
	buf  [8]byte
}

func newPulse(ctx context.Context) pulse {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return timerPulse{ctx}
	}
	return &pollerPulse{ctx: ctx, fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}
}

func (p *pollerPulse) wait(until time.Time) bool {
	if p.ctx.Err() != nil {
		_ = p.file.Close()
		return false
	}
	// A zero time would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(1, time.Until(until))))}
	err := unix.TimerfdSettime(p.fd, 0, &spec, nil)
	if err == nil {
		_, err = p.file.Read(p.buf[:])
	}
	if err != nil {
		time.Sleep(time.Until(until))
	}
	return true
}

func (*pollerPulse) slack() time.Duration { return 0 }
