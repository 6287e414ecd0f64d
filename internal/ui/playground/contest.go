package playground

import (
	"cmp"
	"fmt"
	"slices"

	"tokenmeter/internal/meter"
)

// A Race is the answers of several lanes to one prompt.
type Race struct {
	Lanes []Lane `json:"lanes"`
}

// A Lane is one answer in a race. Fresh is its measure on a fresh prompt, if it has one.
type Lane struct {
	Name      string `json:"name"`
	Simulated bool   `json:"simulated"`
	Ending
	Fresh Ending `json:"fresh"`
}

// A Verdict says who won a contest and by how much, or else why nobody did.
type Verdict struct {
	// Winner is a lane's name, or empty.
	Winner   string `json:"winner"`
	Sentence string `json:"sentence"`
}

const (
	// One request each cannot tell closer figures apart.
	tieMargin    = 1.03
	freshContest = "fresh_prefill"
)

// Judge returns the verdicts by their figures' keys. Total time is no contest: it grows with
// the length of the answer.
func (r Race) Judge() map[string]Verdict {
	finished := slices.DeleteFunc(slices.Clone(r.Lanes), func(l Lane) bool { return l.Outcome != meter.OK })
	verdicts := map[string]Verdict{}
	for _, key := range []meter.Key{meter.PrefillSpeed, meter.DecodeSpeed, meter.TTFT} {
		verdicts[string(key)] = judge(key, finished)
	}
	for i := range finished {
		finished[i].Ending = finished[i].Fresh
	}
	verdicts[freshContest] = judge(meter.PrefillSpeed, finished)
	return verdicts
}

func noWinner(format string, args ...any) Verdict {
	return Verdict{Sentence: "No winner: " + fmt.Sprintf(format, args...) + "."}
}

func judge(key meter.Key, lanes []Lane) Verdict {
	if len(lanes) < 2 {
		return noWinner("fewer than two answers finished")
	}
	hasReal := slices.ContainsFunc(lanes, func(l Lane) bool { return !l.Simulated })
	for _, flaw := range flaws(key, hasReal) {
		if i := slices.IndexFunc(lanes, flaw.in); i >= 0 {
			return noWinner(flaw.reason, lanes[i].Name)
		}
	}

	pace := func(l Lane) float64 {
		if key == meter.TTFT {
			return 1 / l.value(key)
		}
		return l.value(key)
	}
	ranked := slices.SortedStableFunc(slices.Values(lanes), func(a, b Lane) int { return cmp.Compare(pace(b), pace(a)) })
	best, second := ranked[0], ranked[1]
	lead := pace(best) / pace(second)
	if lead <= tieMargin {
		return noWinner("%s and %s are within 3%%, which one request cannot tell apart", best.Name, second.Name)
	}

	// A measured prefill time includes the queue and the network, so the true speed may be any higher.
	isLowerBound := func(l Lane) bool { return key == meter.PrefillSpeed && l.source(key) == meter.Client }
	if i := slices.IndexFunc(ranked, isLowerBound); i >= 0 && !isLowerBound(best) {
		return noWinner("the speed of %s includes queue and network, and that of %s does not", ranked[i].Name, best.Name)
	}
	if lead < 2 {
		return Verdict{best.Name, fmt.Sprintf("%s is %.0f%% faster than %s.", best.Name, 100*(lead-1), second.Name)}
	}
	return Verdict{best.Name, fmt.Sprintf("%s is %.1f times as fast as %s.", best.Name, lead, second.Name)}
}

// A flaw makes a lane's figure unfit to win or lose by. Its reason takes the lane's name.
type flaw struct {
	reason string
	in     func(Lane) bool
}

// flaws lists causes before their effects, since only the first is told.
func flaws(key meter.Key, hasReal bool) []flaw {
	prefill, decode, ttft := key == meter.PrefillSpeed, key == meter.DecodeSpeed, key == meter.TTFT
	notice := func(applies bool, code string) func(Lane) bool {
		return func(l Lane) bool { return applies && l.noticed(code) }
	}
	delaysFirstToken := func(code string) func(Lane) bool {
		return func(l Lane) bool { return !decode && l.source(key) != meter.Server && l.noticed(code) }
	}
	return []flaw{
		{"%s is simulated", func(l Lane) bool { return l.Simulated && hasReal }},
		{"%s shared its machine with another answer", notice(true, crowded)},
		{"%s ran beside a benchmark", notice(true, besideRun)},
		{"tokenmeter's machine was too busy to time %s", notice(true, meter.ClientLag)},
		{"the stream of %s came in lumps", func(l Lane) bool { return l.source(key) != meter.Server && l.noticed(meter.BufferedStream) }},
		{"%s sent output that tokenmeter cannot read", notice(true, meter.UnreadContent)},
		{"the counts of %s do not fit its answer", notice(!ttft, meter.UsageMismatch)},
		{"%s left out part of the prompt", notice(!decode, promptCut)},
		{"%s had to load its model", delaysFirstToken(modelLoad)},
		{"%s reasoned unseen before its first token", delaysFirstToken(meter.HiddenReasoning)},
		{"%s held tokens back", delaysFirstToken(meter.TokensHeldBack)},
		{"%s has seen this prompt, and hides its cache hits", notice(!decode, cacheHidden)},
		{"%s may have had this prompt in its cache", notice(!decode, cacheUnknown)},
		{"%s took much of the prompt from its cache", func(l Lane) bool {
			return ttft && meter.MuchOf(int(l.value(meter.CachedTokens)), int(l.value(meter.InputTokens)))
		}},
		{"%s had too few prompt tokens to read", notice(prefill, shortInput)},
		{"%s has no such figure", func(l Lane) bool { return l.value(key) <= 0 }},
		{"the answer of %s is too short", func(l Lane) bool { return decode && l.value(meter.OutputTokens) < fewEvents }},
		{"the figure of %s is an estimate", func(l Lane) bool { return l.source(key) == meter.Estimate }},
	}
}

func (e Ending) noticed(code string) bool {
	return slices.ContainsFunc(e.Notices, func(n Notice) bool { return n.Code == code })
}

// value is zero for a figure that is not known.
func (e Ending) value(key meter.Key) float64 {
	if f := find(e.Figures, key); f != nil && f.Value != nil {
		return *f.Value
	}
	return 0
}

func (e Ending) source(key meter.Key) (source meter.Source) {
	if f := find(e.Figures, key); f != nil && f.Source != nil {
		return *f.Source
	}
	return source
}
