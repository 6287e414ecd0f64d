package proxy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// What all requests together may hold.
const (
	bodiesRoom  = 96 << 20
	promptsRoom = 96 << 20
	answersRoom = 64 << 20

	// Large bodies take turns, so that a burst of them passes through a part of their room.
	turnsRoom = bodiesRoom / 2
	// A turn ends after turnTime, and is awaited for turnPatience, so that stalled uploads stop no others.
	turnTime     = 3 * time.Second
	turnPatience = 10 * time.Second
	// crowdedRoom is how much may be held before bodies stop being kept for a second attempt.
	crowdedRoom = turnsRoom / 2
)

// A room is the proxy's memory for requests. Each use has its own, so that none can starve another.
type room struct {
	// bodies are on their way to the upstream, prompts are kept in case they must be counted,
	// and answers are held to be read or edited.
	bodies, prompts, answers budget
	turns                    *semaphore.Weighted
}

func newRoom(maxBody int64) *room {
	r := &room{turns: semaphore.NewWeighted(turnsRoom)}
	// A compressed body is held in both forms.
	r.bodies.limit, r.prompts.limit, r.answers.limit = max(bodiesRoom, 2*maxBody), promptsRoom, answersRoom
	return r
}

// awaitTurn waits, within reason, until a body of that size may be read.
func (r *room) awaitTurn(ctx context.Context, size int64) (end func()) {
	size = min(size, turnsRoom/2)
	ctx, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	if r.turns.Acquire(ctx, size) != nil {
		return func() {}
	}
	release := sync.OnceFunc(func() { r.turns.Release(size) })
	lapse := time.AfterFunc(turnTime, release)
	return func() {
		lapse.Stop()
		release()
	}
}

// A budget is a number of bytes that many share.
type budget struct {
	limit int64
	used  atomic.Int64
}

func (b *budget) take(n int) bool {
	if b.used.Add(int64(n)) > b.limit {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int) { b.used.Add(-int64(n)) }
