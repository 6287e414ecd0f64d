package testbed

import (
	"net"
	"strconv"
)

// freePortFlags gives each flag its own free port, for a server that cannot pick one.
func freePortFlags(names ...string) ([]string, error) {
	var flags []string
	for _, name := range names {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		flags = append(flags, "-"+name+"="+strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return flags, nil
}
