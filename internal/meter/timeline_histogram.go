package meter

// A Histogram counts a metric's values in bins of one width, from Low to High.
type Histogram struct {
	Key       Key
	Low, High float64
	Counts    []int
	// Above counts the few values beyond High, which would squeeze the rest into one bin.
	Above int
}

type histogramBuilder struct {
	Histogram
	of func(*Sample) Value
}

func newHistograms(s *Summary) (all []histogramBuilder) {
	keys := []Key{TTFT, TPOT, ITL, E2E, InputTokens, OutputTokens}
	if s.Load.Asked.Rate != nil {
		keys[0], keys[3] = TTFTFromDue, E2EFromDue
	}
	for _, key := range keys {
		d := s.Metrics[key]
		if d == nil || d.Min == d.Max {
			continue
		}
		const fewestBins, mostBins, tail = 12, 40, 0.25
		h := Histogram{Key: key, Low: d.Min, High: d.Max}
		if d.P99 > d.Min {
			h.High = min(d.Max, d.P99+tail*(d.P99-d.Min))
		}
		bins := min(max(d.Count/2, fewestBins), mostBins)
		if Lookup(key).Unit == Tokens {
			// Each bin holds as many whole numbers as the next, or the bars would form a comb.
			span := int(h.High-h.Low) + 1
			width := (span + bins - 1) / bins
			bins = (span + width - 1) / width
			h.Low -= 0.5
			h.High = h.Low + float64(bins*width)
		}
		h.Counts = make([]int, bins)
		all = append(all, histogramBuilder{h, Lookup(key).Of})
	}
	return all
}

func (h *histogramBuilder) add(r *Record, sample *Sample) {
	if h.Key != ITL {
		if v := h.of(sample); v.Defined {
			h.count(v.Number)
		}
	} else if r.Outcome == OK {
		for _, gap := range r.Gaps {
			h.count(gap.Milliseconds())
		}
	}
}

func (h *Histogram) count(v float64) {
	if v > h.High {
		h.Above++
		return
	}
	bin := int((v - h.Low) / (h.High - h.Low) * float64(len(h.Counts)))
	h.Counts[min(max(bin, 0), len(h.Counts)-1)]++
}
