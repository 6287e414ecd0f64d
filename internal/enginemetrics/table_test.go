package enginemetrics

import (
	"strings"
	"testing"
)

func TestAddedNames(t *testing.T) {
	f := newFeeder(t, map[string]Names{
		"VLLM":    {Running: {"my:running"}, Requests: {"http_requests_total"}, KVCacheUsage: {`used{engine="0"} / size{engine="0"}`}},
		"TRT-LLM": {Waiting: {"my_waiting"}},
		"house": {
			Running: {`house_jobs{state="a"} + house_jobs{state="b"}`}, Waiting: {"absent", "house_token_bucket"},
			TTFT: {"house_first_ms * 1e-3"}, E2E: {"house_seconds / house_done"},
		},
	})
	for _, c := range []struct {
		page, engine string
		want         values
	}{
		{"my_running 2\nvllm:num_requests_running 9", "vLLM", values{Running: 2}},
		{"my_running 2", "vLLM", values{Running: 2}},
		{"vllm:num_requests_running{engine=\"0\"} 4\nvllm:num_requests_running{engine=\"1\"} 5", "vLLM", values{Running: 9, Replicas: 2, RunningMost: 5, RunningFewest: 4}},
		{"used{engine=\"0\"} 1\nsize{engine=\"0\"} 4", "vLLM", values{KVCacheUsage: 0.25, KVCacheFullest: 0.25}},
		{"used{engine=\"0\"} 0\nsize{engine=\"0\"} 0", "vLLM", nil},
		{"http_requests_total +1\nsglang:num_running_reqs 1", "SGLang", values{Running: 1}},
		{"my_waiting 3", "TensorRT-LLM", values{Waiting: 3}},
		{`house_jobs{state="a"} 1
			house_jobs{state="b"} 2
			house_jobs{state="c"} 40
			house_token_bucket 7
			house_first_ms ~200
			house_seconds +6
			house_done +2`, "house", values{Running: 3, Waiting: 7, TTFT: 0.2, E2E: 3}},
	} {
		got := f.again().read(grown(c.page, 1), grown(c.page, 2))
		same(t, c.page, []any{got.Engine, flatten(got.Models[0])}, []any{c.engine, c.want})
	}
}

func TestErrorsInAddedNames(t *testing.T) {
	for _, c := range []struct {
		engine string
		names  Names
		want   string
	}{
		{"vllm", Names{"jobs": {"a"}}, `engine "vLLM": unknown quantity "jobs": use one of batch_limit, cache_hit_rate,`},
		{"x", Names{Running: nil}, "running: give at least one"},
		{"x", Names{Running: {"a, b"}}, `running: cannot read "a, b": want a metric's name`},
		{"x", Names{Running: {"a{b=c}"}}, "want a metric's name"},
		{"x", Names{Running: {"a / b / c"}}, "want a metric's name"},
		{"x", Names{Running: {"a +"}}, "want a metric's name"},
		{"x", Names{Running: {"a * 0"}}, "the scale"},
		{"x", Names{Running: {"a * 2 + b"}}, "come last"},
		{"x", Names{Running: {strings.Repeat("a + ", 8) + "a"}}, "at most 8"},
		{"x", Names{Requests: {"a / b"}}, "cannot be divided"},
		{"x", Names{Requests: {"a[b]"}}, "only a level"},
		{"x", Names{Running: {"a? + b"}}, "only a term after +"},
		{"x", Names{RunningMost: {"a"}}, "unknown quantity"},
		{"x", Names{TTFT: {"a + b"}}, "one histogram"},
		{"x", Names{TTFT: {"a_bucket"}}, "without _bucket"},
		{"\x1b[2J", Names{Running: {"a"}}, "can be printed"},
		{"", Names{Running: {"a"}}, "can be printed"},
	} {
		if _, err := NewTable(map[string]Names{c.engine: c.names}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.names, err, c.want)
		}
	}
}

func TestSettingsOf(t *testing.T) {
	same(t, "llama.cpp", SettingsOf("llamacpp").Batch, "--parallel")
	same(t, "an unknown engine", SettingsOf("house"), Settings{})
}
