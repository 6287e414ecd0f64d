package compat_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/sjson"

	"tokenmeter/internal/compat"
	"tokenmeter/internal/meter"
)

// testdata holds what vLLM 0.36.0, AIPerf and GuideLLM 0.8.1 wrote of a sim that takes 200 ms for the first
// token and 25 ms for each of 15 more. GuideLLM's is of a sweep, less its requests and the metrics that we do not read.

func fixture(t testing.TB, name string, changes ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	for i := 0; i < len(changes) && err == nil; i += 2 {
		data, err = sjson.SetRawBytes(data, changes[i], []byte(changes[i+1]))
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func parsed(t *testing.T, data []byte) compat.Imported {
	t.Helper()
	results, err := compat.ParseResults(data)
	if err != nil || len(results) != 1 {
		t.Fatalf("%d results, and %v", len(results), err)
	}
	return results[0]
}

func TestRealToolsFilesGiveTheServersOwnPace(t *testing.T) {
	for name, c := range map[string]struct {
		stage, streams int
		rate           float64
	}{"vllm.json": {0, 4, 0}, "vllm-chat.json": {0, 0, 5}, "aiperf.json": {0, 4, 0}, "guidellm.json": {3, 0, 25.0 / 3}} {
		result := parsed(t, fixture(t, name))
		s := result.Stages[c.stage]
		for key, want := range map[meter.Key]float64{meter.TPOT: 25, meter.E2E: 575} {
			if got := s.Metrics[key].P50; math.Abs(got/want-1) > 0.08 {
				t.Errorf("%s: the median of %s is %g, want about %g", name, key, got, want)
			}
		}
		steady, asked := c.rate*16, s.Load.Asked
		if c.rate == 0 {
			steady = float64(c.streams) * 16e3 / s.Metrics[meter.E2E].Mean
		}
		if c.rate == 0 && *asked.Concurrency != c.streams || c.rate > 0 && math.Abs(*asked.Rate-c.rate) > 1e-6 {
			t.Errorf("%s: the load is %+v", name, asked)
		}
		if interval := s.Intervals["output_tokens_per_s"]; interval.Low > steady || interval.High < steady {
			t.Errorf("%s: %+v leaves out the steady throughput, %g", name, interval, steady)
		}
		if s.Model != "sim" || !s.Verdict.Trustworthy || len(result.Definitions) > 0 || result.Started.IsZero() {
			t.Errorf("%s: the model %q, %+v, %v and the start %v", name, s.Model, s.Verdict, result.Definitions, result.Started)
		}
	}
}

func TestAIPerfsLoadIsKnownWhereItsFileGivesNoFigure(t *testing.T) {
	asked := func(kind string) meter.AskedLoad {
		return parsed(t, fixture(t, "aiperf.json", "input_config.phases.0", `{"kind": "profiling", "type": "`+kind+`", "requests": 40}`)).Stages[0].Load.Asked
	}
	if got := asked("concurrency"); got.Rate != nil || *got.Concurrency != 1 {
		t.Errorf("by default: got %d streams and the rate %v", *got.Concurrency, got.Rate)
	}
	if got := asked("fixed_schedule"); got.Concurrency != nil || got.Rate == nil || got.Arrival != "trace" {
		t.Errorf("for a trace: got %+v", got)
	}
}

func TestAFileThatCannotStandForASteadyLoadIsNotTrustworthy(t *testing.T) {
	for _, c := range []struct {
		code string
		data []byte
	}{
		{"failures", fixture(t, "vllm.json", "num_prompts", "50")},
		{"failures", fixture(t, "aiperf.json", "error_request_count", `{"unit":"requests","avg":9}`)},
		{"failures", fixture(t, "guidellm.json", "benchmarks.0.metrics.request_totals.errored", "3")},
		{meter.NotSteady, fixture(t, "vllm.json", "max_concurrency", "null")},
		{meter.NotSteady, fixture(t, "vllm-chat.json", "request_rate", "20")},
		{meter.Incomplete, fixture(t, "aiperf.json", "was_cancelled", "true")},
	} {
		if verdict := parsed(t, c.data).Stages[0].Verdict; verdict.Trustworthy || verdict.Findings[0].Code != c.code {
			t.Errorf("want %s, got %+v", c.code, verdict)
		}
	}
}

func TestAFigureThatIsDefinedInAnotherWayIsNamed(t *testing.T) {
	for want, data := range map[string][]byte{
		"only a role":      fixture(t, "vllm-chat.json", "mean_itl_ms", "23.44"), // 16 gaps for 16 tokens
		"its own count":    fixture(t, "aiperf.json", "output_sequence_length.avg", "20"),
		"weighs each requ": fixture(t, "guidellm.json", "benchmarks.0.metrics.output_token_count.successful.max", "90"),
	} {
		if got := parsed(t, data).Definitions[meter.TPOT]; !strings.Contains(got, want) {
			t.Errorf("TPOT is defined as %q, want %q", got, want)
		}
	}
}

func FuzzParseResults(f *testing.F) {
	for _, name := range []string{"vllm.json", "vllm-chat.json", "aiperf.json"} {
		f.Add(fixture(f, name))
	}
	f.Add([]byte(`{"benchmarks":[{"duration":1,"metrics":{"request_totals":{"successful":1}}}]}`))
	f.Add([]byte(`{"completed":0,"num_prompts":3,"output_throughput": NaN,"burstiness": Infinity}{"request_throughput":{"unit":""}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		results, _ := compat.ParseResults(data)
		for _, result := range results {
			result.Caveats()
			for _, s := range result.Stages {
				if fill := compat.Fill(&s); s.Requests.Sent <= 0 || math.IsNaN(fill) || fill > 1 {
					t.Fatalf("%+v, with a fill of %g", s.Requests, fill)
				}
			}
		}
	})
}
