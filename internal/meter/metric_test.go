package meter

import (
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestMetricsOfOneRequest(t *testing.T) {
	plain := func(n float64) Value { return Value{Defined: true, Number: n} }
	from := func(source Source, n float64) Value { return Value{true, n, source} }
	base := answer(0, 1000*ms, 10*ms, 4)
	for _, c := range []struct {
		name   string
		record Record
		want   map[Key]Value // {} is undefined
	}{
		{"prefill does not leak into TPOT", base, map[Key]Value{
			TTFT: plain(1000), TPOT: plain(10), E2E: plain(1030), DecodeSpeed: from(Client, 100), PrefillSpeed: from(Client, 200),
			E2ESpeed: from(Client, 4/1.03), CachedTokens: {}, ReasoningTokens: {}, ConnectTime: {}, WaitTime: {}, TTFTFromDue: {}}},
		{"the first byte is not the first token", with(base, func(r *Record) { r.FirstByte = new(5 * ms) }), map[Key]Value{TTFT: plain(1000)}},
		{"chunks are not tokens", with(answer(0, 100*ms, 40*ms, 3), func(r *Record) { r.Output.N = 9 }),
			map[Key]Value{TPOT: plain(10), Stall: plain(40), OutputTokens: from(Server, 9)}},
		{"several tokens in the first event", with(base, func(r *Record) { r.Output.N, r.FirstEventTokens = 10, 4 }), map[Key]Value{TPOT: plain(5)}},
		{"one event has no gaps", with(answer(0, ms, 0, 1), func(r *Record) { r.Output.N = 3 }), map[Key]Value{TPOT: {}, Stall: {}, DecodeSpeed: {}}},
		{"one token has no decode speed", with(answer(0, ms, 0, 1), func(r *Record) { r.Server.Decode = new(Micros(1)) }), map[Key]Value{DecodeSpeed: {}}},
		{"reasoning comes first", with(answer(0, 100*ms, 0, 3), func(r *Record) { r.Gaps, r.FirstAnswer = []Micros{20 * ms, 780 * ms}, new(900*ms) }),
			map[Key]Value{TTFT: plain(100), FirstAnswer: plain(900), Stall: plain(780)}},
		{"reasoning and no answer", with(base, func(r *Record) { r.FirstAnswer = nil }), map[Key]Value{TTFT: plain(1000), FirstAnswer: {}}},
		{"hidden reasoning", with(answer(0, second, 10*ms, 101), func(r *Record) { r.Output.N, r.Reasoning = 1001, Count{900, Server} }),
			map[Key]Value{TPOT: plain(10), OutputTokens: from(Server, 1001), ReasoningTokens: from(Server, 900)}},
		{"streamed reasoning", with(base, func(r *Record) { r.Reasoning, r.ReasoningStreamed = Count{2, Server}, true }), map[Key]Value{TPOT: plain(10)}},
		{"the server's times", with(base, func(r *Record) {
			r.Cached, r.Server = Count{150, Server}, ServerTimes{Prefill: new(100 * ms), Decode: new(15 * ms)}
		}), map[Key]Value{PrefillSpeed: from(Server, 500), DecodeSpeed: from(Server, 200), CachedTokens: from(Server, 150)}},
		{"all input cached", with(base, func(r *Record) { r.Cached = r.Input }), map[Key]Value{PrefillSpeed: {}}},
		{"the length asked is no count", with(base, func(r *Record) { r.Input, r.Output = Count{}, Count{} }),
			map[Key]Value{InputTokens: {}, OutputTokens: {}, TPOT: {}, PrefillSpeed: {}, DecodeSpeed: {}, E2ESpeed: {}}},
		{"a reported zero", with(base, func(r *Record) { r.Output.N = 0 }), map[Key]Value{OutputTokens: from(Server, 0), TPOT: {}}},
		{"counts keep their source", with(base, func(r *Record) { r.Input.Source, r.Output.Source = Tokenizer, Estimate }),
			map[Key]Value{InputTokens: from(Tokenizer, 200), OutputTokens: from(Estimate, 4)}},
		{"not streamed", Record{Outcome: OK, End: 2 * second, Input: Count{9, Server}, Output: Count{50, Server}},
			map[Key]Value{TTFT: {}, TPOT: {}, PrefillSpeed: {}, DecodeSpeed: {}, E2E: plain(2000), E2ESpeed: from(Client, 25)}},
		{"a wait", with(base, func(r *Record) { r.Wait, r.Connect = &Wait{40 * ms, 2 * ms, ms}, new(3*ms) }), map[Key]Value{
			WaitTime: plain(43), WaitCap: plain(40), WaitConnect: plain(2), WaitLate: plain(1), ConnectTime: plain(3),
			TTFT: plain(1000), TTFTFromDue: plain(1043), E2EFromDue: plain(1073)}},
	} {
		sample := NewSample(&c.record)
		for key, want := range c.want {
			same(t, c.name+": "+string(key), Lookup(key).Of(&sample), want)
		}
	}
}

func TestOnlySuccessGivesLatencies(t *testing.T) {
	for outcome, want := range map[Outcome][]Key{
		CutOff: {TTFT, TTFTFromDue}, Connect: nil, HTTP: nil, RateLimited: nil, StreamError: nil, Truncated: nil, Malformed: nil, Timeout: nil,
	} {
		summary := runOf(with(answer(0, ms, ms, 9), func(r *Record) { r.Outcome, r.Wait, r.Connect = outcome, &Wait{}, new(ms) })).summary()
		var defined []Key
		for _, m := range Metrics() {
			if summary.Metrics[m.Key] != nil {
				defined = append(defined, m.Key)
			}
		}
		same(t, string(outcome), defined, want)
	}
}

// The expected values are numpy.percentile's, by its default linear method.
func TestQuantiles(t *testing.T) {
	for _, c := range []struct {
		values []Micros
		want   Distribution
	}{
		{[]Micros{7}, Distribution{Count: 1, Mean: 7, Min: 7, P1: 7, P10: 7, P50: 7, P90: 7, P95: 7, P99: 7, Max: 7}},
		{[]Micros{20, 10}, Distribution{Count: 2, Mean: 15, Min: 10, P1: 10.1, P10: 11, P50: 15, P90: 19, P95: 19.5, P99: 19.9, Max: 20}},
		{[]Micros{64, 1, 512, 4, 8, 256, 32, 2, 128, 16},
			Distribution{Count: 10, Mean: 102.3, Min: 1, P1: 1.09, P10: 1.9, P50: 24, P90: 281.6, P95: 396.8, P99: 488.96, Max: 512}},
	} {
		r := runOf()
		for _, v := range c.values {
			r.records = append(r.records, answer(0, v*ms, 0, 1))
		}
		same(t, "ttft", r.summary().Metrics[TTFT], &c.want)
	}
}

func TestITLIsWithinATenthOfAPercent(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		record := answer(0, ms, 0, 2+random.IntN(1<<(1+seed%11)))
		for i := range record.Gaps {
			if random.IntN(5) > 0 { // the rest came together with the event before
				record.Gaps[i] = Micros(math.Exp(18 * random.Float64()))
			}
		}
		sorted := slices.Sorted(slices.Values(record.Gaps))
		got := runOf(record).summary().Metrics[ITL]
		same(t, "count", got.Count, len(sorted))
		same(t, "mean", got.Mean, sum(sorted).Milliseconds()/float64(len(sorted)))
		for q, value := range map[float64]float64{0: got.Min, .01: got.P1, .1: got.P10, .5: got.P50, .9: got.P90, .95: got.P95, .99: got.P99, 1: got.Max} {
			rank, part := math.Modf(q * float64(len(sorted)-1))
			exact := (1-part)*sorted[int(rank)].Milliseconds() + part*sorted[min(int(rank)+1, len(sorted)-1)].Milliseconds()
			if math.Abs(value-exact) > 0.001*exact {
				t.Errorf("seed %d: quantile %v is %v, exactly %v", seed, q, value, exact)
			}
		}
	}
}

func TestFieldsListsEverySampleField(t *testing.T) {
	var s Sample
	for i, field := range s.fields() {
		*field = int64(i + 1)
	}
	value := reflect.ValueOf(s)
	for i := range value.NumField() {
		if value.Field(i).Int() == 0 {
			t.Errorf("%s is not in fields(), so packing loses it", value.Type().Field(i).Name)
		}
	}
}

func TestPackedSamplesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var packed samples
	var got []Sample
	want := make([]Sample, 2000)
	for i := range want {
		for _, field := range want[i].fields() {
			*field = int64(random.Uint64()) >> random.IntN(64)
		}
		packed.add(&want[i])
	}
	for s := range packed.all() {
		got = append(got, *s)
	}
	if len(packed.blocks) < 2 || !slices.Equal(got, want) {
		t.Errorf("%d samples in %d blocks came back changed, or filled only one", len(got), len(packed.blocks))
	}
}

func TestATypicalRequestPacksSmall(t *testing.T) {
	sample := NewSample(new(with(answer(0, 300*ms, 20*ms, 128), func(r *Record) {
		r.Wait, r.Connect, r.Cached = &Wait{Late: 150}, new(200*Micros(1)), Count{4, Server}
		r.Server = ServerTimes{Prefill: new(250 * ms), Decode: new(2500 * ms)}
	})))
	var packed samples
	packed.add(&sample)
	if size := len(packed.blocks[0]); size > 48 {
		t.Errorf("%d bytes, want at most 48", size)
	}
}

func TestTheManualNamesEverything(t *testing.T) {
	page, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	names := []string{"requests_per_s", "output_tokens_per_s", "input_tokens_per_s", "goodput_per_s", "cached_share"}
	for _, m := range Metrics() {
		names = append(names, string(m.Key))
	}
	for _, name := range append(names, findingCodes(t)...) {
		if !strings.Contains(string(page), "\n| `"+name+"` |") {
			t.Errorf("docs/metrics.md has no row for %s", name)
		}
	}
}
