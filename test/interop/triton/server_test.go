//go:build interop

package triton

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
)

func TestDetectsEachPort(t *testing.T) {
	for _, p := range []port{
		{"triton-grpc", server.GRPCAddress},
		{"triton-grpc", "http://" + server.GRPCAddress},
		{"triton-http", strings.TrimPrefix(server.URL, "http://")},
	} {
		t.Run(p.url, func(t *testing.T) {
			p.measure(t, 1, "-m vllm_model --output-tokens 8")
			_, stderr := p.bench(t, 2, "")
			harness.WantText(t, stderr, "vllm_model", "tensorrt_llm_bls", "-m")
		})
	}
}

func TestFindsTheModelInARoute(t *testing.T) {
	port{"triton-http", server.URL + "/v2/models/vllm_model/versions/1/generate_stream"}.measure(t, 1, "--output-tokens 8")
}

func TestCountsExactly(t *testing.T) {
	const requests, tokens = 3, 12
	onEachPort(t, func(t *testing.T, p port) {
		for _, c := range []struct {
			flags string
			gaps  int // in each answer
		}{
			{"-m vllm_model", tokens - 1},
			{"-m vllm_model/versions/1 --no-stream", 0},
			{"-m tensorrt_llm_bls", tokens - 1},
			{"-m tensorrt_llm_bls --no-stream", 0},
			{"-m ensemble", tokens - 1},
			{"-m ensemble --no-stream", 0},
			{"-m not_decoupled --no-stream", 0},
		} {
			t.Run(c.flags, func(t *testing.T) {
				s, records := p.measureText(t, requests, c.flags+" --output-tokens 12")
				s.OutputTokens.WantEach(t, "output", requests, tokens, "server")
				if s.ITL.Samples() != requests*c.gaps || s.TTFT.Samples() != requests*min(c.gaps, 1) {
					t.Errorf("got %d gaps and %d first tokens, want %d gaps in each answer", s.ITL.Samples(), s.TTFT.Samples(), c.gaps)
				}
				var words []float64
				for _, r := range records {
					words = append(words, float64(len(strings.Fields(r.Prompt))))
					r.wantAnswer(t, strings.Repeat(" word", tokens))
				}
				if in := s.InputTokens; in.Count != requests || in.Min != slices.Min(words) || in.Max != slices.Max(words) || in.Source != "server" {
					t.Errorf("input tokens: got %+v, want the server's counts of %v", in, words)
				}
				s.WantNoFalseAlarm(t)
			})
		}
	})
}

func TestLengthIsForcedUnlessDeclined(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		for _, model := range []string{"vllm_model", "tensorrt_llm_bls"} {
			if s := p.measure(t, 1, "--output-tokens 12 --no-force-length -m "+model); s.OutputTokens.Max != 5 {
				t.Errorf("%s: got %v tokens, want the 5 at which it stops by itself", model, s.OutputTokens.Max)
			}
		}
	})
}

func TestUsesTheServersTimes(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		for _, flags := range []string{"", "--no-stream"} {
			s := p.measure(t, 2, "-m tensorrt_llm_bls --output-tokens 12 "+flags)
			if d := s.DecodeSpeed; d.Source != "server" || math.Abs(d.Min-250) > 0.01 || math.Abs(d.Max-250) > 0.01 {
				t.Errorf("%q: got the decode speed %+v, want the server's 4 ms a token", flags, d)
			}
		}
	})
}

func TestReadsModelsThatGiveNoCounts(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		for _, flags := range []string{"-m llmapi", "-m llmapi --no-stream"} {
			s, records := p.measureText(t, 1, flags+" --output-tokens 5")
			records[0].wantAnswer(t, strings.Repeat(" word", 5))
			if s.OutputTokens.Source == "server" {
				t.Errorf("%s: got %+v from a model that gives no count", flags, s.OutputTokens)
			}
		}
		// It has no input that turns the echo off, so we must leave the prompt out.
		_, records := p.measureText(t, 1, "-m plain --no-stream")
		records[0].wantAnswer(t, strings.Repeat(" word", 5))
	})
}

func TestAWholeAnswerHasNoFirstToken(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		s := p.measure(t, 2, "-m plain")
		told := slices.ContainsFunc(s.Verdict.Findings, func(f harness.Finding) bool { return strings.Contains(f.Message, "stream") })
		if s.TTFT.Samples() != 0 || !told {
			t.Errorf("want no TTFT and a finding about streaming, got %+v", s)
		}
	})
}

func TestExtrasArriveAsDeclared(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		flags := `-m mirror --no-stream --extra seed=18446744073709551615 --extra temperature=1 --extra end_id=-1` +
			` --extra stop_words=["a","é"] --extra lora_config=[[1,2,3],[4,5,6]]`
		var half string
		if p.protocol == "triton-grpc" {
			flags, half = flags+" --extra lora_weights=[[0.5,-65504],[0.1,0]]", "lora_weights float16 [[[0.5, -65504.0], [0.0999755859375, 0.0]]]; "
		}
		_, records := p.measureText(t, 1, flags)
		records[0].wantAnswer(t, "end_id int32 [[-1]]; lora_config int32 [[[1, 2, 3], [4, 5, 6]]]; "+half+
			"seed uint64 [[18446744073709551615]]; stop_words object [['a', 'é']]; temperature float32 [[1.0]]")

		p.measure(t, 1, "-m vllm_model --output-tokens 8 --extra sampling_parameters.temperature=0")
	})
}

func TestWrongUsageSendsNoLoad(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		before := inferences(t)
		for flags, phrases := range map[string][]string{
			"-m vllm_model --extra temperature=0":              {"no input named temperature", "text_input, stream,", "sampling_parameters.temperature"},
			"-m mirror":                                        {"--extra seed=VALUE"},
			"-m mirror --extra seed=-1":                        {"seed (UINT64 [1 1])", "whole number from 0"},
			"-m mirror --extra seed=1 --extra lora_config=[1]": {"INT32 [1 -1 3]", "shape [1]"},
			"-m ensemble --extra stream=false":                 {"contradicts"},
			"-m llmapi --no-stream --extra streaming=true":     {"contradicts"},
			"-m not_decoupled":                                 {"not decoupled", "--no-stream"},
		} {
			t.Run(flags, func(t *testing.T) {
				_, stderr := p.bench(t, 2, flags)
				harness.WantText(t, stderr, phrases...)
			})
		}
		if after := inferences(t); after != before {
			t.Errorf("the server's counts went from\n%s\nto\n%s", before, after)
		}
	})
}

func TestDryRunSendsNoLoad(t *testing.T) {
	const key = "sk-5c1e07d2aa93"
	onEachPort(t, func(t *testing.T, p port) {
		before := inferences(t)
		stdout, stderr := p.bench(t, 0, "-m mirror --no-stream --dry-run --extra seed=7 --api-key "+key)
		harness.WantText(t, strings.Join(strings.Fields(stdout), ""), map[string][]string{
			"triton-grpc": {"ModelStreamInfer", `{"name":"seed","datatype":"UINT64","shape":[1,1],"data":[7]}`},
			"triton-http": {"/v2/models/mirror/generate", `"seed":7`},
		}[p.protocol]...)
		if strings.Contains(stdout+stderr, key) {
			t.Errorf("the key is shown in:\n%s%s", stdout, stderr)
		}
		if after := inferences(t); after != before {
			t.Errorf("the server's counts went from\n%s\nto\n%s", before, after)
		}
	})
}

func TestFailuresKeepTheServersWords(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		for _, c := range []struct {
			flags   string
			code    int
			phrases []string
		}{
			{"-m absent", 2, []string{"absent"}},
			{"-m vllm_model/versions/9", 1, []string{"version 9"}},
			{"-m classifier", 1, []string{"pixels (FP32)"}},
			{"-m vllm_model --extra sampling_parameters.warmth=1", 1, []string{"Unexpected keyword argument 'warmth'"}},
			{"-m tensorrt_llm_bls --extra fail_after=0", 1, []string{"the engine ran out of memory"}},
			// The preflight is short enough to pass, so these fail in the run itself.
			{"-m tensorrt_llm_bls --extra fail_after=20 --output-tokens 30 -n 2", 1, []string{"stream_error", "the engine ran out of memory"}},
		} {
			t.Run(c.flags, func(t *testing.T) {
				stdout, stderr := p.bench(t, c.code, c.flags)
				harness.WantText(t, stdout+stderr, c.phrases...)
			})
		}
	})
}

// The model answers none until all are waiting, so any cap on the way fails them.
func TestHoldsMoreThanAHundredStreams(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		p.measure(t, 150, "-m tensorrt_llm_bls -c 150 --extra crowd=150 --output-tokens 32")
	})
}

func TestBackToBackRequestsNeverFail(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		// The last response has the final flag, is followed by it, or is the only one.
		for _, flags := range []string{"-m vllm_model", "-m tensorrt_llm_bls", "-m not_decoupled --no-stream"} {
			t.Run(flags, func(t *testing.T) {
				s := p.measure(t, 500, flags+" --input-tokens 32 --output-tokens 2")
				s.OutputTokens.WantEach(t, "output", 500, 2, "server")
			})
		}
	})
}

type record struct{ Prompt, Answer string }

func (r record) wantAnswer(t *testing.T, want string) {
	t.Helper()
	if r.Answer != want {
		t.Errorf("got the answer %q, want %q", r.Answer, want)
	}
}

// measureText is measure that also returns what each request said and was told.
func (p port) measureText(t *testing.T, n int, flags string) (harness.Stage, []record) {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "run")
	s := p.measure(t, n, flags, "--save-text", "--out", folder)
	lines, err := os.ReadFile(filepath.Join(folder, "records.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var records []record
	for line := range bytes.Lines(lines) {
		var r record
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	if len(records) != n {
		t.Fatalf("got %d records, want %d", len(records), n)
	}
	return s, records
}

// inferences returns the server's own counts of the requests to each model.
func inferences(t *testing.T) string {
	t.Helper()
	resp, err := http.Get(server.MetricsURL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	counts := regexp.MustCompile(`(?m)^nv_inference_request_(success|failure)\{.*`).FindAllString(string(page), -1)
	if err != nil || len(counts) == 0 {
		t.Fatalf("want counts of requests (%v) in:\n%s", err, page)
	}
	slices.Sort(counts)
	return strings.Join(counts, "\n")
}
