package meter

import "tokenmeter/internal/vitals"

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
	// Inside is the rest of the engine's own TTFT, such as tokenizing.
	Inside *float64 `json:"other_inside"`
	// Outside is the network, any gateway, and whatever comes before the engine's clock starts.
	Outside *float64 `json:"outside"`
	// Unexplained is what is left where the engine does not time both its queue and prefill.
	Unexplained *float64 `json:"unexplained"`
}

func (t *Tally) splitTTFT(s *Summary) *Split {
	if s.Metrics[TTFT] == nil {
		return nil
	}
	byResponses, byMetrics := t.splitByResponses(), t.splitByMetrics(s)
	if byResponses == nil || byResponses.Outside == nil && byMetrics != nil && byMetrics.Outside != nil {
		return byMetrics
	}
	return byResponses
}

func (t *Tally) splitByResponses() *Split {
	var all, timed, queued, ttft, queue, prefill float64
	for sample := range t.samples.all() {
		if !sample.ttft().Defined {
			continue
		}
		if all++; sample.serverPrefill == absent {
			continue
		}
		timed, ttft, prefill = timed+1, ttft+sample.ttft().Number, prefill+Micros(sample.serverPrefill).Milliseconds()
		if sample.serverQueue != absent {
			queued, queue = queued+1, queue+Micros(sample.serverQueue).Milliseconds()
		}
	}
	if timed == 0 || timed < all/2 {
		return nil
	}
	split := &Split{Source: "responses", TTFT: ttft / timed, Prefill: ratio(prefill, timed)}
	if queued == timed {
		split.Queue = ratio(queue, timed)
	}
	return split.finish(nil)
}

// splitByMetrics takes only histograms that hold about as many requests as we sent: the
// difference of two means says nothing unless they are of the same requests.
func (t *Tally) splitByMetrics(s *Summary) *Split {
	if result := s.tokenResult(); s.Engine == nil || result == EngineCountedMore || result == EngineCountedFewer {
		return nil
	}
	ours := s.Metrics[TTFT]
	split := &Split{Source: "metrics", TTFT: ours.Mean}
	mean := func(q vitals.Quantity) *float64 {
		var sum, count float64
		for _, m := range s.Engine.Models {
			if timing := m.subject.tail.Timing(q); timing != nil && m.Measured && m.Role == "" {
				sum, count = sum+timing.Mean*timing.Count, count+timing.Count
			}
		}
		const tolerance = 0.1
		sent := float64(ours.Count)
		if count < sent*(1-tolerance) || count > sent*(1+tolerance)+min(float64(t.traffic.straddling), sent/2) {
			return nil
		}
		split.Approximate = split.Approximate || count != sent || t.traffic.straddling > 0
		return ratio(sum, count)
	}
	split.Queue, split.Prefill = mean(vitals.QueueTime), mean(vitals.PrefillTime)
	engineTTFT := mean(vitals.TTFT)
	if split.Queue == nil && split.Prefill == nil && engineTTFT == nil {
		return nil
	}
	return split.finish(engineTTFT)
}

// finish works out the remainder. Parts that come to clearly more than the whole do not
// mean what we take them to, and give no Split.
func (s *Split) finish(engineTTFT *float64) *Split {
	const tolerance = 0.05
	inside := valueOf(s.Queue) + valueOf(s.Prefill)
	if engineTTFT != nil {
		s.Inside = new(max(*engineTTFT-inside, 0))
		inside += *s.Inside
	}
	rest := new(max(s.TTFT-inside, 0))
	switch {
	case inside > s.TTFT*(1+tolerance):
		return nil
	case engineTTFT != nil, s.Queue != nil && s.Prefill != nil:
		s.Outside = rest
	default:
		s.Unexplained = rest
	}
	return s
}
