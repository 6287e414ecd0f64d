package meter

import "math"

// A window adds up what happened between its bounds, whenever the requests
// that did it began.
type window struct {
	opens, limit Micros
	lastEnd      Micros

	input, output          tokenSum
	requests, goodRequests float64
	busy                   Micros // summed over the requests in flight
	guessedRequests        int    // whose estimated counts are in the sums
}

// A tokenSum has no rate once an answer in it lacks its count: missing is not zero.
type tokenSum struct {
	tokens  float64
	unknown bool
}

func (s *tokenSum) add(count Count, share float64, outcome Outcome) {
	s.tokens += share * float64(count.N)
	s.unknown = s.unknown || share > 0 && outcome == OK && !count.Known()
}

func (s *tokenSum) rate(seconds float64) *float64 {
	if s.unknown {
		return nil
	}
	return ratio(s.tokens, seconds)
}

func newWindow(stage Stage) window {
	w := window{opens: stage.Opens, limit: math.MaxInt64, lastEnd: stage.Opens}
	if stage.Duration > 0 {
		w.limit = stage.Opens + stage.Duration
	}
	return w
}

func (w *window) contains(t Micros) bool { return w.opens <= t && t <= w.limit }

// length is the window's, given why the stage ended.
func (w *window) length(reason Reason) Micros {
	if reason == EndedByDuration && w.limit != math.MaxInt64 {
		return w.limit - w.opens
	}
	return min(w.limit, w.lastEnd) - w.opens
}

func (w *window) add(r *Record, good bool) {
	end := r.Start + r.End
	w.lastEnd = max(w.lastEnd, end)
	w.busy += max(0, min(end, w.limit)-max(r.Start, w.opens))
	if r.Outcome.Failed() || (r.Outcome == CutOff && r.FirstOutput == nil) {
		return
	}

	// The first output shows that the input was read. An answer that was not
	// streamed arrives all at once.
	first := end
	if r.FirstOutput != nil {
		first = r.Start + *r.FirstOutput
	}
	if w.contains(first) {
		w.input.add(r.Input, 1, r.Outcome)
	}

	// A request counts by the share of its events inside. Counting whole requests
	// would jump with the edges when they are long, and flatter an overloaded server.
	share := w.shareOfEvents(first, r.Gaps)
	w.output.add(r.Output, share, r.Outcome)
	if r.Outcome == OK {
		w.requests += share
	}
	if good {
		w.goodRequests += share
	}
	if share > 0 && r.Estimated() {
		w.guessedRequests++
	}
}

func (w *window) shareOfEvents(at Micros, gaps []Micros) float64 {
	inside := 0
	if w.contains(at) {
		inside++
	}
	for _, gap := range gaps {
		if at += gap; w.contains(at) {
			inside++
		}
	}
	return float64(inside) / float64(len(gaps)+1)
}
