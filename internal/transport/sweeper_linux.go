package transport

import (
	"math"
	"net"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is the longest that a sweeper on time goes without looking at its sockets. While
	// it wakes for each packet and all streams are slow, that stretches as far as slowTick.
	tick, slowTick = time.Millisecond, stallPeriod
	// A sweeper stops waking for each packet once this many come in a tick, if
	// each socket's still come this many ticks apart.
	busyPackets, busySpacing = 4, 5
	// A busy sweeper lets the middle of a stream gather for about this long, since waking
	// a decoder costs more than decoding. The times are already taken.
	maxHold = 500 * time.Millisecond
	// A sweeper that has not run for this long has lost its place in the queue.
	maxDisplacement = 3 * tick
	// A long sweep turns to the young sockets after this many reads. A socket is young
	// for its response's first reads: the header, a role, the first token.
	readsBetweenYoung, youngReads = 48, 4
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
// without harm. It also spares each event a read that finds nothing. When even the
// sweeps fall behind, first tokens are read ahead of the rest.
//
// It runs for as long as it has sockets.
type sweeper struct {
	watch *Watch

	mu        sync.Mutex // held during a sweep, so that no socket is closed under it
	poller    *poller    // nil when not running
	sockets   map[int32]*sweptSocket
	receiver  receiver
	sweeps    int
	lastSweep time.Time
	traffic   float64 // packets a tick, lately
	busy      bool
	unread    bool // the last sweep may have left something
	// shortestGap is about the least time between two tokens of a stream, lately.
	shortestGap time.Duration
	// held are the sockets that may have bytes of which their decoder has not been told.
	held, releasing []*sweptSocket
	released        time.Time
	// young counts the sockets in the poller's young set, last polled at lastYoung.
	young     int
	lastYoung time.Time

	// Apart from mu, since a request must not wait for a sweep.
	expectMu sync.Mutex
	expected []*sweptSocket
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
	if err := s.poller.all.watch(socket.fd); err != nil {
		return err
	}
	s.sockets[int32(socket.fd)] = socket
	return nil
}

func (s *sweeper) remove(socket *sweptSocket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ignore(socket)
	delete(s.sockets, int32(socket.fd))
}

// resume reads again from a socket whose queue had filled.
func (s *sweeper) resume(socket *sweptSocket) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sockets[int32(socket.fd)] != socket {
		return net.ErrClosed
	}
	return s.poller.all.watch(socket.fd)
}

func (s *sweeper) run(p *poller) {
	defer p.close()
	defer s.watch.relieve()()
	p.repeat(func() (pause, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.sockets) == 0 {
			s.poller, s.held, s.releasing = nil, nil, nil
			return pause{}, false
		}
		s.sweep()
		return pause{until: s.lastSweep.Add(s.patience()), eager: !s.busy, unread: s.unread}, true
	})
}

// patience is how long to wait for a packet before looking anyway. That look only shows whether we are
// late, which does no harm until a stream's next token has come.
func (s *sweeper) patience() time.Duration {
	if s.busy || len(s.held)+len(s.releasing) > 0 {
		return tick
	}
	return min(max(s.shortestGap/2, tick), slowTick)
}

// due returns when a sweep that begins now should have been made. Once two tokens can have
// piled up, the first is taken to have come as early as it may have.
func (s *sweeper) due(now time.Time) time.Time {
	if patience := s.patience(); now.Sub(s.lastSweep) < 2*patience {
		return s.lastSweep.Add(patience)
	}
	return s.lastSweep.Add(tick)
}

// noteGap follows a shorter gap at once, and longer ones over some hundred tokens.
// Tokens that were sent together say nothing of the pace.
func (s *sweeper) noteGap(gap time.Duration) {
	const slowness = 64
	if gap >= tick/2 {
		s.shortestGap = min(gap, max(s.shortestGap+s.shortestGap/slowness, 2*tick), 2*slowTick)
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
	now := time.Now()
	due := s.due(now)
	s.unread = false
	s.sweeps++
	s.admitYoung()
	ready := s.poller.all.ready(len(s.sockets))
	for i, event := range ready {
		if s.young > 0 && i%readsBetweenYoung == 0 && len(ready)-i > readsBetweenYoung/2 {
			s.sweepYoung(due)
		}
		if socket := s.sockets[event.Fd]; socket.sweep != s.sweeps { // or it was just read for its youth
			s.read(socket, due)
		}
		s.unread = s.unread || event.Events&unix.EPOLLRDHUP != 0 // its end may lie behind what was read
	}
	s.lastYoung = latest(s.lastYoung, now)
	s.releaseHeld(now)

	const memory = 10 // ticks
	s.traffic = s.traffic*math.Exp(-float64(now.Sub(s.lastSweep))/float64(memory*tick)) + float64(len(ready))/memory
	s.busy = s.traffic >= busyPackets && s.traffic*busySpacing <= float64(len(s.sockets))
	s.lastSweep = now
	s.watch.noteAlive()
}

// releaseHeld wakes the decoders of held sockets, a few in each sweep: thousands at
// once would fill the scheduler's queue ahead of everything else.
func (s *sweeper) releaseHeld(now time.Time) {
	const perSweep = 64
	if len(s.releasing) == 0 && now.Sub(s.released) >= maxHold {
		s.held, s.releasing, s.released = s.releasing, s.held, now
	}
	keep := max(0, len(s.releasing)-perSweep)
	for _, socket := range s.releasing[keep:] {
		socket.held = false
		socket.changed.Signal()
	}
	clear(s.releasing[keep:])
	s.releasing = s.releasing[:keep]
}

func (s *sweeper) sweepYoung(due time.Time) {
	now := time.Now()
	for _, event := range s.poller.young.ready(s.young) {
		s.read(s.sockets[event.Fd], latest(due, s.lastYoung.Add(tick)))
	}
	s.lastYoung = now
}

func (s *sweeper) read(socket *sweptSocket, due time.Time) {
	state, gap := socket.fill(&s.receiver, due)
	socket.sweep = s.sweeps
	s.noteGap(gap)
	s.unread = s.unread || s.receiver.filled
	switch {
	case state == empty:
		return
	case state == stopped:
		s.ignore(socket)
	case socket.youth == 1:
		s.age(socket)
	case socket.youth > 1:
		socket.youth--
	}
	if state != midStream || !s.busy {
		socket.changed.Signal()
	} else if !socket.held {
		socket.held, s.held = true, append(s.held, socket)
	}
}

// expect notes that a request is about to be written to a socket.
func (s *sweeper) expect(socket *sweptSocket) {
	s.expectMu.Lock()
	defer s.expectMu.Unlock()
	s.expected = append(s.expected, socket)
}

// admitYoung takes in the expected sockets, if there are enough for a sweep to be long.
func (s *sweeper) admitYoung() {
	s.expectMu.Lock()
	defer s.expectMu.Unlock()
	for _, socket := range s.expected {
		if len(s.sockets) < readsBetweenYoung || s.sockets[int32(socket.fd)] != socket {
			continue
		}
		if socket.youth == 0 {
			if s.poller.young.watch(socket.fd) != nil {
				continue
			}
			s.young++
		}
		socket.youth = youngReads
	}
	clear(s.expected)
	s.expected = s.expected[:0]
}

func (s *sweeper) age(socket *sweptSocket) {
	if socket.youth > 0 {
		s.poller.young.ignore(socket.fd)
		socket.youth = 0
		s.young--
	}
}

func (s *sweeper) ignore(socket *sweptSocket) {
	s.age(socket)
	s.poller.all.ignore(socket.fd)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
