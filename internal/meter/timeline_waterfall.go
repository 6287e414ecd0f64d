package meter

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// A Waterfall is a stage's measured requests or, if they are too many, a sample of them in
// which the failures and the slowest are kept first.
type Waterfall struct {
	Rows []Span // in the order in which they were due
	// Total counts the measured requests. Slowest counts the rows that were kept for being so.
	Total, Slowest int
}

// A Span is one request's course. Due is in seconds on the Timeline, and the rest in milliseconds.
type Span struct {
	Index, Turn int
	Outcome     Outcome
	Status      int
	Due, Wait   float64
	// TTFT is nil without any streamed output. Rest runs from it, or else from the start, to the end.
	TTFT          *float64
	Rest          float64
	Input, Output Count

	arrival int // tells it from every other
}

// A requestSampler chooses by a hash, so that a run always gives the same report.
type requestSampler struct {
	limit, total             int
	failed, slowest, anyKind shortlist
}

func newRequestSampler(limit int) requestSampler {
	return requestSampler{
		limit: limit, failed: shortlist{limit: limit / 3}, slowest: shortlist{limit: limit / 10}, anyKind: shortlist{limit: limit},
	}
}

func (s *requestSampler) add(r *Record) {
	var wait, first Micros
	if r.Wait != nil {
		wait = r.Wait.Total()
	}
	span := Span{
		Index: r.Index, Turn: r.Turn, Outcome: r.Outcome, Status: r.Status, Input: r.Input, Output: r.Output,
		Due: (r.Start - wait).Seconds(), Wait: wait.Milliseconds(), arrival: s.total,
	}
	if r.FirstOutput != nil {
		first = min(*r.FirstOutput, r.End)
		span.TTFT = new(first.Milliseconds())
	}
	span.Rest = (r.End - first).Milliseconds()
	s.total++

	lot := int64(rand.NewPCG(uint64(r.Index), uint64(r.Start)).Uint64())
	s.anyKind.offer(lot, &span)
	if r.Outcome.Failed() {
		s.failed.offer(lot, &span)
	} else {
		s.slowest.offer(-int64(wait+r.End), &span)
	}
}

func (s *requestSampler) waterfall(zero Micros) Waterfall {
	w := Waterfall{Total: s.total}
	taken := map[int]bool{}
	for _, c := range slices.Concat(s.failed.kept, s.slowest.kept, s.anyKind.kept) {
		if !taken[c.arrival] && len(w.Rows) < s.limit {
			c.Due -= zero.Seconds()
			taken[c.arrival], w.Rows = true, append(w.Rows, c.Span)
		}
	}
	if len(w.Rows) < w.Total {
		w.Slowest = len(s.slowest.kept)
	}
	slices.SortFunc(w.Rows, func(a, b Span) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Index, b.Index)) })
	return w
}

// A shortlist keeps the spans of lowest rank, in order.
type shortlist struct {
	limit int
	kept  []candidate
}

type candidate struct {
	rank int64
	Span
}

func (l *shortlist) offer(rank int64, span *Span) {
	at, _ := slices.BinarySearchFunc(l.kept, rank, func(c candidate, rank int64) int { return cmp.Compare(c.rank, rank) })
	if at < l.limit {
		l.kept = slices.Insert(l.kept[:min(len(l.kept), l.limit-1)], at, candidate{rank, *span})
	}
}
