package testbed

import (
	"net"
	"strconv"
)

// FreePorts returns different ports that are free on loopback, for a server that cannot pick its
// own or does not say which it picked.
func FreePorts(count int) ([]string, error) {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func loopbackURL(port string) string { return "http://127.0.0.1:" + port }
