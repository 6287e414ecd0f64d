package meter

import "slices"

// A flow keeps the work of a window by when it was done, so that any part of it can be read off.
type flow struct {
	grid[flowStep, *flowStep]
}

type flowStep struct {
	spread, atEnd work    // as in a window
	busy          float64 // seconds, summed over the requests in flight
}

func (s *flowStep) absorb(other *flowStep) { s.absorbPart(other, 1) }

func (s *flowStep) absorbPart(other *flowStep, share float64) {
	s.spread.absorb(&other.spread, share)
	s.atEnd.absorb(&other.atEnd, share)
	s.busy += share * other.busy
}

func newFlow() flow {
	const narrowest, mostSteps = 100, 1024
	return flow{grid[flowStep, *flowStep]{width: narrowest, limit: mostSteps}}
}

func (f *flow) clone() flow {
	own := *f
	own.steps = slices.Clone(f.steps)
	return own
}

// add counts the part of a request that lies in the window.
func (f *flow) add(r *Record, window Period) {
	life := r.span()
	inside := Period{max(life.From, window.From), min(life.Until, window.Until)}
	if inside.From >= inside.Until {
		return
	}
	f.cover(inside.From)
	f.cover(inside.Until)
	whole := r.didWork() && r.FirstOutput == nil
	for from := inside.From - inside.From%f.width; from < inside.Until; from += f.width {
		step, lived := f.at(from), inside.overlap(Period{from, from + f.width})
		step.busy += lived.Seconds()
		if share := float64(lived) / float64(r.End); whole {
			step.spread.add(r, share, share, false)
		}
	}
	switch {
	case whole && window.contains(life.Until):
		f.at(life.Until).atEnd.add(r, 1, 1, false)
	case !whole && r.didWork():
		f.addEvents(r, inside)
	}
}

// addEvents gathers the events of each step before it adds them, since they are many.
func (f *flow) addEvents(r *Record, inside Period) {
	at, gaps, inputShare := r.Start+*r.FirstOutput, r.workGaps(), 1.0
	all := len(gaps) + 1
	for at < inside.From && len(gaps) > 0 {
		at, gaps, inputShare = at+gaps[0], gaps[1:], 0
	}
	for inside.contains(at) {
		step, stepEnd, events := f.at(at), min(at-at%f.width+f.width-1, inside.Until), 0
		for ; at <= stepEnd; events++ {
			if len(gaps) == 0 {
				at = Never
			} else {
				at, gaps = at+gaps[0], gaps[1:]
			}
		}
		share := float64(events) / float64(all)
		step.spread.add(r, inputShare, share, false)
		step.atEnd.add(r, inputShare, share, false)
		inputShare = 0
	}
}

// A block is one of the equal parts of a span of a flow.
type block struct {
	work
	busy, seconds float64
}

// blocks takes the work of a step to be even across the part of it that lies in the window.
func (f *flow) blocks(span Period, count int, stage *Stage, window Period) []block {
	blocks := make([]block, count)
	for i := range blocks {
		part := span.part(i, count)
		var sum flowStep
		for middle, step := range f.all() {
			own := Period{max(middle-f.width/2, window.From), min(middle+f.width/2, window.Until)}
			if overlap := own.overlap(part); overlap > 0 {
				sum.absorbPart(step, float64(overlap)/float64(own.Length()))
			}
		}
		if blocks[i] = (block{sum.spread, sum.busy, part.Length().Seconds()}); stage.Overloaded {
			blocks[i].work = sum.atEnd
		}
	}
	return blocks
}
