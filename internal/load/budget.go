package load

import (
	"sync"

	"tokenmeter/internal/meter"
)

// A Budget bounds the tokens of a whole run, preflight and warm-up included. A
// request pays ahead for the lengths it asks, and settles when it ends. The zero
// Budget has no bound.
type Budget struct {
	Limit int

	mu    sync.Mutex
	spent int
}

// reserve reports whether a request fits, and if so pays for it.
func (b *Budget) reserve(asked meter.Lengths) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	cost := asked.Input + asked.Output
	if b.Limit > 0 && b.spent+cost > b.Limit {
		return false
	}
	b.spent += cost
	return true
}

// refund returns what was reserved for a request that was never sent.
func (b *Budget) refund(asked meter.Lengths) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent -= asked.Input + asked.Output
}

// settle replaces what was reserved with what was used. A request with no exact count may still be
// billed in full, so it gets nothing back unless it was turned away before any work could be done.
func (b *Budget) settle(r *meter.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	cost := r.Asked.Input + r.Asked.Output
	change := r.Input.N + r.Output.N - cost
	counted := r.Outcome == meter.OK && !r.Estimated()
	if change > 0 || r.TurnedAway() || counted {
		b.spent += change
	}
	if r.HeldFirstAttempt() {
		b.spent += cost
	}
}

// Spent returns what has been paid so far.
func (b *Budget) Spent() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent
}

// Spend pays for tokens that were used elsewhere.
func (b *Budget) Spend(tokens int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent += tokens
}

func (b *Budget) share() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Limit == 0 {
		return 0
	}
	return float64(b.spent) / float64(b.Limit)
}
