package report

import (
	"fmt"
	"slices"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/meter"
)

// engineFacts gives the engine's side of a stage. A figure that it lacks is left out.
func engineFacts(s *meter.Summary) (all []fact) {
	if s.Split != nil {
		all = append(all, splitFact(s))
	}
	view := s.Engine
	if view == nil {
		return all
	}
	const shown = 8
	for _, m := range view.Models[:min(len(view.Models), shown)] {
		all = append(all, modelFact(s, m, len(view.Models) > 1))
	}
	if more := len(view.Models) - shown; more > 0 {
		all = append(all, newFact("Engine", fmt.Sprintf("and %d more, which --json gives", more)))
	}
	const sameTime = 1.02
	if len(view.Models) > 0 && view.Window > sameTime*s.Window {
		all = append(all, newFact("", "these are of all "+withUnit(brief(view.Window), "s")+", with the ramp and the drain"))
	}
	if view.GPUs != nil {
		all = append(all, gpuFact(view.GPUs, s.RatesEstimated))
	}
	if view.Tokens != nil {
		all = append(all, tokensFact(view.Tokens))
	}
	return all
}

// phrase puts a figure between words, and is empty without it.
func phrase(before string, figure *float64, format func(float64) string, after string) string {
	if figure == nil {
		return ""
	}
	return before + format(*figure) + after
}

func splitFact(s *meter.Summary) fact {
	split := s.Split
	ms := func(v float64) string { return bounded(s, meter.TTFT, marked(brief(v), split.Approximate)) }
	inside := "other work in the engine "
	switch {
	case split.Queue == nil && split.Prefill == nil:
		inside = "inside the engine "
	case split.Queue == nil:
		inside = "queue and other work in the engine "
	}
	rest := "not timed by the engine "
	if split.Inside != nil || split.Queue != nil && split.Prefill != nil {
		rest = "unexplained "
	}
	return newFact("TTFT split", "mean "+bounded(s, meter.TTFT, brief(split.TTFT))+" ms",
		phrase("queue ", split.Queue, ms, ""), phrase("prefill ", split.Prefill, ms, ""),
		phrase(inside, split.Inside, ms, ""), phrase("outside the engine ", split.Outside, ms, ""),
		phrase(rest, split.Unexplained, ms, ""))
}

func modelFact(s *meter.Summary, m meter.EngineModel, isOneOfSeveral bool) fact {
	level := func(name string, l *enginemetrics.Gauge, format func(float64) string) string {
		if l == nil {
			return ""
		}
		return fmt.Sprintf("%s %s (max %s)", name, format(l.Mean), format(l.Max))
	}
	mean := func(name string, t *enginemetrics.Timing) string {
		if t == nil {
			return ""
		}
		return name + " " + bounded(s, meter.E2E, brief(t.Mean)) + " ms"
	}
	rate := func(figure *float64, basis enginemetrics.Basis, atEnd bool, unit string) string {
		return phrase("", figure, func(v float64) string { return marked(brief(v), atEnd || basis == enginemetrics.FromGauge) }, unit)
	}
	input := " tokens/s in"
	if m.InputBasis == enginemetrics.FromUncached {
		input = " uncached tokens/s in"
	}
	var fullest string
	if m.KVCacheUsage != nil && m.KVCacheFullest != nil && m.KVCacheFullest.Max > m.KVCacheUsage.Max {
		fullest = "fullest replica " + wholePercent(m.KVCacheFullest.Max)
	}
	parts := printable(
		level("running", m.Running, brief), level("waiting", m.Waiting, brief), level("waiting before the backend", m.FrontWaiting, brief),
		level("KV cache", m.KVCacheUsage, wholePercent), fullest, phrase("preemptions ", m.Preemptions, brief, ""),
		rate(m.OutputRate, m.OutputBasis, m.CountsAtEnd && !m.OutputLive, " tokens/s out"), rate(m.InputRate, m.InputBasis, m.CountsAtEnd, input),
		phrase("cache hits ", m.CacheHitRate, wholePercent, ""), phrase("drafts accepted ", m.DraftAcceptance, wholePercent, ""),
		mean("TTFT", m.TTFT), mean("ITL", m.ITL), mean("end to end", m.E2E),
	)
	if len(parts) == 0 {
		parts = []string{"no figure for this window"}
	}
	if isOneOfSeveral {
		parts = slices.Concat(printable(m.URL, m.Model, m.Role), parts)
	} else if check := s.Engine.Tokens; check != nil && check.Result == meter.EngineCountedFewer {
		parts = slices.Insert(parts, 0, "only a part of the work")
	}
	return fact{label: "Engine", parts: parts}
}

func gpuFact(gpus *meter.EngineGPUs, estimated bool) fact {
	gibibytes := func(bytes float64) string { return brief(bytes / (1 << 30)) }
	var memory string
	if gpus.MemoryUsed != nil {
		memory = gibibytes(*gpus.MemoryUsed) + phrase(" of ", gpus.MemoryTotal, gibibytes, "") + " GiB"
	}
	return newFact("GPU", plural(gpus.Count, "GPU"), phrase("", gpus.Power, brief, " W"), phrase("", gpus.Utilization, wholePercent, " busy"), memory,
		phrase("", gpus.TokensPerJoule, func(v float64) string { return marked(brief(v), estimated) }, " output tokens per joule"))
}

func tokensFact(check *meter.TokenCheck) fact {
	pair := func(what string, theirs *float64, ours float64) string {
		return phrase(what+" ", theirs, brief, ", ours "+brief(ours))
	}
	var unfinished string
	if check.Unfinished > 0 {
		unfinished = plural(check.Unfinished, "request") + " unfinished"
	}
	result := map[meter.Agreement]string{
		meter.CountsAgree: "the engine agrees", meter.EngineCountedMore: "the engine counted more",
		meter.EngineCountedFewer: "the engine counted fewer", meter.CountsNotCompared: "ours are estimates",
	}
	return newFact("Token check", result[check.Result],
		pair("output", check.EngineOutput, check.OurOutput), pair("input", check.EngineInput, check.OurInput), unfinished)
}

func diagnoses(s *meter.Summary) (remarks []remark) {
	for _, d := range s.Diagnosis {
		remarks = append(remarks, newRemark(diagnosisTone(d), "Diagnosis", d.Message+" "+d.Evidence+" "+d.Advice))
	}
	return remarks
}

func diagnosisTone(d meter.Diagnosis) tone {
	if d.Code == meter.Headroom {
		return good
	}
	return caution
}
