package transport

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A poller is an epoll set. It lies inside a second set, the bell, on which the
// runtime can wait; muting the bell keeps packets from waking the process.
type poller struct {
	set     int
	events  []unix.EpollEvent
	bellFD  int
	bell    *os.File
	rawBell syscall.RawConn
	audible bool
}

func newPoller() (*poller, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	bell, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(set))
	}
	err = errors.Join(unix.EpollCtl(bell, unix.EPOLL_CTL_ADD, set, &unix.EpollEvent{}), unix.SetNonblock(bell, true))
	p := &poller{set: set, bellFD: bell, bell: os.NewFile(uintptr(bell), "epoll")}
	if err == nil {
		err = p.bell.SetReadDeadline(time.Time{}) // fails if the runtime cannot wait on it
	}
	if err == nil {
		p.rawBell, err = p.bell.SyscallConn()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *poller) close() { _, _ = p.bell.Close(), unix.Close(p.set) }

func (p *poller) watch(fd int) error {
	return unix.EpollCtl(p.set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (p *poller) ignore(fd int) {
	_ = unix.EpollCtl(p.set, unix.EPOLL_CTL_DEL, fd, nil) // it may be ignored already
}

// ready lists the sockets that can be read now, out of at most n.
func (p *poller) ready(n int) []unix.EpollEvent {
	if len(p.events) < n {
		p.events = make([]unix.EpollEvent, 2*n)
	}
	count, _ := unix.EpollWait(p.set, p.events, 0) // after a signal, the next sweep finds them
	return p.events[:max(count, 0)]
}

// wait returns at the deadline or, if eager, as soon as a packet comes.
func (p *poller) wait(deadline time.Time, eager bool) {
	if soonest := time.Now().Add(tick / 4); deadline.Before(soonest) {
		deadline = soonest // the decoders need their turn
	}
	if !eager {
		if p.audible {
			p.setBell(false)
		}
		time.Sleep(time.Until(deadline))
		return
	}
	_ = p.bell.SetReadDeadline(deadline)
	armed := false
	_ = p.rawBell.Read(func(uintptr) bool { // the only error is the deadline
		rung := armed
		if !armed {
			// Setting the bell rings it for a packet that came since the sweep.
			p.setBell(true)
			armed = true
		}
		return rung
	})
}

func (p *poller) setBell(audible bool) {
	var event unix.EpollEvent
	if audible {
		event.Events = unix.EPOLLIN
	}
	_ = unix.EpollCtl(p.bellFD, unix.EPOLL_CTL_MOD, p.set, &event) // at worst a packet waits for the tick
	p.audible = audible
}
