package sim

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// requestStamps makes the listener's sockets inherit stamping, because a request
// may arrive before its connection is accepted. A failure shows in the log, as
// requests without a kernel stamp.
func requestStamps(listener net.Listener) {
	if tcp, ok := listener.(*net.TCPListener); ok {
		enableStamps(tcp)
	}
}

// enableStamps returns nil if the socket cannot have stamps.
func enableStamps(conn syscall.Conn) syscall.RawConn {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
	})
	if err != nil || optionErr != nil {
		return nil
	}
	return raw
}

func newSocket(conn net.Conn) socket {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return clockSocket{conn}
	}
	raw := enableStamps(tcp)
	if raw == nil {
		return clockSocket{conn}
	}
	s := &kernelSocket{raw: raw}
	s.sendFunc = s.send
	return s
}

// kernelSocket makes its own system calls: recvmsg for the kernel's stamps, and
// sendto so that nothing comes between reading the clock and sending.
type kernelSocket struct {
	raw     syscall.RawConn
	control [64]byte

	// The write in progress lives here, as a closure would allocate for each event.
	sendFunc func(fd uintptr) bool
	unsent   []byte
	sentAt   time.Time
	sendErr  error
}

func (s *kernelSocket) read(p []byte) (int, stamp, error) {
	if len(p) == 0 {
		return 0, stamp{}, nil
	}
	var n, controlLen int
	var recvErr error
	err := s.raw.Read(func(fd uintptr) bool {
		for {
			n, controlLen, _, _, recvErr = unix.Recvmsg(int(fd), p, s.control[:], 0)
			if !errors.Is(recvErr, unix.EINTR) {
				return !errors.Is(recvErr, unix.EAGAIN)
			}
		}
	})
	switch {
	case err != nil:
		return 0, stamp{}, err
	case recvErr != nil:
		return 0, stamp{}, os.NewSyscallError("recvmsg", recvErr)
	case n == 0:
		return 0, stamp{}, io.EOF
	}
	return n, readStamp(s.control[:controlLen], time.Now()), nil
}

// readStamp moves the kernel's wall-clock stamp onto the monotonic clock, by way
// of its age.
func readStamp(control []byte, now time.Time) stamp {
	if len(control) < unix.SizeofCmsghdr {
		return stamp{at: now}
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	if err != nil || header.Level != unix.SOL_SOCKET || header.Type != unix.SCM_TIMESTAMPNS {
		return stamp{at: now}
	}
	var received unix.Timespec
	fields := unsafe.Slice((*byte)(unsafe.Pointer(&received)), unsafe.Sizeof(received))
	if copy(fields, data) < len(fields) {
		return stamp{at: now}
	}
	age := now.Sub(time.Unix(received.Unix()))
	if age < 0 { // the wall clock was set back
		return stamp{at: now}
	}
	return stamp{at: now.Add(-age), kernel: true}
}

func (s *kernelSocket) write(p []byte) (int, time.Time, error) {
	s.unsent, s.sendErr = p, nil
	err := s.raw.Write(s.sendFunc)
	if err == nil {
		err = s.sendErr
	}
	n := len(p) - len(s.unsent)
	s.unsent = nil
	return n, s.sentAt, err
}

// send reports false when it must wait for room. The socket never blocks, so a
// raw call is safe, and it keeps the scheduler from handing the processor to
// another thread after the clock was read.
func (s *kernelSocket) send(fd uintptr) bool {
	for len(s.unsent) > 0 {
		s.sentAt = time.Now()
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd,
			uintptr(unsafe.Pointer(&s.unsent[0])), uintptr(len(s.unsent)), unix.MSG_NOSIGNAL, 0, 0)
		switch errno {
		case 0:
			s.unsent = s.unsent[n:]
		case unix.EINTR:
		case unix.EAGAIN:
			return false
		default:
			s.sendErr = os.NewSyscallError("sendto", errno)
			return true
		}
	}
	return true
}
