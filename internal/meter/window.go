package meter

import "math"

// windows add up a stage's rates over its whole window, and over the part of it during which
// the load was held, if the stage has one.
type windows struct {
	whole, held window
	released    bool // the held load ran out
}

func newWindows(stage *Stage) windows {
	w := windows{whole: window{lastEnd: stage.Opens}}
	w.bound(stage)
	return w
}

// bound may move an edge only where no request that was added has reached.
func (w *windows) bound(stage *Stage) {
	w.whole.Period, w.held.Period = Period{stage.Opens, Never}, Period{Never, Never}
	if stage.Duration > 0 {
		w.whole.Until = stage.Opens + stage.Duration
	}
	if stage.Held != nil {
		w.held.Period, w.released = Period{stage.Held.From, min(stage.Held.Until, w.whole.Until)}, stage.Held.Until != Never
	}
}

func (w *windows) add(r *Record, good bool) {
	w.whole.add(r, good)
	if w.held.From != Never {
		w.held.add(r, good)
	}
}

// hasHeld reports whether there was a time during which a load by count was held.
func (w *windows) hasHeld() bool { return w.held.From < min(w.held.Until, w.whole.lastEnd) }

// rates returns the window that the rates are of, and its bounds.
func (w *windows) rates(reason Reason) (*window, Period) {
	if !w.hasHeld() {
		return &w.whole, w.whole.bounds(reason.byTime())
	}
	return &w.held, w.held.bounds(w.released || reason.byTime())
}

// A window adds up what happened between its bounds, whenever the requests
// that did it began.
type window struct {
	Period
	lastEnd Micros

	// spread counts a whole answer across its duration, and atEnd when it arrives.
	spread, atEnd   work
	busy            Micros // summed over the requests in flight
	guessedRequests int    // whose estimated counts are in the sums
}

// work is what a server got done.
type work struct {
	input, output          tokenSum
	requests, goodRequests float64
}

// add counts the given shares of a request's input, and of the rest of it.
func (w *work) add(r *Record, inputShare, share float64, good bool) {
	w.input.add(r.Input, inputShare, r.Outcome)
	w.output.add(r.Output, share, r.Outcome)
	switch {
	case r.Outcome == OK:
		w.requests += share
	case !r.Cancelled && r.Asked.Output > 0:
		w.requests += share * math.Min(float64(r.Output.N)/float64(r.Asked.Output), 1)
	}
	if good {
		w.goodRequests += share
	}
}

func (w *work) absorb(other *work, share float64) {
	w.input.absorb(other.input, share)
	w.output.absorb(other.output, share)
	w.requests += share * other.requests
}

// A tokenSum has no rate once an answer in it lacks its count: missing is not zero.
type tokenSum struct {
	tokens  float64
	unknown bool
}

func (s *tokenSum) add(count Count, share float64, outcome Outcome) {
	s.absorb(tokenSum{float64(count.N), outcome == OK && !count.Known()}, share)
}

func (s *tokenSum) absorb(other tokenSum, share float64) {
	s.tokens += share * other.tokens
	s.unknown = s.unknown || share > 0 && other.unknown
}

func (s *tokenSum) rate(seconds float64) *float64 {
	if s.unknown {
		return nil
	}
	return ratio(s.tokens, seconds)
}

// bounds ends with the last request, unless the window ran its time.
func (w *window) bounds(ranItsTime bool) Period {
	if ranItsTime && w.Until != Never {
		return w.Period
	}
	return Period{w.From, min(w.Until, w.lastEnd)}
}

// done returns the work to report. Most of a whole answer's duration in an overloaded server is
// spent in the queue, so there it says nothing of when the work was done.
func (w *window) done(stage *Stage) *work {
	if stage.Overloaded {
		return &w.atEnd
	}
	return &w.spread
}

func (w *window) add(r *Record, good bool) {
	life := r.span()
	w.lastEnd = max(w.lastEnd, life.Until)
	w.busy += w.overlap(life)
	if !r.didWork() {
		return
	}

	// A request counts by its share inside. Counting whole requests would jump with the edges
	// when they are long, and flatter an overloaded server.
	var share float64
	if r.FirstOutput != nil {
		// The first output shows that the input was read.
		first := r.Start + *r.FirstOutput
		share = w.shareOfEvents(first, r.workGaps())
		w.spread.add(r, w.shareOfEvents(first, nil), share, good)
		w.atEnd.add(r, w.shareOfEvents(first, nil), share, good)
	} else {
		arrived := w.shareOfEvents(life.Until, nil)
		if share = arrived; r.End > 0 {
			share = float64(w.overlap(life)) / float64(r.End)
		}
		w.spread.add(r, share, share, good)
		w.atEnd.add(r, arrived, arrived, good)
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
