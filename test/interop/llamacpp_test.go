//go:build interop

package interop

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/harness"
)

func TestInputLengthIsCalibratedAgainstLlama(t *testing.T) {
	const tolerance = 0.05
	url := harness.StartLlama(t, testbed.Tiny)
	for _, protocol := range []string{"openai-chat", "openai-completions"} {
		for _, want := range []int{128, 1000} {
			t.Run(fmt.Sprintf("%s/%d", protocol, want), func(t *testing.T) {
				// With the seed and the salt fixed, every run sends the same prompts.
				got, _ := harness.Bench(t, url, "--protocol", protocol, "-n", "20", "--seed", "1", "--salt", strconv.Itoa(want),
					"--input-tokens", strconv.Itoa(want), "--output-tokens", "2")
				got.WantAllOK(t, 20)
				if input := got.InputTokens; input.Source != "server" || math.Abs(input.Mean/float64(want)-1) > tolerance {
					t.Errorf("got input tokens %+v, want the server to count a mean within %g%% of %d", input, 100*tolerance, want)
				}
			})
		}
	}
}

func TestOutputLengthIsForcedOnLlama(t *testing.T) {
	url := harness.StartLlama(t, testbed.EarlyStop)
	for _, test := range []struct {
		name     string
		flags    []string
		wantMean float64
	}{
		{"by default", nil, 12},
		// Three words and the end-of-sequence token, which is counted but not sent.
		{"unless switched off", []string{"--no-force-length"}, 4},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, _ := harness.Bench(t, url, append(test.flags, "-n", "5", "--output-tokens", "12")...)
			got.WantAllOK(t, 5)
			got.WantNoFalseAlarm(t)
			if got.OutputTokens.Mean != test.wantMean {
				t.Errorf("got a mean of %g output tokens, want %g", got.OutputTokens.Mean, test.wantMean)
			}
		})
	}
}

func TestChunksAreNotCountedAsTokens(t *testing.T) {
	// Two rounds of the model's script.
	const requests, tokens, chunks = 5, 12, 6
	got, _ := harness.Bench(t, harness.StartLlama(t, testbed.Emoji), "-n", strconv.Itoa(requests), "--output-tokens", strconv.Itoa(tokens))
	got.WantAllOK(t, requests)
	if got.OutputTokens.Total != requests*tokens {
		t.Errorf("got %d output tokens, want %d", got.OutputTokens.Total, requests*tokens)
	}
	if want := requests * (chunks - 1); got.ITL.Samples() != want {
		t.Fatalf("got %d gaps between chunks, want %d", got.ITL.Samples(), want)
	}
	// TPOT and ITL share out the same time, one among tokens and one among chunks.
	byTokens, byChunks := got.TPOT.Mean*(tokens-1), got.ITL.Mean*(chunks-1)
	// Taking chunks for tokens would double it. It is not exact, since the first chunks may come together.
	if math.Abs(byTokens-byChunks) > byChunks/2 {
		t.Errorf("decoding took %g ms by TPOT but %g ms by ITL", byTokens, byChunks)
	}
}

// llama-server closes a connection after each stream while advertising
// keep-alive, which fails about a quarter of a plain HTTP client's requests.
func TestBackToBackStreamsAgreeWithLlamasCounters(t *testing.T) {
	const requests = 500
	for _, concurrency := range []int{1, testbed.LlamaSlots} {
		t.Run(fmt.Sprintf("concurrency=%d", concurrency), func(t *testing.T) {
			url := harness.StartLlama(t, testbed.Tiny)
			got, folder := harness.Bench(t, url, "-n", strconv.Itoa(requests), "-c", strconv.Itoa(concurrency),
				"--input-tokens", "64", "--output-tokens", "6")
			got.WantAllOK(t, requests)
			got.WantNoFalseAlarm(t)

			unmeasured := harness.ReadPreflight(t, folder)
			ours := testbed.LlamaTokens{
				UncachedInput: got.InputTokens.Total - got.CachedTokens.Total + unmeasured.InputTokens - unmeasured.CachedTokens,
				Output:        got.OutputTokens.Total + unmeasured.OutputTokens,
			}
			if theirs := scrapeLlamaTokens(t, url); ours != theirs {
				t.Errorf("we counted %+v and the server %+v; the preflight was %+v", ours, theirs, unmeasured)
			}
		})
	}
}

func scrapeLlamaTokens(t *testing.T, url string) testbed.LlamaTokens {
	t.Helper()
	tokens, err := testbed.ReadLlamaTokens(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}
