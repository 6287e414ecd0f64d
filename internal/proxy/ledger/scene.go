package ledger

import (
	"cmp"
	"slices"
	"sort"
)

// A visit is a request's time in the engine.
type visit struct {
	*request
	// life is all of it, and prefill the part before its first token.
	life, prefill span
	// usualPrefill is how long that takes a calm engine, and lostBefore and lostAfter are its delays, in milliseconds.
	usualPrefill, lostBefore, lostAfter float64
}

func newVisit(r *request, usual baseline) visit {
	after := func(ms float64) span { return span{r.time, r.time + int64(1000*max(ms, 0))} }
	v := visit{request: r, life: after(max(r.e2e, r.duration, r.ttft))}
	var decode float64
	if !isTime(r.ttft) {
		decode = float64(max(r.output, 0)) * usual[anyPace(r.model)]
	}
	v.prefill = after(r.wait() - decode)
	v.usualPrefill = max(usual.usualWait(r)-decode, 0)
	v.lostBefore, v.lostAfter = usual.delays(r)
	return v
}

func (v *visit) lost() float64 { return v.lostBefore + v.lostAfter }

// A wait is the part of a visit in which it was delayed.
type wait struct {
	*visit
	span
	lost float64
	// moment is when whatever delayed it must have been in the engine.
	moment int64
}

// firstTokenWait looks a little past the arrival, since an engine may put a later prompt in the same step.
func (v *visit) firstTokenWait() wait {
	const furthest = 250 // ms
	return wait{v, v.prefill, v.lostBefore, v.time + int64(1000*min(2*v.usualPrefill, furthest))}
}

// answerWait is of a delay at some unknown point of an answer.
func (v *visit) answerWait() wait {
	during := v.life
	if isTime(v.ttft) {
		during.start = v.prefill.end
	}
	return wait{v, during, v.lost(), (during.start + during.end) / 2}
}

// A spell is waits that overlap.
type spell struct {
	span
	lost float64
	// onset is its first long wait. Later ones saw requests that had piled up, whatever the cause.
	onset wait
}

// A scene is an episode's requests, with the spells in which they waited and the calm between.
type scene struct {
	visits []visit
	// spells are those of the episode, and allSpells those around it too. Both are in order.
	spells, allSpells []spell
	// calm is what requests that were not delayed would have waited through, and calmTime how long there was no spell.
	calm     []wait
	calmTime float64
}

// newScene takes visits in order of arrival, and how many microseconds of arrivals they cover.
// The lead is bad minutes before the episode, so none of it is calm, though its waits are shorter.
func newScene(visits []visit, lead, episode span, covered float64) *scene {
	s := &scene{visits: visits, calmTime: covered}
	waits, atFirstToken := waitsOf(visits, episode)
	s.allSpells = spellsOf(append(longWaits(waits, episode), wait{span: lead}))
	for _, sp := range s.allSpells {
		s.calmTime -= sp.length()
		if sp.lost > 0 && sp.overlaps(episode) {
			s.spells = append(s.spells, sp)
		}
	}
	for i := range visits {
		v := &visits[i]
		w := v.answerWait()
		if atFirstToken {
			w.moment = v.time
		}
		if !v.outcome.Failed() && v.usualPrefill > 0 && v.lost() == 0 && !touches(s.allSpells, span{w.moment, w.moment + 1}) {
			s.calm = append(s.calm, w)
		}
	}
	return s
}

// waitsOf prefers waits for a first token, whose start is known, unless they are a small part of the delay.
func waitsOf(visits []visit, episode span) (waits []wait, atFirstToken bool) {
	var first, all float64
	for i := range visits {
		if v := &visits[i]; episode.holds(v.time) {
			all += v.lost()
			if isTime(v.ttft) || v.stream {
				first += v.lostBefore
			}
		}
	}
	atFirstToken = first >= all/10
	for i := range visits {
		switch v := &visits[i]; {
		case !atFirstToken && v.lost() > 0:
			waits = append(waits, v.answerWait())
		case atFirstToken && v.lostBefore > 0 && (isTime(v.ttft) || v.stream):
			waits = append(waits, v.firstTokenWait())
		}
	}
	return waits, atFirstToken
}

// longWaits leaves out the short ones that any day has, which on a busy engine would leave no calm.
func longWaits(waits []wait, episode span) []wait {
	const keptShare = 0.8 // of the episode's delay
	var own []float64
	var total, kept, shortest float64
	for _, w := range waits {
		if episode.holds(w.time) {
			own = append(own, w.lost)
			total += w.lost
		}
	}
	slices.Sort(own)
	for i := len(own) - 1; i >= 0 && kept < keptShare*total; i-- {
		shortest = own[i]
		kept += shortest
	}
	return slices.DeleteFunc(waits, func(w wait) bool { return w.lost < shortest })
}

func spellsOf(waits []wait) (spells []spell) {
	slices.SortStableFunc(waits, func(a, b wait) int { return cmp.Compare(a.start, b.start) })
	for len(waits) > 0 {
		sp := spell{span: waits[0].span}
		var longest float64
		n := 0
		for ; n < len(waits) && waits[n].start <= sp.end; n++ {
			sp.end = max(sp.end, waits[n].end)
			sp.lost += waits[n].lost
			longest = max(longest, waits[n].lost)
		}
		sp.onset = waits[slices.IndexFunc(waits, func(w wait) bool { return w.lost >= longest/2 })]
		spells = append(spells, sp)
		waits = waits[n:]
	}
	return spells
}

func touches(spells []spell, s span) bool {
	next := sort.Search(len(spells), func(i int) bool { return spells[i].end > s.start })
	return next < len(spells) && spells[next].overlaps(s)
}
