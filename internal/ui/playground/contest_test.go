package playground

import (
	"cmp"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
)

// lane is a clean answer whose speeds are 100 times pace, and whose TTFT is 100 over it.
func lane(pace float64, changes ...func(*Lane)) Lane {
	l := Lane{Ending: Ending{Outcome: meter.OK}}
	set(meter.PrefillSpeed, 100*pace, meter.Server)(&l)
	set(meter.DecodeSpeed, 100*pace, meter.Server)(&l)
	set(meter.TTFT, 100/pace, meter.Client)(&l)
	set(meter.InputTokens, 400, meter.Server)(&l)
	set(meter.OutputTokens, 64, meter.Server)(&l)
	for _, change := range changes {
		change(&l)
	}
	return l
}

func set(key meter.Key, value float64, source meter.Source) func(*Lane) {
	return func(l *Lane) {
		l.Figures = append([]Figure{{Key: key, Value: &value, Source: &source}}, l.Figures...)
	}
}

func noticing(code string) func(*Lane) {
	return func(l *Lane) { l.Notices = []Notice{{Code: code}} }
}

func TestTheRulesForNamingAWinner(t *testing.T) {
	ending := func(outcome meter.Outcome) func(*Lane) { return func(l *Lane) { l.Outcome = outcome } }
	fresh := func(other Lane) func(*Lane) { return func(l *Lane) { l.Fresh = other.Ending } }
	unknown := func(l *Lane) { *find(l.Figures, meter.PrefillSpeed) = Figure{Key: meter.PrefillSpeed} }
	against := func(change func(*Lane)) []Lane { return []Lane{lane(2), lane(1, change)} }
	for _, c := range []struct {
		name  string
		lanes []Lane
		// winners are those of prefill, decode, TTFT and fresh prefill. One of the verdicts says the phrase.
		winners, phrase string
	}{
		{"a clear lead", []Lane{lane(1), lane(2.5)}, "BBB-", "B is 2.5 times as fast as A."},
		{"a lead of 2%", []Lane{lane(1.02), lane(1)}, "----", "within 3%,"},
		{"a lead of 4%", []Lane{lane(1.04), lane(1)}, "AAA-", "A is 4% faster than B."},
		{"a tie ahead of a third", []Lane{lane(2), lane(2), lane(1)}, "----", "A and B are within"},
		{"one machine", against(noticing(crowded)), "----", "B shared its machine"},
		{"a stopped lane", []Lane{lane(4, ending(meter.CutOff)), lane(1), lane(2)}, "CCC-", "as fast as B"},
		{"a failed rival", against(ending(meter.Truncated)), "----", "fewer than two"},
		{"an estimate that lost", against(set(meter.DecodeSpeed, 100, meter.Estimate)), "A-A-", "of B is an estimate"},
		{"a third with no figure", []Lane{lane(2), lane(1), lane(1, unknown)}, "-AA-", "C has no such figure"},
		{"a simulated rival", against(func(l *Lane) { l.Simulated = true }), "----", "B is simulated"},
		{"a late client", against(noticing(meter.ClientLag)), "----", "too busy to time B"},
		{"a buffered stream", against(noticing(meter.BufferedStream)), "AA--", "lumps"},
		{"hidden reasoning", against(noticing(meter.HiddenReasoning)), "AA--", "unseen"},
		{"a short answer", against(set(meter.OutputTokens, 7, meter.Server)), "A-A-", "too short"},
		{"a short prompt", against(noticing(shortInput)), "-AA-", "too few prompt tokens"},
		{"a prompt that was cut", against(noticing(promptCut)), "-A--", "left out part"},
		{"a model that had to load", against(noticing(modelLoad)), "AA--", "load its model"},
		{"a hidden cache", against(noticing(cacheHidden)), "-A--", "hides its cache"},
		{"an unknown cache", against(noticing(cacheUnknown)), "-A--", "may have had"},
		{"a quarter cached", against(set(meter.CachedTokens, 100, meter.Server)), "AAA-", "as fast"},
		{"over a quarter cached", against(set(meter.CachedTokens, 101, meter.Server)), "AA--", "from its cache"},
		{"an engine's prefill over a measured one", against(set(meter.PrefillSpeed, 100, meter.Client)), "-AA-", "speed of B includes queue"},
		{"a measured prefill over an engine's", against(set(meter.PrefillSpeed, 400, meter.Client)), "BAA-", "B is 2.0 times"},
		{"fresh prompts", []Lane{lane(1, fresh(lane(1))), lane(1, fresh(lane(2)))}, "---B", "B is 2.0 times"},
		{"a late client on a fresh prompt", []Lane{lane(1, fresh(lane(1))), lane(1, fresh(lane(2, noticing(meter.ClientLag))))}, "----", "too busy"},
	} {
		for i := range c.lanes {
			c.lanes[i].Name = string(rune('A' + i))
		}
		verdicts := Race{c.lanes}.Judge()
		var winners, said strings.Builder
		for _, key := range []meter.Key{meter.PrefillSpeed, meter.DecodeSpeed, meter.TTFT, freshContest} {
			winners.WriteString(cmp.Or(verdicts[string(key)].Winner, "-"))
			said.WriteString(verdicts[string(key)].Sentence + " ")
		}
		if winners.String() != c.winners || !strings.Contains(said.String(), c.phrase) {
			t.Errorf("%s: want %s and %q, got %s: %s", c.name, c.winners, c.phrase, &winners, &said)
		}
	}
}
