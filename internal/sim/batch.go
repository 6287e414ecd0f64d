package sim

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

// nominalKVTokens is what the use of an unlimited KV cache is measured against.
const nominalKVTokens = 1 << 24

// batch decides which requests run: in order of arrival, as far as its places and its
// KV cache go.
type batch struct {
	places     int // zero means no limit, here and in the next two
	maxWaiting int
	kvTokens   int

	// Every token uses these, so without a limit on the cache they need no lock.
	size   atomic.Int64
	kvUsed atomic.Int64

	mu          sync.Mutex
	seated      list.List // of *seat, the oldest first
	line        list.List // likewise
	running     int
	joined      bool
	preemptions int
	paused      int // seats that are preempted
	busySince   time.Time
	busyBefore  time.Duration
}

// seat is a request's place in the batch, or in the line for one.
type seat struct {
	batch   *batch
	granted grant

	// batch.mu guards the rest.
	in        *list.List // nil once it has left
	element   *list.Element
	tokens    int  // its share of the KV cache, or what it waits for
	running   bool // its prefill has begun
	preempted bool // and it has yet to begin again
	finished  bool
}

// join returns a seat that must be left, or nil if the line is full.
func (b *batch) join(tokens int) *seat {
	s := &seat{batch: b, granted: make(grant, 1), tokens: tokens}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.joined = true
	switch {
	case b.line.Len() == 0 && b.hasRoom(s):
		b.seat(s, time.Time{})
	case b.maxWaiting > 0 && b.line.Len() >= b.maxWaiting:
		return nil
	default:
		s.in, s.element = &b.line, b.line.PushBack(s)
	}
	return s
}

func (b *batch) hasRoom(s *seat) bool {
	return (b.places == 0 || b.seated.Len() < b.places) &&
		(b.kvTokens == 0 || int(b.kvUsed.Load())+s.tokens <= b.kvTokens)
}

func (b *batch) seat(s *seat, at time.Time) {
	if b.size.Add(1) == 1 {
		b.busySince = time.Now()
	}
	b.kvUsed.Add(int64(s.tokens))
	s.in, s.element = &b.seated, b.seated.PushBack(s)
	s.granted <- at
}

// remove takes a seat out of whichever list it is in.
func (b *batch) remove(s *seat) {
	if s.in == &b.seated {
		if b.size.Add(-1) == 0 {
			b.busyBefore += time.Since(b.busySince)
		}
		b.kvUsed.Add(-int64(s.tokens))
	}
	if s.running {
		b.running--
	}
	if s.in != nil {
		s.in.Remove(s.element)
	}
	s.in, s.running = nil, false
}

// fill seats as much of the line as there is room for, as of the given time.
func (b *batch) fill(at time.Time) {
	for b.line.Len() > 0 {
		next := b.line.Front().Value.(*seat)
		if !b.hasRoom(next) {
			return
		}
		b.remove(next)
		b.seat(next, at)
	}
}

// evictNewest sends a request back to the head of the line. It finds out when it next
// calls run or hold.
func (b *batch) evictNewest() {
	s := b.seated.Back().Value.(*seat)
	hadBegun := s.running
	b.remove(s)
	if s.finished {
		return // it was only sending its last token
	}
	if hadBegun {
		s.preempted = true
		b.preemptions++
		b.paused++
	}
	s.in, s.element = &b.line, b.line.PushFront(s)
	select {
	case <-s.granted:
	default:
	}
}

func (b *batch) hasLine() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.line.Len() > 0
}

// run notes that the prefill begins. It reports false if the seat was lost since its
// grant was taken.
func (s *seat) run() bool {
	b := s.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.in != &b.seated || len(s.granted) > 0 {
		return false
	}
	s.resume()
	s.running = true
	b.running++
	return true
}

// hold grows the seat's share of the KV cache, at the cost of the newest requests if
// it overflows. It reports false if this request has been preempted.
func (s *seat) hold(tokens int, last bool, at time.Time) bool {
	b := s.batch
	if b.kvTokens > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
	}
	if s.preempted {
		return false
	}
	used := b.kvUsed.Add(int64(tokens - s.tokens))
	s.tokens = tokens
	if b.kvTokens > 0 && int(used) > b.kvTokens {
		for int(b.kvUsed.Load()) > b.kvTokens {
			b.evictNewest()
		}
		b.fill(at)
	}
	s.finished = last && !s.preempted
	return !s.preempted
}

// leave hands the place on as of the given time. Passing a deadline, not the clock,
// keeps one request's oversleep from delaying the next.
func (s *seat) leave(at time.Time) {
	b := s.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	s.resume()
	b.remove(s)
	b.fill(at)
}

// resume ends a preemption, if there is one.
func (s *seat) resume() {
	if s.preempted {
		s.preempted = false
		s.batch.paused--
	}
}

// load is the state of the batch at one instant.
type load struct {
	at               time.Time
	running, waiting int // a request that has a place waits until its prefill begins
	seated, inLine   int // the same requests, by whether they have a place
	kvUsed, kvTokens int
	preemptions      int
	paused           int           // requests that are preempted now
	used             bool          // a request has come
	busy             time.Duration // for how long any request has had a place
}

func (b *batch) load() load {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := load{
		at:      time.Now(),
		running: b.running, waiting: b.seated.Len() + b.line.Len() - b.running,
		seated: b.seated.Len(), inLine: b.line.Len(),
		kvTokens: kvCapacity(b.kvTokens), preemptions: b.preemptions, paused: b.paused, used: b.joined, busy: b.busyBefore,
	}
	l.kvUsed = min(int(b.kvUsed.Load()), l.kvTokens)
	if l.seated > 0 {
		l.busy += l.at.Sub(b.busySince)
	}
	return l
}

func kvCapacity(limit int) int {
	if limit == 0 {
		return nominalKVTokens
	}
	return limit
}
