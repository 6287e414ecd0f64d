package ledger

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// A Cause is why requests waited.
type Cause string

// The causes. All but SharedLoad are one caller's.
const (
	LongPrompts  Cause = "long_prompts"
	LongAnswers  Cause = "long_answers"
	ManyRequests Cause = "many_requests"
	SharedLoad   Cause = "shared_load"
)

// Blame is what the traffic shows of an episode. Its Cause is empty if that is nothing.
type Blame struct {
	Cause   Cause
	Culprit string
	// OfPrompts says that the load was prompt tokens before their first token, and not requests in flight.
	OfPrompts bool
	// Load is the culprit's as the waits began, and CalmLoad what requests that were not delayed found. Both are medians.
	Load, CalmLoad float64
}

// HasCulprit is false where no one caller is to blame. The Culprit may be empty, as callers with no key are.
func (b Blame) HasCulprit() bool { return b.Cause != "" && b.Cause != SharedLoad }

func (b Blame) blames(caller string) bool { return b.HasCulprit() && b.Culprit == caller }

// A resource is something of the engine's that requests compete for.
type resource struct {
	ofPrompts bool
	// holds says when a request has it and how much, and work what the request asks of it in all.
	holds func(*visit) (span, float64)
	work  func(*visit) float64
}

func resources() []resource {
	prompt := func(v *visit) float64 { return float64(max(v.fresh(), 0)) }
	return []resource{
		{true, func(v *visit) (span, float64) { return v.prefill, prompt(v) }, prompt},
		{false, func(v *visit) (span, float64) { return v.life, 1 }, func(v *visit) float64 { return float64(max(v.output, 0)) }},
	}
}

// blame names a caller only on two kinds of evidence, since each alone can mislead:
//
//   - It asked for much more work during the waits than in the calm, and the others did not. An
//     engine that stalls has a pile of the busiest caller's requests, but no more of them arrive.
//   - As the waits began, it had a load in the engine that requests which were not delayed
//     hardly ever met. A burst that comes after a stall has begun did not cause it.
func (s *scene) blame() Blame {
	var shared Blame
	for _, res := range resources() {
		demands, all := s.demands(res)
		if len(demands) == 0 {
			break
		}
		suspect := slices.MaxFunc(slices.Sorted(maps.Keys(demands)), func(a, b string) int {
			return cmp.Compare(demands[a].excess(), demands[b].excess())
		})
		if own := demands[suspect]; s.surged(res, own) && own.leads(all) {
			if b, ok := s.preceded(res, func(v *visit) bool { return v.caller == suspect }); ok {
				b.Cause, b.Culprit = s.cause(res, own), suspect
				return b
			}
		}
		if shared.Cause == "" && s.surged(res, all) {
			if b, ok := s.preceded(res, anyone); ok {
				shared = b
				shared.Cause = SharedLoad
			}
		}
	}
	return shared
}

// A demand is the work that was asked for during the spells.
type demand struct {
	requests, work float64
	// expected is what it would have been at the rate of the calm.
	expected float64
	// prefill is how long its prompts take a calm engine, in microseconds.
	prefill float64
}

func (d demand) excess() float64 { return d.work - d.expected }

func (d demand) plus(o demand) demand {
	return demand{d.requests + o.requests, d.work + o.work, d.expected + o.expected, d.prefill + o.prefill}
}

// leads reports whether d is most of the rise of all, a good part of the work, and grew far faster than the rest.
func (d demand) leads(all demand) bool {
	othersWork, othersExpected := all.work-d.work, all.expected-d.expected
	return d.excess() >= 2*(othersWork-othersExpected) && d.work >= all.work/4 && d.work*othersExpected >= 2*othersWork*d.expected
}

func (s *scene) spellTime() (micros float64) {
	for _, sp := range s.spells {
		micros += sp.length()
	}
	return micros
}

func (s *scene) demands(res resource) (byCaller map[string]demand, all demand) {
	byCaller = map[string]demand{}
	spellTime := s.spellTime()
	if spellTime == 0 || s.calmTime <= 0 {
		return byCaller, all
	}
	for i := range s.visits {
		v := &s.visits[i]
		held, _ := res.holds(v)
		var own demand
		switch {
		case touches(s.spells, held):
			own = demand{requests: 1, work: res.work(v), prefill: 1000 * v.usualPrefill}
		case !touches(s.allSpells, held):
			// The longer a request, the likelier it is to touch a spell by chance.
			own.expected = res.work(v) * (spellTime + float64(len(s.spells))*held.length()) / s.calmTime
		}
		byCaller[v.caller] = byCaller[v.caller].plus(own)
		all = all.plus(own)
	}
	return byCaller, all
}

// surged reports whether a demand doubled, and was enough to keep the engine busy.
func (s *scene) surged(res resource, d demand) bool {
	if res.ofPrompts && d.prefill < s.spellTime()/3 {
		return false
	}
	return d.work > 0 && d.work >= 2*d.expected
}

// preceded reports whether most of the delay began under a load, of the chosen requests, that was rare in the calm.
func (s *scene) preceded(res resource, chosen func(*visit) bool) (b Blame, ok bool) {
	const rare, rareOnce, repeated, mostOfIt = 0.05, 0.01, 3, 2.0 / 3
	if len(s.calm) == 0 {
		return b, false
	}
	met := s.loadMet(res, chosen)
	calm, anyones := s.calmLoads(met), s.calmLoads(s.loadMet(res, anyone))
	// A load that is rare for a small caller may still be lost in the swings of the rest.
	least := calm[len(calm)/2] + 2*(anyones[len(anyones)*95/100]-anyones[len(anyones)/2])
	prefillAhead := s.loadMet(resource{holds: func(v *visit) (span, float64) { return v.prefill, v.usualPrefill }}, chosen)
	var loads []float64
	var all, explained, surely float64
	for _, sp := range s.spells {
		load := met(sp.onset)
		below, _ := slices.BinarySearch(calm, load)
		asHigh := float64(len(calm) - below)
		all += sp.lost
		if load < least || (asHigh+1)/float64(len(calm)+1) > rare {
			continue
		}
		// Prompts pile up behind any wait, so they must be work enough to account for it.
		if res.ofPrompts && prefillAhead(sp.onset) < sp.onset.lost/2 {
			continue
		}
		loads = append(loads, load)
		explained += sp.lost
		if asHigh <= rareOnce*float64(len(calm)) {
			surely += sp.lost
		}
	}
	if len(loads) < repeated {
		explained = surely
	}
	if explained < mostOfIt*all {
		return b, false
	}
	slices.Sort(loads)
	return Blame{OfPrompts: res.ofPrompts, Load: loads[len(loads)/2], CalmLoad: calm[len(calm)/2]}, true
}

func anyone(*visit) bool { return true }

func (s *scene) calmLoads(met func(wait) float64) (sorted []float64) {
	for _, w := range s.calm {
		sorted = append(sorted, met(w))
	}
	slices.Sort(sorted)
	return sorted
}

// loadMet returns how much of a resource the chosen requests held at a wait's moment, apart from its own.
func (s *scene) loadMet(res resource, chosen func(*visit) bool) func(wait) float64 {
	type step struct {
		at   int64
		load float64
	}
	var steps []step
	for i := range s.visits {
		if v := &s.visits[i]; chosen(v) {
			held, amount := res.holds(v)
			steps = append(steps, step{held.start, amount}, step{held.end, -amount})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(steps); i++ {
		steps[i].load += steps[i-1].load
	}
	return func(w wait) (load float64) {
		if next := sort.Search(len(steps), func(i int) bool { return steps[i].at > w.moment }); next > 0 {
			load = steps[next-1].load
		}
		if held, amount := res.holds(w.visit); chosen(w.visit) && held.holds(w.moment) {
			load -= amount
		}
		return load
	}
}

// cause tells a few large requests from many of the usual size.
func (s *scene) cause(res resource, d demand) Cause {
	var calmWork float64
	for _, w := range s.calm {
		calmWork += res.work(w.visit)
	}
	switch {
	case d.work/d.requests < 2*calmWork/float64(len(s.calm)):
		return ManyRequests
	case res.ofPrompts:
		return LongPrompts
	}
	return LongAnswers
}
