package meter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tidwall/sjson"
)

// A Summary holds every figure of one stage. A nil figure is undefined. Scripts
// depend on its JSON form, so keys may be added but never changed.
type Summary struct {
	// Predicted says that nothing was sent. Its Intervals then hold 90% each, and allow for the model's errors.
	Predicted bool  `json:"predicted,omitzero"`
	Fleet     Fleet `json:"fleet,omitzero"`

	Model        string        `json:"model"`
	Protocol     string        `json:"protocol"`
	Stream       bool          `json:"stream"`
	Call         string        `json:"call,omitzero"`
	BatchSize    int           `json:"batch_size,omitzero"`
	TimingSource *TimingSource `json:"timing_source"`
	Ended        Reason        `json:"ended"`
	Window       float64       `json:"window_s"`
	// Opens is when the window of the rates does.
	Opens Micros `json:"-"`
	// Lead is what came before the window.
	Lead Lead `json:"lead"`
	// Steady is nil for a trace, which has its own pace, and where nothing succeeded.
	Steady   *bool    `json:"steady"`
	Load     Load     `json:"load"`
	Asked    Asked    `json:"asked"`
	Requests Requests `json:"requests"`
	// Answers is there if any request that succeeded had a schema or tools.
	Answers *Answers `json:"answers,omitzero"`

	RequestsPerSecond     *float64 `json:"requests_per_s"`
	OutputTokensPerSecond *float64 `json:"output_tokens_per_s"`
	InputTokensPerSecond  *float64 `json:"input_tokens_per_s"`
	GoodputPerSecond      *float64 `json:"goodput_per_s"`
	// TextsPerSecond is there only for embeddings.
	TextsPerSecond *float64 `json:"texts_per_s,omitzero"`
	// RatesEstimated says that some counts behind the token rates are estimates.
	RatesEstimated bool `json:"token_rates_estimated"`
	// The costs of a million tokens are there only if that of an hour was given.
	CostPerMillionOutput *float64 `json:"cost_per_million_output_tokens,omitzero"`
	CostPerMillionTokens *float64 `json:"cost_per_million_tokens,omitzero"`
	// CachedShare is the share of all input that the server said it had cached.
	CachedShare *float64 `json:"cached_share"`
	// PlannedCachedShare is the share that a perfect cache would have had, by the workload's design.
	PlannedCachedShare *float64 `json:"planned_cached_share"`

	// Intervals are of the headline figures, by the names that compare gives them. One that
	// cannot be told is left out.
	Intervals map[string]Interval `json:"intervals"`

	Population *Population `json:"population,omitzero"`

	Point   *Point   `json:"point,omitzero"`
	Probe   *Probe   `json:"probe,omitzero"`
	Classes []Group  `json:"classes,omitzero"`
	Turns   []Group  `json:"turns,omitzero"`
	Workers []Worker `json:"workers,omitzero"`
	// Sessions is there for conversations and agents, and Depth for a stage of --depth.
	Sessions *Sessions `json:"sessions,omitzero"`
	Depth    *Depth    `json:"depth,omitzero"`
	// Replicas are there for several URLs, or for a gateway that says who answered.
	Replicas []Replica `json:"replicas,omitzero"`

	Objectives *Attainment `json:"objectives"`
	Verdict    Verdict     `json:"verdict"`

	Engine    *EngineView `json:"engine"`
	Split     *Split      `json:"ttft_split_ms"`
	Diagnosis []Diagnosis `json:"diagnosis"`

	// Metrics has an entry, nil if undefined, for every row of the metric table. In
	// JSON they are keys of the Summary itself.
	Metrics map[Key]*Distribution `json:"-"`
}

// A Lead is the load that came before a window, in seconds.
type Lead struct {
	Ramp   float64 `json:"ramp_s"`
	Warmup float64 `json:"warmup_s"`
}

// Overloaded reports whether the queue grew without end, which makes the latencies lower bounds.
func (s *Summary) Overloaded() bool { return s.HasFinding(Overloaded) }

// Missed reports whether the stage is known to have failed its objectives. One that we broke off is not,
// since the requests that it had in flight miss through no fault of the server's.
func (s *Summary) Missed() bool {
	return s.Objectives != nil && !s.Objectives.Met && s.Ended != Interrupted && s.Ended != WorkerLost
}

// Served reports whether the server did any of the work that was measured.
func (s *Summary) Served() bool {
	return s.Requests.OK+s.Requests.Cancelled > 0 || s.Overloaded() && valueOf(s.RequestsPerSecond) > 0
}

// Load sets the load that was asked for beside the one achieved.
type Load struct {
	Asked    AskedLoad    `json:"asked"`
	Achieved AchievedLoad `json:"achieved"`
}

// AskedLoad is a concurrency, or a rate with an optional cap on concurrency.
type AskedLoad struct {
	Concurrency *int     `json:"concurrency"`
	Rate        *float64 `json:"rate"`
	Arrival     string   `json:"arrival,omitzero"`
}

// AchievedLoad is the mean number of requests in flight, and of starts a second.
type AchievedLoad struct {
	Concurrency *float64 `json:"concurrency"`
	Rate        *float64 `json:"rate"`
}

// Asked holds the mean lengths asked of the requests that succeeded.
type Asked struct {
	InputTokens  *float64 `json:"input_tokens"`
	OutputTokens *float64 `json:"output_tokens"`
	ForcedLength bool     `json:"forced_length"`
}

// Requests counts the measured requests by outcome.
type Requests struct {
	Sent   int `json:"sent"`
	OK     int `json:"ok"`
	CutOff int `json:"cut_off"`
	// Cancelled are those of CutOff that were abandoned on purpose.
	Cancelled int             `json:"cancelled,omitzero"`
	Failed    int             `json:"failed"`
	Failures  map[Outcome]int `json:"failures"`
	Errors    []Failure       `json:"errors"` // the commonest first
	Resent    int             `json:"resent"`
	// FinishReasons counts the server's own words, of the requests that had them.
	FinishReasons map[string]int `json:"finish_reasons"`
}

// A Failure counts the requests that failed in one way, and quotes the first.
type Failure struct {
	Outcome Outcome `json:"outcome"`
	Status  int     `json:"status,omitzero"`
	Count   int     `json:"count"`
	Message string  `json:"message"`
}

// Attainment says how far the objectives held.
type Attainment struct {
	ShareMet    *float64          `json:"share_met"`
	ShareNeeded float64           `json:"share_needed"`
	Met         bool              `json:"met"`
	Each        []ObjectiveResult `json:"each"`
}

// An ObjectiveResult is the share of requests that kept one objective.
type ObjectiveResult struct {
	Objective string   `json:"objective"`
	ShareMet  *float64 `json:"share_met"`
	// Figure is what the share that is needed of the successful requests kept within. It and Limit
	// are in the unit of Metric.
	Figure *float64 `json:"figure"`
	Limit  float64  `json:"limit"`
	Metric Key      `json:"metric"`
}

// Pressure is one for a figure at the limit, more for one that misses it, and zero for none.
func (o ObjectiveResult) Pressure() float64 {
	switch {
	case o.Figure == nil:
		return 0
	case Lookup(o.Metric).Unit == Milliseconds:
		return *o.Figure / o.Limit
	}
	return o.Limit / *o.Figure
}

// MarshalJSON implements json.Marshaler.
func (s Summary) MarshalJSON() ([]byte, error) {
	type plain Summary
	data, err := json.Marshal(plain(s))
	for _, m := range Metrics() {
		if err != nil {
			break
		}
		data, err = sjson.SetBytes(data, string(m.Key), s.Metrics[m.Key])
	}
	return data, err
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Summary) UnmarshalJSON(data []byte) error {
	type plain Summary
	var keys map[Key]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, (*plain)(s)), json.Unmarshal(data, &keys)); err != nil {
		return err
	}
	s.Metrics = map[Key]*Distribution{}
	for _, m := range Metrics() {
		var d *Distribution
		if raw, ok := keys[m.Key]; ok {
			if err := json.Unmarshal(raw, &d); err != nil {
				return fmt.Errorf("%s: %w", m.Key, err)
			}
		}
		s.Metrics[m.Key] = d
	}
	return nil
}

// cutShort reports whether a stage was ended by something other than its load.
func (s *Summary) cutShort() bool {
	return s.Ended == Interrupted || s.Ended == Killed || s.Ended == WorkerLost || s.Ended == EndedByBudget
}

// Summarize derives the stage's figures and its verdict.
func (t *Tally) Summarize(ending Ending) Summary {
	rates, rated := t.windows.rates(ending.Reason)
	whole := t.windows.whole.bounds(ending.Reason.byTime())
	window, done := rated.Length().Seconds(), rates.done(&t.stage)
	s := Summary{
		Predicted: t.stage.Predicted, Fleet: t.stage.Fleet, Model: t.stage.Model, Protocol: t.stage.Protocol, Stream: t.stage.Stream,
		Point: t.stage.Point, Population: t.stage.Population, Call: t.stage.Call, BatchSize: t.stage.BatchSize,
		TimingSource: unlessZero(t.timing),
		Ended:        ending.Reason,
		Window:       window,
		Opens:        rated.From,
		Lead:         t.stage.lead(rated),
		Load:         t.load(ending.Reason, whole, ratio(rates.busy.Seconds(), window)),
		Asked: Asked{
			OutputTokens: ratio(t.answers.askedOutput, t.requests.OK),
			ForcedLength: t.stage.ForcedLength,
		},
		Requests:              t.countRequests(),
		Answers:               t.checks.summarize(),
		Workers:               t.summarizeWorkers(ending),
		RequestsPerSecond:     ratio(done.requests, window),
		OutputTokensPerSecond: done.output.rate(window),
		InputTokensPerSecond:  done.input.rate(window),
		RatesEstimated:        rates.guessedRequests > 0,
		Metrics:               map[Key]*Distribution{ITL: t.itl.distribution()},
	}
	if s.BatchSize > 0 {
		s.TextsPerSecond = ratio(done.requests*float64(s.BatchSize), window)
		s.OutputTokensPerSecond, s.Asked.OutputTokens = nil, nil
	}
	if ending.Reason == Hopeless && !s.Stream { // the work on whole answers that were cut off is unknown
		s.RequestsPerSecond, s.OutputTokensPerSecond, s.InputTokensPerSecond, s.TextsPerSecond = nil, nil, nil, nil
	}
	if t.answers.madeToLength == t.requests.OK {
		s.Asked.InputTokens = ratio(t.answers.askedInput, t.requests.OK)
	}
	if t.stage.Unlimited {
		s.Asked.OutputTokens = nil
	}
	t.samples.relayPaced = t.relayPaced()
	scratch := make([]float64, 0, t.samples.count)
	for _, m := range Metrics() {
		if m.Of != nil {
			s.Metrics[m.Key] = describe(m, t.samples.all(), scratch)
		}
	}
	s.CachedShare, s.PlannedCachedShare = cachedShare(s.Metrics[CachedTokens], s.Metrics[InputTokens]), t.cache.share()
	t.summarizeGroups(&s, scratch)
	if len(t.stage.Objectives) > 0 {
		s.GoodputPerSecond = ratio(done.goodRequests, window)
		s.Objectives = t.attainment(scratch)
	}
	if t.samples.relayPaced {
		s.missWithheld(t.stage.Objectives)
	}
	s.Engine = t.engineView(&s, whole)
	s.Split = t.splitTTFT(&s)
	e := evidence{t, &s, ending, t.newCourse(whole, rated), scratch}
	e.course.gauge(func(key Key) *Distribution { return s.Metrics[key] })
	s.Sessions, s.Intervals = e.sessions(), map[string]Interval{}
	e.measureDepth()
	if e.fewPauses() != nil {
		s.withholdRates()
	}
	s.Verdict = e.verdict()
	s.Steady = e.steady()
	maps.Copy(s.Intervals, e.course.intervals(&s))
	e.widen()
	e.widenForPauses()
	s.Diagnosis, s.Probe = []Diagnosis{}, e.probe()
	if s.Predicted {
		s.markPredicted()
	} else {
		s.Diagnosis = e.diagnose()
	}
	return s
}

func (s *Stage) lead(rated Period) Lead {
	if s.Began == 0 && s.Joined == 0 {
		return Lead{}
	}
	joined := min(max(s.Joined, s.Began), rated.From)
	return Lead{max(joined-s.Began, 0).Seconds(), (rated.From - joined).Seconds()}
}

func (t *Tally) load(reason Reason, window Period, inFlight *float64) Load {
	load := Load{
		Asked: AskedLoad{unlessZero(t.stage.Concurrency), unlessZero(t.stage.Rate), t.stage.Arrival},
		Achieved: AchievedLoad{
			Concurrency: inFlight,
			Rate:        ratio(float64(t.pacing.starts), window.Length().Seconds()),
		},
	}
	if held, period := t.windows.rates(reason); t.stage.Rate == 0 && !t.stage.Conversations && t.windows.hasHeld() {
		load.Achieved.Rate = ratio(held.spread.requests, period.Length().Seconds())
	}
	if t.stage.Rate > 0 && !reason.byTime() {
		// This window goes on after the last start, until the answers are in.
		load.Achieved.Rate = ratio(float64(t.pacing.starts-1), (t.pacing.lastStart - t.pacing.firstStart).Seconds())
	}
	return load
}

func (t *Tally) countRequests() Requests {
	requests := t.requests
	requests.FinishReasons = t.replies.finishReasons()
	requests.Failures, requests.Errors = map[Outcome]int{}, []Failure{}
	for _, failure := range t.failures {
		requests.Failures[failure.Outcome] += failure.Count
		requests.Errors = append(requests.Errors, failure.Failure)
	}
	slices.SortFunc(requests.Errors, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Status, b.Status))
	})
	return requests
}

func (t *Tally) attainment(scratch []float64) *Attainment {
	sent := t.requests.Sent
	a := &Attainment{ShareMet: ratio(t.met, sent), ShareNeeded: t.stage.Share, Met: t.stage.isEnough(t.met, sent)}
	for i, objective := range t.stage.Objectives {
		each := ObjectiveResult{Objective: objective.String(), ShareMet: ratio(sent-t.missed[i], sent), Limit: objective.limit, Metric: objective.metric.Key}
		if pressure := t.pressureOn(objective, scratch); pressure > 0 && !math.IsInf(pressure, 1) {
			each.Figure = objective.figure(pressure)
		}
		a.Each = append(a.Each, each)
	}
	return a
}

// ratio is undefined where a division would give NaN or Inf.
func ratio[T int | int64 | float64](numerator, denominator T) *float64 {
	if denominator <= 0 {
		return nil
	}
	return new(float64(numerator) / float64(denominator))
}

func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
