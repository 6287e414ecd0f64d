//go:build !linux

package transport

import "net"

// Other systems do not stamp TCP packets.

func kernelStampReader(net.Conn) stampReader { return nil }

func holdStampsOn() (release func()) { return func() {} }
