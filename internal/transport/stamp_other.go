//go:build !linux

package transport

import "net"

// Other systems do not stamp TCP packets.

type sweepers struct{}

func (*sweepers) adopt(net.Conn, *Watch) (socket, bool) { return nil, false }

func holdStampsOn() (release func()) { return func() {} }
