//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// drainCommand makes this program the baseline, in a process of its own.
const drainCommand = "drain"

// drain is the least that a client of fastStreams can do: one thread, one epoll
// set, one read for each wake-up, and no look at the bytes but for the end of a
// response, upon which it sends the same request again.
func drain(url, streams string) (err error) {
	s := fastStreams()
	if s.streams, err = strconv.Atoi(streams); err != nil {
		return err
	}
	address, err := netip.ParseAddrPort(strings.TrimPrefix(url, "http://"))
	if err != nil || !address.Addr().Is4() || !address.Addr().IsLoopback() {
		return fmt.Errorf("%s is not a server on 127.0.0.1", url)
	}
	body := fmt.Sprintf(`{"model":"sim","messages":[{"role":"user","content":%q}],"max_tokens":%d,"stream":true,"stream_options":{"include_usage":true}}`,
		strings.Repeat("word ", 248), s.outputTokens)
	request := fmt.Appendf(nil, "POST /v1/chat/completions HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		address, len(body), body)

	poller, err := unix.EpollCreate1(0)
	if err != nil {
		return err
	}
	began := time.Now()
	ready, buffer := make([]unix.EpollEvent, 128), make([]byte, 64<<10)
	for opened, open := 0, 0; opened < s.streams || open > 0; {
		elapsed, timeoutMS := time.Since(began), 1000
		if elapsed > s.ramp+s.duration+time.Minute {
			return errors.New("the streams did not end")
		}
		for ; opened < s.streams && elapsed >= s.ramp*time.Duration(opened)/time.Duration(s.streams); opened, open = opened+1, open+1 {
			if err := openStream(poller, address, request); err != nil {
				return err
			}
		}
		if opened < s.streams {
			timeoutMS = 1
		}

		count, err := unix.EpollWait(poller, ready, timeoutMS)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		for _, event := range ready[:max(count, 0)] {
			fd := int(event.Fd)
			n, err := unix.Read(fd, buffer)
			switch {
			case err != nil || n == 0:
				return errors.Join(errors.New("a stream broke"), err)
			case !bytes.HasSuffix(buffer[:n], []byte("0\r\n\r\n")):
			case elapsed < s.ramp+s.duration:
				_, err = unix.Write(fd, request)
			default:
				open--
				err = unix.Close(fd)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func openStream(poller int, address netip.AddrPort, request []byte) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	if err := unix.Connect(fd, &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()}); err != nil {
		return err
	}
	if _, err := unix.Write(fd, request); err != nil {
		return err
	}
	return unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}
