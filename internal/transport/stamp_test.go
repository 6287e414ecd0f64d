package transport

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func stamped(conn net.Conn, watch *Watch) *stampedConn {
	return &stampedConn{socket: clockSocket{conn, watch}}
}

func TestUncertaintyNeverReachesBackPastTheRequest(t *testing.T) {
	for behind, want := range map[time.Duration]time.Duration{4 * ms: 4 * ms, 400 * ms: 50 * ms} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			conn := stamped(near, &Watch{lastBeat: time.Now().Add(50 * ms), lastLate: behind})
			conn.arm(false)
			time.AfterFunc(50*ms, func() { _, _ = far.Write([]byte("x")) })
			must(conn.Read(make([]byte, 8)))
			if _, got := conn.times(); got.Uncertainty != want {
				t.Errorf("%s behind: a uncertainty of %s, want %s", behind, got.Uncertainty, want)
			}
		})
	}
}

func TestStartIsTheFirstWriteOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		far.Close()
		conn := stamped(near, nil)
		conn.arm(true)
		want := time.Now().Add(3 * ms)
		for range 2 {
			time.Sleep(3 * ms)
			_, _ = conn.Write([]byte("x")) // only its time matters
		}
		if got, _ := conn.times(); !got.Equal(want) {
			t.Errorf("started %s after the first write", got.Sub(want))
		}
	})
}

func TestFallbackSaysItIsNotTheKernel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = far.Write([]byte("x")) }()
		conn := stamped(near, nil)
		time.Sleep(30 * ms)
		if _, err := conn.Read(make([]byte, 8)); err != nil {
			t.Fatal(err)
		}
		if _, got := conn.times(); got.Kernel || !got.At.Equal(time.Now()) {
			t.Errorf("got %+v, want the time of the read", got)
		}
	})
}
