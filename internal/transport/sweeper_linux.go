package transport

import (
	"math"
	"net"
	"runtime"
	"sync"
	"time"
)

const (
	// tick is the longest that a sweeper on time goes without looking at its sockets.
	tick = time.Millisecond
	// A sweeper stops waking for each packet once this many come in a tick, if
	// each socket's still come this many ticks apart.
	busyPackets, busySpacing = 4, 5
	// A busy sweeper lets the middle of a stream gather for up to this long, since waking
	// a decoder costs more than decoding. The times are already taken.
	maxHold = 500 * time.Millisecond
	// A sweeper that has not run for this long has lost its place in the queue.
	maxDisplacement = 3 * tick
	// One sweeper reads about as fast as this many cores decode.
	coresPerSweeper = 3
)

// A sweeper reads many sockets from one goroutine, and queues the bytes with
// their stamps for the goroutines that decode them.
//
// A read of several packets carries only the newest one's stamp, so a time
// survives only if its packet is read before the next comes. A goroutine for each
// socket would do that read after waiting its turn behind a thousand others. A
// sweep comes every tick whatever else is waiting, and so decoding may fall behind
// without harm. It also spares each event a read that finds nothing.
//
// It runs for as long as it has sockets.
type sweeper struct {
	watch *Watch

	mu        sync.Mutex // held during a sweep, so that no socket is closed under it
	poller    *poller    // nil when not running
	sockets   map[int32]*sweptSocket
	receiver  receiver
	lastSweep time.Time
	traffic   float64 // packets a tick, lately
	busy      bool
	// held are the sockets that may have bytes of which their decoder has not been told.
	held     []*sweptSocket
	released time.Time
}

// sweepers spreads sockets over enough sweepers for the machine.
type sweepers struct {
	mu   sync.Mutex
	all  []*sweeper
	next int
}

// adopt takes conn over, unless it cannot have stamps.
func (g *sweepers) adopt(conn net.Conn, watch *Watch) (socket, bool) {
	g.mu.Lock()
	if g.next %= max(1, runtime.GOMAXPROCS(0)/coresPerSweeper); g.next == len(g.all) {
		g.all = append(g.all, &sweeper{watch: watch, sockets: map[int32]*sweptSocket{}})
	}
	s := g.all[g.next]
	g.next++
	g.mu.Unlock()

	swept, err := newSweptSocket(conn, s)
	return swept, err == nil
}

func (s *sweeper) add(socket *sweptSocket) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.poller == nil {
		p, err := newPoller()
		if err != nil {
			return err
		}
		s.poller, s.lastSweep = p, time.Now()
		go s.run(p)
	}
	if err := s.poller.watch(socket.fd); err != nil {
		return err
	}
	s.sockets[int32(socket.fd)] = socket
	return nil
}

func (s *sweeper) remove(socket *sweptSocket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.poller.ignore(socket.fd)
	delete(s.sockets, int32(socket.fd))
}

// resume reads again from a socket whose queue had filled.
func (s *sweeper) resume(socket *sweptSocket) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sockets[int32(socket.fd)] != socket {
		return net.ErrClosed
	}
	return s.poller.watch(socket.fd)
}

func (s *sweeper) run(p *poller) {
	defer p.close()
	for {
		s.mu.Lock()
		if len(s.sockets) == 0 {
			s.poller, s.held = nil, nil
			s.mu.Unlock()
			return
		}
		s.sweep()
		next, busy := s.lastSweep.Add(tick), s.busy
		s.mu.Unlock()
		p.wait(next, !busy)
	}
}

// sweepIfLate lets a decoder do the sweeper's work when the sweeper's own
// goroutine is stuck in the queue behind it.
func (s *sweeper) sweepIfLate() {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if len(s.sockets) > 0 && time.Since(s.lastSweep) > maxDisplacement {
		s.sweep()
	}
}

// sweep reads every socket that has something, and wakes their decoders.
func (s *sweeper) sweep() {
	now, due := time.Now(), s.lastSweep.Add(tick)
	ready := s.poller.ready(len(s.sockets))
	for _, event := range ready {
		socket := s.sockets[event.Fd]
		state := socket.fill(&s.receiver, due)
		switch {
		case state == midStream && s.busy:
			if !socket.held {
				socket.held, s.held = true, append(s.held, socket)
			}
			continue
		case state == stopped:
			s.poller.ignore(socket.fd)
		}
		socket.changed.Signal()
	}
	if now.Sub(s.released) >= maxHold {
		for _, socket := range s.held {
			socket.held = false
			socket.changed.Signal()
		}
		clear(s.held)
		s.held, s.released = s.held[:0], now
	}

	const memory = 10 // ticks
	s.traffic = s.traffic*math.Exp(-float64(now.Sub(s.lastSweep))/float64(memory*tick)) + float64(len(ready))/memory
	s.busy = s.traffic >= busyPackets && s.traffic*busySpacing <= float64(len(s.sockets))
	s.lastSweep = now
	s.watch.noteAlive()
}
