package workload

import "time"

// A Typical is the mean conversation of a mix, from a sample of it.
type Typical struct {
	Turns float64
	// Output is of one turn, and Tokens of all of them: each turn's input holds the turns before it.
	Output, Tokens float64
	// Pauses is the time between its turns.
	Pauses time.Duration
	// LongestInput is that of any first turn.
	LongestInput float64
	// Varied says that requests differ in their lengths.
	Varied bool
}

// Typical reads no text, unless a dataset's conversations have their own delays.
func (m *Mix) Typical() (t Typical) {
	const sampled = 200
	_, model := m.Outline(0, 0)
	for k := range sampled {
		turns, first := m.Outline(0, k)
		n := float64(turns)
		t.Turns += n / sampled
		t.Output += float64(first.Output) / sampled
		t.Tokens += float64(first.Input+first.Output) * n * (n + 1) / 2 / sampled
		t.Pauses += m.pauses(m.locate(0, k), turns) / sampled
		t.Varied = t.Varied || turns > 1 || first != model
		t.LongestInput = max(t.LongestInput, float64(first.Input))
	}
	return t
}

func (m *Mix) pauses(p place, turns int) (total time.Duration) {
	switch {
	case p.Think != nil:
		return *p.Think * time.Duration(turns-1)
	case p.Rows == nil || turns == 1:
		return 0
	}
	row, _ := p.Rows.Row(p.row) // a row that cannot be read has no pauses, and fails when it is sent
	for i := 1; i < min(turns, len(row.Turns)); i++ {
		total += row.Turns[i].Delay
	}
	return total
}

// RequestsIn returns the turns of a stage's first conversations.
func (m *Mix) RequestsIn(conversations int) (requests int) {
	for k := range conversations {
		turns, _ := m.Outline(0, k)
		requests += turns
	}
	return requests
}
