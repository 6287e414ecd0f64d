package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
)

// A fact is a labelled line of short phrases.
type fact struct {
	label string
	parts []string
	tone  tone
}

func newFact(label string, parts ...string) fact {
	return fact{label: label, parts: printable(parts...)}
}

func requestsFact(r meter.Requests) fact {
	failed := grouped(r.Failed) + " failed"
	if len(r.Failures) > 0 {
		failed += " (" + failureKinds(r.Failures) + ")"
	}
	var resent string
	if r.Resent > 0 {
		resent = grouped(r.Resent) + " resent"
	}
	cutOff := grouped(r.CutOff) + " cut off"
	if r.Cancelled > 0 {
		cutOff += " (" + grouped(r.Cancelled) + " as planned)"
	}
	f := newFact("Requests", grouped(r.Sent)+" sent", grouped(r.OK)+" ok", cutOff, failed, resent)
	if r.Failed > 0 {
		f.tone = bad
	}
	return f
}

// failureKinds lists the commonest first.
func failureKinds(failures map[meter.Outcome]int) string {
	var kinds []string
	for _, outcome := range slices.SortedFunc(maps.Keys(failures), func(a, b meter.Outcome) int {
		return cmp.Or(cmp.Compare(failures[b], failures[a]), cmp.Compare(a, b))
	}) {
		kinds = append(kinds, grouped(failures[outcome])+" "+string(outcome))
	}
	return strings.Join(kinds, ", ")
}

// workloadFacts say what was sent, and how much of it at once.
func workloadFacts(s *meter.Summary) (all []fact) {
	if s.Requests.OK > 0 {
		all = append(all, inputFact(s))
	}
	if s.Requests.OK > 0 && s.BatchSize == 0 {
		all = append(all, outputFact(s))
	}
	return append(all, loadFact(s.Load))
}

func facts(s *meter.Summary) []fact {
	all := append(workloadFacts(s), windowFact(s))
	if len(s.Workers) > 0 {
		all = append(all, workersFact(s.Workers))
	}
	if s.Objectives != nil {
		all = append(all, objectivesFact(s.Objectives), goodputFact(s))
	}
	return all
}

func inputFact(s *meter.Summary) fact {
	cached := "cache not reported"
	if s.CachedShare != nil {
		cached = marked(percent(*s.CachedShare), estimated(s, meter.InputTokens)) + " cached"
	}
	if planned := s.PlannedCachedShare; planned != nil && *planned > 0 {
		cached += ", " + wholePercent(*planned) + " planned"
	}
	return newFact("Input", lengths(s, meter.InputTokens, s.Asked.InputTokens), cached)
}

func outputFact(s *meter.Summary) fact {
	forced := "length not forced"
	if s.Asked.ForcedLength {
		forced = "length forced"
	}
	var reasoning string
	if d := s.Metrics[meter.ReasoningTokens]; d != nil && d.Max > 0 {
		reasoning = brief(d.Mean) + " reasoning"
	}
	return newFact("Output", lengths(s, meter.OutputTokens, s.Asked.OutputTokens), reasoning, forced)
}

// lengths sets the mean length that was seen beside the one asked for.
func lengths(s *meter.Summary, key meter.Key, asked *float64) string {
	text := "no count"
	if d := s.Metrics[key]; d != nil {
		source := string(d.Source)
		if d.Source == meter.Mixed && estimated(s, key) {
			source = "part estimate"
		}
		text = "mean " + marked(brief(d.Mean), estimated(s, key)) + " tokens (" + source + ")"
	}
	if asked != nil && *asked > 0 {
		text += ", " + brief(*asked) + " asked"
	}
	return text
}

// askedLoad names a stage's load in a few words.
func askedLoad(asked meter.AskedLoad) string {
	switch {
	case asked.Rate != nil:
		text := strings.TrimSpace(asked.Arrival + " rate " + brief(*asked.Rate) + "/s")
		if asked.Concurrency != nil {
			text += ", cap " + grouped(*asked.Concurrency)
		}
		return text
	case asked.Concurrency != nil:
		return "concurrency " + grouped(*asked.Concurrency)
	}
	return ""
}

func loadFact(load meter.Load) fact {
	asked := load.Asked
	concurrency := "mean concurrency " + optional(load.Achieved.Concurrency, false)
	if asked.Rate == nil {
		if asked.Concurrency != nil {
			concurrency += ", " + grouped(*asked.Concurrency) + " asked"
		}
		return newFact("Load", concurrency)
	}
	if asked.Concurrency != nil {
		concurrency += ", cap " + grouped(*asked.Concurrency)
	}
	return newFact("Load", "rate "+withUnit(optional(load.Achieved.Rate, false), "a second")+", "+brief(*asked.Rate)+" asked", concurrency)
}

func windowFact(s *meter.Summary) fact {
	length := "empty"
	if s.Window > 0 {
		length = withUnit(brief(s.Window), "s")
	}
	return newFact("Window", length+", "+ending(s.Ended), leadIn(s), timing(s.TimingSource))
}

// leadIn says what load came before the window. One request at a time needs none.
func leadIn(s *meter.Summary) string {
	var parts []string
	if s.Lead.Ramp > 0 {
		parts = append(parts, "a ramp of "+withUnit(brief(s.Lead.Ramp), "s"))
	}
	if s.Lead.Warmup > 0 {
		parts = append(parts, "a warm-up of "+withUnit(brief(s.Lead.Warmup), "s"))
	}
	if len(parts) > 0 {
		return "after " + strings.Join(parts, " and ")
	}
	const alone = 1.001 // allowing for the rounding of times
	if inFlight := s.Load.Achieved.Concurrency; inFlight != nil && *inFlight > alone {
		return "from a cold start"
	}
	return ""
}

// workersFact gives the worst of each figure. The JSON has every worker's.
func workersFact(workers []meter.Worker) fact {
	var offsets, clockErrors, startLags []float64
	var lost int
	for _, w := range workers {
		if w.ClockOffset != nil {
			offsets, clockErrors = append(offsets, math.Abs(*w.ClockOffset)), append(clockErrors, *w.ClockError)
		}
		if w.StartLag != nil {
			startLags = append(startLags, *w.StartLag)
		}
		if w.Lost != nil {
			lost++
		}
	}
	count, started, clocks := grouped(len(workers)), "", ""
	if lost > 0 {
		count += " (" + grouped(lost) + " lost)"
	}
	if len(startLags) > 0 {
		started = "started within " + withUnit(brief(slices.Max(startLags)), "ms")
	}
	if len(offsets) > 0 {
		clocks = "clocks up to " + brief(slices.Max(offsets)) + " ms off, lined up to ±" + brief(slices.Max(clockErrors)) + " ms"
	}
	f := newFact("Workers", count, started, clocks)
	if lost > 0 {
		f.tone = bad
	}
	return f
}

func ending(reason meter.Reason) string {
	switch reason {
	case meter.Interrupted, meter.Killed:
		return string(reason)
	case meter.WorkerLost:
		return "stopped when a worker was lost"
	case meter.EndedPrecise:
		return "ended once the figures were precise enough"
	case meter.EndedAtCap:
		return "ended at the cap, short of the precision sought"
	case meter.EndedOverloaded:
		return "stopped once the overload was plain"
	case meter.Hopeless:
		return "stopped as hopeless"
	case meter.ServerFailing:
		return "ended early by failures"
	default:
		return "ended by " + string(reason)
	}
}

func timing(source *meter.TimingSource) string {
	if source == nil {
		return ""
	}
	switch *source {
	case meter.KernelTiming:
		return "timed by the kernel"
	case meter.UserspaceTiming:
		return "timed in userspace"
	default:
		return string(*source) + " timing sources"
	}
}

func objectivesFact(a *meter.Attainment) fact {
	var parts []string
	for _, each := range a.Each {
		parts = append(parts, each.Objective+" "+metBy(each.ShareMet))
	}
	return newFact("Objectives", parts...)
}

func goodputFact(s *meter.Summary) fact {
	return newFact("Goodput", withUnit(optional(s.GoodputPerSecond, false), "requests/s"),
		"all objectives "+metBy(s.Objectives.ShareMet)+", "+shareNeeded(s.Objectives))
}

// shareNeeded is the user's own figure, so it is not rounded.
func shareNeeded(a *meter.Attainment) string {
	return strconv.FormatFloat(100*a.ShareNeeded, 'g', 10, 64) + "% needed"
}

func metBy(share *float64) string {
	if share == nil {
		return "not judged"
	}
	return "met by " + percent(*share)
}
