package compare

import (
	"math/rand/v2"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
)

func cutOffEvery(n int) func(*meter.Record) {
	return func(r *meter.Record) {
		if r.Index%n == 0 {
			r.Outcome = meter.CutOff
		}
	}
}

// A gateCase is a threshold, with what should come of it and of its row.
type gateCase struct {
	a, b    []recipe
	failOn  string
	outcome Outcome
	verdict Verdict
}

func one(c recipe) []recipe { return []recipe{c} }

func checkGate(t *testing.T, cases map[string]gateCase) {
	t.Helper()
	for name, c := range cases {
		random := rand.New(rand.NewPCG(1, 2))
		check := compared(t, generateRun(t, random, c.a...), generateRun(t, random, c.b...), 0.95, c.failOn).Checks[0]
		if r := check.Row; check.Outcome != c.outcome || r.Verdict != c.verdict || r.Change == nil {
			t.Errorf("%s: outcome %v and %q, want %v and %q", name, check.Outcome, r.Verdict, c.outcome, c.verdict)
		}
	}
}

func TestFewSamplesHideNoRegression(t *testing.T) {
	long, short := recipe{requests: 200}, recipe{requests: 10, rise: 9}
	atRate := func(c recipe) []recipe {
		c.stage = func(s *meter.Stage) { s.Concurrency, s.Rate = 0, 1 }
		return one(c)
	}
	checkGate(t, map[string]gateCase{
		"median":             {one(long), one(short), "ttft.p50>+10%", Regressed, Worse},
		"mean":               {one(long), one(short), "e2e.mean>+10%", Regressed, Worse},
		"p90":                {one(long), one(short), "ttft.p90>+10%", Regressed, Worse},
		"p99":                {one(long), one(short), "ttft.p99>+10%", Regressed, Worse},
		"a speed's tail":     {one(long), one(short), "prefill_tokens_per_s.p10<-10%", Regressed, Worse},
		"tokens":             {one(long), one(short), "output_tokens_per_s<-10%", Regressed, Worse},
		"requests":           {one(long), one(short), "requests_per_s<-10%", Regressed, Worse},
		"a rate of arrivals": {atRate(long), atRate(short), "requests_per_s<-10%", Unproven, TooFew},
		"failures":           {one(long), one(recipe{requests: 10, record: failEvery(2)}), "failed_share>+1%", Regressed, Worse},
		"one failure":        {one(long), one(recipe{requests: 10, record: failEvery(10)}), "failed_share>+1%", Unproven, TooFew},
		"the other way":      {one(short), one(long), "ttft.p99>+10%", Kept, Better},
		"five each":          {one(recipe{requests: 5}), one(recipe{requests: 5, rise: 9}), "ttft.p50>+10%", Regressed, Worse},
		"one each":           {one(recipe{requests: 1}), one(recipe{requests: 1, rise: 9}), "ttft.p50>+10%", Unproven, TooFew},
		"a modest rise":      {one(long), one(recipe{requests: 10, rise: 0.4}), "ttft.p50>+10%", Unproven, TooFew},
		"repeats":            {[]recipe{long, long, long}, []recipe{short, short, short}, "ttft.p99>+10%", Regressed, Worse},
		"mixed":              {[]recipe{long, long, long}, one(short), "ttft.p50>+10%", Regressed, Worse},
		"a thinner tail":     {one(recipe{}), one(recipe{requests: 10}), "ttft.p99>+10%", Hidden, TooFew},
		"tails alike":        {one(long), one(long), "ttft.p99>+50%", Uncertain, TooFew},
	})
}

func TestBoundsAreNeverFlattering(t *testing.T) {
	healthy := one(recipe{})
	checkGate(t, map[string]gateCase{
		"B overloaded, worse":      {healthy, one(recipe{overloaded: true, rise: 1}), "ttft.p50>+10%", Regressed, Worse},
		"B overloaded, faster":     {healthy, one(recipe{overloaded: true, rise: -0.5}), "ttft.p50>+10%", Hidden, Bound},
		"B overloaded, its speed":  {healthy, one(recipe{overloaded: true, rise: -0.5}), "e2e_tokens_per_s.p50<-10%", Hidden, Bound},
		"B overloaded, within":     {healthy, one(recipe{overloaded: true, rise: 0.2}), "ttft.p50>+50%", Hidden, Worse},
		"B overloaded, throughput": {healthy, one(recipe{overloaded: true, rise: -0.5}), "requests_per_s<-10%", Kept, Better},
		"A overloaded, B slower":   {one(recipe{overloaded: true}), one(recipe{rise: 1}), "ttft.p50>+10%", Unproven, Bound},
		"A overloaded, B faster":   {one(recipe{overloaded: true}), one(recipe{rise: -0.5}), "ttft.p50>+10%", Kept, Better},
		"half cut off":             {healthy, one(recipe{rise: -0.5, record: cutOffEvery(2)}), "e2e.p50>+10%", Hidden, Bound},
		"cut off, with a TTFT":     {healthy, one(recipe{rise: -0.5, record: cutOffEvery(2)}), "ttft.p50>+10%", Kept, Better},
		"few lost, the median":     {healthy, one(recipe{rise: -0.5, record: failEvery(20)}), "ttft.p50>+10%", Kept, Better},
		"few lost, the tail":       {healthy, one(recipe{rise: -0.5, record: failEvery(20)}), "ttft.p99>+10%", Hidden, Bound},
		"few lost, the mean":       {healthy, one(recipe{rise: -0.5, record: failEvery(20)}), "ttft.mean>+10%", Hidden, Bound},
		"few lost by A":            {one(recipe{record: failEvery(20)}), one(recipe{rise: 1}), "ttft.p50>+10%", Regressed, Worse},
		"as many lost by both":     {one(recipe{record: failEvery(20)}), one(recipe{rise: 1, record: failEvery(20)}), "ttft.mean>+10%", Regressed, Worse},
	})
}

func TestUnlikeFiguresGetNoClaim(t *testing.T) {
	healthy := one(recipe{})
	timed := one(recipe{record: func(r *meter.Record) { r.Server.Prefill = new(*r.FirstOutput / 4) }})
	guessed := recipe{record: func(r *meter.Record) { r.Output = meter.Count{N: 6, Source: meter.Estimate} }}
	counted := one(recipe{record: func(r *meter.Record) { r.Output.Source = meter.Tokenizer }})
	wordy := one(recipe{record: func(r *meter.Record) { r.Output.N = 30 }})
	checkGate(t, map[string]gateCase{
		"shorter answers in B":   {wordy, healthy, "e2e.p50>+10%", Hidden, Unlike},
		"and their TTFT":         {wordy, healthy, "ttft.mean>+10%", Kept, Noise},
		"the server's time in B": {healthy, timed, "prefill_tokens_per_s.p50<-10%", Hidden, Unlike},
		"the server's time in A": {timed, healthy, "prefill_tokens_per_s.p50<-10%", Unproven, Unlike},
		"in a later repeat":      {healthy, append(one(recipe{}), timed...), "prefill_tokens_per_s.mean<-10%", Hidden, Unlike},
		"estimates, TPOT":        {healthy, one(guessed), "tpot.p50>+10%", Hidden, Unlike},
		"estimates, throughput":  {one(guessed), healthy, "output_tokens_per_s<-10%", Unproven, Unlike},
		"estimates, the input":   {healthy, one(guessed), "input_tokens_per_s<-10%", Kept, Noise},
		"estimates in both":      {one(guessed), one(guessed), "tpot.mean>+10%", Kept, Noise},
		"two exact counts":       {healthy, counted, "tpot.mean>+10%", Kept, Noise},
	})
	r := rowOf(t, compareRecipes(t, recipe{}, timed[0], ""), "prefill_tokens_per_s.p50")
	if r.Significant || r.Confirmed || r.Low != nil || !strings.Contains(*r.Caveat, "client in A, and server in B") {
		t.Errorf("got %+v", r)
	}
}
