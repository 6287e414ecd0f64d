package meter

import (
	"cmp"
	"math"

	"tokenmeter/internal/enginemetrics"
)

// A Split divides the mean TTFT by where it was spent, in milliseconds. The parts that
// are not nil add up to it.
type Split struct {
	// Source is responses, where the engine timed each request, or else metrics.
	Source string  `json:"source"`
	TTFT   float64 `json:"ttft"`
	// Approximate says that the engine's means are of nearly the same requests, not the same.
	Approximate bool `json:"approximate"`

	Queue   *float64 `json:"queue"`
	Prefill *float64 `json:"prefill"`
	// Inside is the rest of the engine's own TTFT: tokenizing, the wait for a step that is under way,
	// and either of those two that it does not time.
	Inside *float64 `json:"other_inside"`
	// Outside is the network, any gateway, and whatever comes before the engine's clock starts.
	Outside *float64 `json:"outside"`
	// Unexplained is what is left where the engine does not time both its queue and prefill,
	// or where the rest may have been spent inside it.
	Unexplained *float64 `json:"unexplained"`
}

func (t *Tally) splitTTFT(s *Summary) *Split {
	if s.Metrics[TTFT] == nil {
		return nil
	}
	byResponses, byMetrics := t.splitByResponses(s), t.splitByMetrics(s)
	if byResponses == nil || byMetrics == nil {
		return cmp.Or(byResponses, byMetrics)
	}
	// Only the engine's own TTFT can say how much of what the responses leave was spent inside.
	switch {
	case byResponses.Outside == nil && cmp.Or(byMetrics.Inside, byMetrics.Outside) != nil:
		return byMetrics
	case byMetrics.Inside != nil && byMetrics.Outside != nil && (byResponses.Unexplained != nil || valueOf(byResponses.Outside) >= tellingWait):
		return byMetrics
	}
	return byResponses
}

func (t *Tally) splitByResponses(s *Summary) *Split {
	var all, timed, queued, decoded, ttft, queue, prefill, laterEnd float64
	for sample := range t.samples.all() {
		if !sample.ttft().Defined {
			continue
		}
		all++
		if sample.serverPrefill == absent {
			continue
		}
		timed, ttft, prefill = timed+1, ttft+sample.ttft().Number, prefill+Micros(sample.serverPrefill).Milliseconds()
		if sample.serverQueue != absent {
			queued, queue = queued+1, queue+Micros(sample.serverQueue).Milliseconds()
		}
		if sample.serverQueue != absent && sample.serverDecode != absent {
			inside := sample.serverQueue + sample.serverPrefill + sample.serverDecode
			decoded, laterEnd = decoded+1, laterEnd+Micros(sample.end-inside).Milliseconds()
		}
	}
	if timed == 0 || timed < all/2 {
		return nil
	}
	split := &Split{Source: "responses", TTFT: ttft / timed, Prefill: ratio(prefill, timed)}
	if queued == timed {
		split.Queue = ratio(queue, timed)
	}
	known := t.unseenOutput(s)
	// An engine starts a request's clock between steps, and a step may hold another's prefill.
	others := valueOf(s.Load.Achieved.Concurrency)
	if t.stage.Rate == 0 {
		others--
	}
	known.maybeInside = min(max(others, 0), 1) * s.longestPrefill(*split.Prefill)
	if own := (patient{Summary: s}).engineTimes(); own != nil { // its front end may take longer still
		known.maybeInside = max(known.maybeInside, own.held)
	}
	if decoded == timed {
		known.laterEnd = ratio(laterEnd, timed)
	}
	return split.finish(nil, known)
}

// splitByMetrics takes only histograms that hold about as many requests as we sent: the
// difference of two means says nothing unless they are of the same requests.
func (t *Tally) splitByMetrics(s *Summary) *Split {
	if s.Engine == nil || s.tokenResult().differs() {
		return nil
	}
	ours := s.Metrics[TTFT]
	split := &Split{Source: "metrics", TTFT: ours.Mean}
	known := t.unseenOutput(s)
	sent, straddling := float64(ours.Count), float64(t.traffic.straddling)
	matches := func(count float64) bool {
		const tolerance = 0.1
		return count >= sent*(1-tolerance) && count <= sent*(1+tolerance)+min(straddling, sent/2)
	}
	mean := func(q enginemetrics.Quantity) *float64 {
		sum, count := s.Engine.timed(q, withTail)
		byWindow := !matches(count) && t.stage.Holds // the tail has the requests that held the load too
		if byWindow {
			sum, count = s.Engine.timed(q, inWindow)
		}
		if !matches(count) {
			return nil
		}
		strangers := max(math.Abs(count-sent), straddling)
		split.Approximate, known.uncertainty = split.Approximate || byWindow || strangers > 0, max(known.uncertainty, ours.Max*strangers/count)
		return ratio(sum, count)
	}
	split.Queue, split.Prefill = mean(enginemetrics.QueueTime), mean(enginemetrics.PrefillTime)
	engineTTFT := mean(enginemetrics.TTFT)
	// Where the queue grows, requests that came a little earlier waited much less than ours.
	if split.Queue == nil && split.Prefill == nil && engineTTFT == nil || split.Approximate && t.stage.Overloaded {
		return nil
	}
	if sum, count := s.Engine.timed(enginemetrics.E2E, withTail); !split.Approximate && count == sent && s.Metrics[E2E] != nil && s.Metrics[E2E].Count == ours.Count {
		known.laterEnd = new(s.Metrics[E2E].Mean - sum/count)
	}
	return split.finish(engineTTFT, known)
}

func inWindow(s *subject) *enginemetrics.Window { return &s.window }
func withTail(s *subject) *enginemetrics.Window { return &s.tail }

// timed adds up a timing of the measured model.
func (v *EngineView) timed(q enginemetrics.Quantity, over func(*subject) *enginemetrics.Window) (sum, count float64) {
	for _, m := range v.Models {
		if timing := over(m.subject).Timing(q); timing != nil && m.Measured && m.Role == "" {
			sum, count = sum+timing.Mean*timing.Count, count+timing.Count
		}
	}
	return sum, count
}

// bounds are what else is known of the time that the engine does not account for.
type bounds struct {
	// uncertainty is how far the requests that only one side counted could have moved a mean.
	uncertainty float64
	// laterEnd is how much longer whole answers took for us than for the engine.
	laterEnd *float64
	// maybeInside is how long a request may have waited in the engine before its queue.
	maybeInside float64
	// early is how long the engine made tokens before the first output, and hidesOutput says that
	// it did so for a time that is not known.
	early       float64
	hidesOutput bool
}

func (t *Tally) unseenOutput(s *Summary) bounds {
	answers := s.Metrics[TTFT].Count
	return bounds{
		early:       t.deliveries.early.Milliseconds() / float64(answers),
		hidesOutput: t.answers.hiddenReasoning > 0 || 10*t.deliveries.unplaced > answers,
	}
}

// placeOutside reports whether a remainder was surely spent outside the engine. Time lost on
// the way delays an answer's end as well; tokens that were generated and held back do not.
func (b bounds) placeOutside(rest float64) bool {
	return rest < tellingWait || rest > max(b.uncertainty, 2*b.early) && !b.hidesOutput && (b.laterEnd == nil || *b.laterEnd >= rest/2)
}

// finish works out the remainder. Parts that come to clearly more than the whole do not
// mean what we take them to, and give no Split.
func (s *Split) finish(engineTTFT *float64, known bounds) *Split {
	const tolerance = 0.05
	inside := valueOf(s.Queue) + valueOf(s.Prefill)
	if engineTTFT != nil {
		s.Inside = new(max(*engineTTFT-inside, 0))
		inside += *s.Inside
	}
	rest := max(s.TTFT-inside, 0)
	if rest < tolerance*s.TTFT {
		known.maybeInside = 0 // too little to be set apart
	}
	switch {
	case inside > s.TTFT*(1+tolerance):
		return nil
	case engineTTFT == nil && (s.Queue == nil || s.Prefill == nil), !known.placeOutside(rest), rest < known.maybeInside:
		s.Unexplained = &rest
	default:
		s.Outside, s.Unexplained = new(rest-known.maybeInside), unlessZero(known.maybeInside)
	}
	return s
}
