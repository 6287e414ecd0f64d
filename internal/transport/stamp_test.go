package transport

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

// watchBehind returns a Watch that is always late by the given time.
func watchBehind(late time.Duration) *Watch {
	w := &Watch{origin: time.Now()}
	w.nextBeat.Store(int64(time.Hour))
	w.lastLate.Store(int64(late))
	return w
}

func TestArrivalAndDoubt(t *testing.T) {
	const unstamped = -1
	// Times count from the request's first write.
	type read struct {
		at, stamp time.Duration
		fills     bool // the buffer, so that more may be left
	}
	for _, test := range []struct {
		name      string
		behind    time.Duration
		reads     []read
		at, doubt time.Duration // of the last read
	}{
		{"a prompt read", 0, []read{{at: 10 * ms, stamp: 10 * ms}}, 10 * ms, 0},
		{"a late read of an old packet", 40 * ms, []read{{at: 50 * ms, stamp: 10 * ms}}, 10 * ms, 0},
		{"a late read with a fresh stamp", 40 * ms, []read{{at: 50 * ms, stamp: 48 * ms}}, 48 * ms, 38 * ms},
		{"nothing came before the request", 400 * ms, []read{{at: 50 * ms, stamp: 48 * ms}}, 48 * ms, 48 * ms},
		{"nor before the last read", 40 * ms, []read{{at: 45 * ms, stamp: 45 * ms}, {at: 50 * ms, stamp: 48 * ms}}, 48 * ms, 3 * ms},
		{"unless that left bytes behind", 40 * ms,
			[]read{{at: 50 * ms, stamp: 30 * ms, fills: true}, {at: 50 * ms, stamp: 48 * ms}}, 48 * ms, 38 * ms},
		{"a stamp from the future", 0, []read{{at: 10 * ms, stamp: time.Minute}}, 10 * ms, 0},
		{"no stamp", 4 * ms, []read{{at: 10 * ms, stamp: unstamped}}, 10 * ms, 4 * ms},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				far.Close()
				conn := newStampedConn(near, watchBehind(test.behind))
				conn.arm(true)
				start := time.Now()
				_, _ = conn.Write([]byte("x")) // only its time matters

				var last read
				conn.read = func(p []byte) (n int, stamp time.Time, err error) {
					time.Sleep(time.Until(start.Add(last.at)))
					if last.stamp != unstamped {
						stamp = start.Add(last.stamp)
					}
					if last.fills {
						return len(p), stamp, nil
					}
					return 1, stamp, nil
				}
				for _, last = range test.reads {
					if _, err := conn.Read(make([]byte, 8)); err != nil {
						t.Fatal(err)
					}
				}
				_, got := conn.times()
				if got.At.Sub(start) != test.at || got.Doubt != test.doubt || got.Kernel != (last.stamp != unstamped) {
					t.Errorf("at %s, doubt %s, kernel %t; want at %s, doubt %s", got.At.Sub(start), got.Doubt, got.Kernel, test.at, test.doubt)
				}
			})
		})
	}
}

func TestStartIsTheFirstWriteOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		far.Close()
		conn := newStampedConn(near, nil)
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
		conn := newStampedConn(near, nil)
		time.Sleep(30 * ms)
		if _, err := conn.Read(make([]byte, 8)); err != nil {
			t.Fatal(err)
		}
		if _, got := conn.times(); got.Kernel || !got.At.Equal(time.Now()) {
			t.Errorf("got %+v, want the time of the read", got)
		}
	})
}
