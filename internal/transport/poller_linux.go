package transport

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socketSet is an epoll set.
type socketSet struct {
	fd     int
	events []unix.EpollEvent
}

// A poller finds the sockets that can be read. Its main set lies inside another,
// the bell, on which the runtime can wait; muting the bell keeps packets from waking
// the process.
type poller struct {
	all socketSet
	// young holds, a second time, the sockets whose response is just beginning.
	young   socketSet
	bellFD  int
	bell    *os.File
	rawBell syscall.RawConn
	audible bool
}

func newPoller() (*poller, error) {
	var fds [3]int
	for i := range fds {
		var err error
		if fds[i], err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			for _, fd := range fds[:i] {
				_ = unix.Close(fd)
			}
			return nil, err
		}
	}
	all, young, bell := fds[0], fds[1], fds[2]
	err := errors.Join(unix.EpollCtl(bell, unix.EPOLL_CTL_ADD, all, &unix.EpollEvent{}), unix.SetNonblock(bell, true))
	p := &poller{all: socketSet{fd: all}, young: socketSet{fd: young}, bellFD: bell, bell: os.NewFile(uintptr(bell), "epoll")}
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

func (p *poller) close() { _, _, _ = p.bell.Close(), unix.Close(p.all.fd), unix.Close(p.young.fd) }

func (s *socketSet) watch(fd int) error {
	return unix.EpollCtl(s.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (s *socketSet) ignore(fd int) {
	_ = unix.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, nil) // it may be ignored already
}

// ready lists the sockets that can be read now, out of at most n.
func (s *socketSet) ready(n int) []unix.EpollEvent {
	if len(s.events) < n {
		s.events = make([]unix.EpollEvent, 2*n)
	}
	// The call never blocks. Telling the scheduler of it would wake its monitor thread each time.
	count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(s.events))), uintptr(len(s.events)), 0, 0, 0)
	if errno != 0 {
		return nil // after a signal, the next sweep finds them
	}
	return s.events[:count]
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
	_ = unix.EpollCtl(p.bellFD, unix.EPOLL_CTL_MOD, p.all.fd, &event) // at worst a packet waits for the tick
	p.audible = audible
}
