package enginemetrics

import "cmp"

// A Basis says what a figure was worked out from.
type Basis string

// The bases.
const (
	FromCounter Basis = "counter"
	// FromUncached is a counter of input that leaves out cached tokens.
	FromUncached Basis = "uncached_counter"
	// FromGauge is the engine's own figure, over a time of its choosing.
	FromGauge Basis = "gauge"
)

// Figures are what a Window says of a model, beyond its gauges. Scripts depend on their
// JSON form.
type Figures struct {
	InputTokens  *float64 `json:"input_tokens"`
	OutputTokens *float64 `json:"output_tokens"`
	InputRate    *float64 `json:"input_tokens_per_s"`
	InputBasis   Basis    `json:"input_source,omitzero"`
	OutputRate   *float64 `json:"output_tokens_per_s"`
	OutputBasis  Basis    `json:"output_source,omitzero"`
	// OutputLive says that output is counted at every step, by an engine that counts input at the end.
	OutputLive  bool     `json:"output_counted_live,omitzero"`
	RequestRate *float64 `json:"requests_per_s"`
	// PrefillSpeed and DecodeSpeed are those of one request, where the engine adds up its times.
	PrefillSpeed *float64 `json:"prefill_tokens_per_s"`
	DecodeSpeed  *float64 `json:"decode_tokens_per_s"`

	Preemptions     *float64 `json:"preemptions"`
	CacheHitRate    *float64 `json:"cache_hit_rate"`
	DraftAcceptance *float64 `json:"draft_acceptance"`

	TTFT       *Timing `json:"ttft_ms"`
	ITL        *Timing `json:"itl_ms"`
	TPOT       *Timing `json:"tpot_ms"`
	E2E        *Timing `json:"e2e_ms"`
	Queue      *Timing `json:"queue_ms"`
	FrontQueue *Timing `json:"front_queue_ms"`
	Prefill    *Timing `json:"prefill_ms"`
	Decode     *Timing `json:"decode_ms"`
}

// Figures derives the window's figures.
func (w *Window) Figures() Figures {
	f := Figures{
		OutputTokens: w.Total(OutputTokens), RequestRate: w.Rate(Requests), Preemptions: w.Total(Preemptions),
		PrefillSpeed: w.per(UncachedTokens, PrefillSeconds),
		DecodeSpeed:  w.per(OutputTokens, DecodeSeconds),
		CacheHitRate: w.share(CacheHits, CacheQueries, CacheHitRate), DraftAcceptance: w.share(DraftAccepted, DraftTokens, DraftAcceptance),
		TTFT: w.Timing(TTFT), ITL: w.Timing(ITL), TPOT: w.Timing(TPOT), E2E: w.Timing(E2E),
		Queue: w.Timing(QueueTime), FrontQueue: w.Timing(FrontQueueTime), Prefill: w.Timing(PrefillTime), Decode: w.Timing(DecodeTime),
	}
	f.InputTokens = cmp.Or(w.Total(InputTokens), w.Total(UncachedTokens))
	f.OutputRate, f.OutputBasis = w.rate(OutputTokens, OutputRate)
	if live := w.Rate(LiveOutputTokens); live != nil {
		f.OutputTokens, f.OutputRate, f.OutputBasis, f.OutputLive = w.Total(LiveOutputTokens), live, FromCounter, true
	}
	f.InputRate, f.InputBasis = w.rate(InputTokens, InputRate)
	if uncached := w.Rate(UncachedTokens); uncached != nil && f.InputBasis != FromCounter {
		f.InputRate, f.InputBasis = uncached, FromUncached
	}
	return f
}

// FiguresOver is Figures for a window that had work for only that many of its seconds.
func (w *Window) FiguresOver(seconds float64) Figures {
	shorter := *w
	shorter.totals = map[Quantity]*growth{}
	for quantity, g := range w.totals {
		shorter.totals[quantity] = &growth{g.increase, seconds - (w.seconds - g.seconds)}
	}
	return shorter.Figures()
}

func (w *Window) rate(counter, gauge Quantity) (*float64, Basis) {
	if rate := w.Rate(counter); rate != nil {
		return rate, FromCounter
	}
	if rate := w.Mean(gauge); rate != nil {
		return rate, FromGauge
	}
	return nil, ""
}

// share divides two counters. Failing those it takes a gauge, unless that is always
// zero, which is what it reads when the feature is off.
func (w *Window) share(part, whole, gauge Quantity) *float64 {
	if w.Total(part) != nil && w.Total(whole) != nil {
		share := w.per(part, whole)
		if share != nil {
			*share = min(*share, 1) // the two need not move in the same instant
		}
		return share
	}
	if level := w.Gauge(gauge); level != nil && level.Max > 0 {
		return &level.Mean
	}
	return nil
}

// GPUFigures are what a Window says of a GPU, or of several together.
type GPUFigures struct {
	Count       int      `json:"count"`
	Power       *float64 `json:"power_w"`
	Utilization *float64 `json:"utilization"`
	MemoryUsed  *float64 `json:"memory_used_bytes"`
	MemoryTotal *float64 `json:"memory_total_bytes"`
}

// SumGPUs combines GPUs, by one figure of each level, such as Window.Latest. A figure
// that any of them lacks is nil, since a part would pass for the whole.
func SumGPUs(gpus []*Window, figure func(*Window, Quantity) *float64) GPUFigures {
	sum := func(q Quantity) *float64 {
		if len(gpus) == 0 {
			return nil
		}
		var all float64
		for _, gpu := range gpus {
			value := figure(gpu, q)
			if value == nil {
				return nil
			}
			all += *value
		}
		return &all
	}
	return GPUFigures{
		Count: len(gpus), Power: sum(GPUPower), Utilization: quotient(sum(GPUUtilization), new(float64(len(gpus)))),
		MemoryUsed: sum(GPUMemoryUsed), MemoryTotal: sum(GPUMemoryTotal),
	}
}

// OneTokenEach reports whether requests end at their first token, as on a server that only prefills.
func OneTokenEach(outputTokens, requests float64) bool {
	const tolerance = 0.05 // the two counters need not move in the same instant
	return outputTokens > (1-tolerance)*requests && outputTokens < (1+tolerance)*requests
}
