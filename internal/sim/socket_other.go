//go:build !linux

package sim

import "net"

func requestStamps(net.Listener) {}

func newSocket(conn net.Conn) socket { return clockSocket{conn} }
