package transport

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelStampReader turns on receive stamps for conn. It returns nil if it cannot.
func kernelStampReader(conn net.Conn) stampReader {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	var optionErr error
	if err := raw.Control(func(fd uintptr) { optionErr = enableStamps(int(fd)) }); err != nil || optionErr != nil {
		return nil
	}
	r := &receiver{raw: raw}
	r.attempt = r.recvmsg
	return r.read
}

func enableStamps(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
}

// holdStampsOn keeps the kernel stamping packets until release is called. It
// does so only while some socket asks, and starts again after a delay, in which
// the first packets of a new connection would go unstamped.
func holdStampsOn() (release func()) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	_ = enableStamps(fd) // without it some reads fall back to the clock, and say so
	return func() { _ = unix.Close(fd) }
}

// A receiver holds the arguments of recvmsg between calls, so that a read
// allocates nothing. Like a socket, it has one reader at a time.
type receiver struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool

	header  unix.Msghdr
	buffer  unix.Iovec
	control struct {
		unix.Cmsghdr
		stamp unix.Timespec
	}
	n     int
	errno syscall.Errno
}

func (r *receiver) read(p []byte) (int, time.Time, error) {
	if len(p) == 0 {
		return 0, time.Time{}, nil
	}
	r.buffer.Base = &p[0]
	r.buffer.SetLen(len(p))
	err := r.raw.Read(r.attempt)
	r.buffer.Base = nil
	switch {
	case err != nil:
		return 0, time.Time{}, err
	case r.errno != 0:
		return 0, time.Time{}, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("recvmsg", r.errno)}
	case r.n == 0:
		return 0, time.Time{}, io.EOF
	case r.header.Controllen == 0 || r.control.Level != unix.SOL_SOCKET || r.control.Type != unix.SCM_TIMESTAMPNS:
		return r.n, time.Time{}, nil
	}
	return r.n, time.Unix(r.control.stamp.Unix()), nil
}

// recvmsg reports false when there is nothing to read yet.
func (r *receiver) recvmsg(fd uintptr) bool {
	for {
		r.header = unix.Msghdr{Iov: &r.buffer, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&r.control))}
		r.header.SetControllen(int(unsafe.Sizeof(r.control)))
		// The socket never blocks, so the scheduler need not be told of the call.
		n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&r.header)), 0)
		if errno != unix.EINTR {
			r.n, r.errno = int(n), errno
			return errno != unix.EAGAIN
		}
	}
}
