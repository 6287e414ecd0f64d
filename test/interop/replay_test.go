//go:build interop

package interop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// An exchange is one request, with times in milliseconds on its sender's clock and the
// server's counts.
type exchange struct {
	due, late, sent, answered float64
	input, cached, output     float64
}

// Requests go one at a time in both runs, so that a busy machine cannot change what the
// cache holds.
func TestCapturedTrafficReplaysAlike(t *testing.T) {
	proxy := harness.StartProxy(t, startCachingLlama(t), "--trace-hashes")
	original := sendTraffic(t, proxy.URL)
	trace := capture(t, proxy)
	if len(trace) != len(original) {
		t.Fatalf("captured %d of %d requests", len(trace), len(original))
	}
	wantArrivals(t, "the capture", trace, original)
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, []byte(strings.Join(trace, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}

	weights, err := testbed.Tiny.File(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name  string
		flags []string
		// The input may be off by these shares, in all and for one request.
		inAll, each float64
	}{
		{"with a tokenizer", []string{"--tokenizer", weights}, 0.02, 0.02},
		// The errors of so few system prompts do not average out.
		{"calibrated", nil, 0.05, 0.15},
	} {
		t.Run(test.name, func(t *testing.T) {
			// A second proxy witnesses when the replay really arrives.
			witness := harness.StartProxy(t, startCachingLlama(t))
			// With the seed and the salt fixed, every run sends the same prompts.
			stage, folder := harness.Bench(t, witness.URL, append(test.flags, "--dataset", path, "-c", "1", "--seed", "1", "--salt", "replay")...)
			stage.WantAllOK(t, len(original))
			stage.WantNoFalseAlarm(t)
			replayed, witnessed := readExchanges(t, folder, len(original)), capture(t, witness)

			inOrderSent := slices.SortedFunc(slices.Values(replayed), func(a, b exchange) int { return cmp.Compare(a.sent, b.sent) })
			wantArrivals(t, "the replay", witnessed[len(witnessed)-len(replayed):], inOrderSent) // the preflight comes first
			wantSchedule(t, trace, replayed)
			wantSameTokens(t, original, replayed, test.inAll, test.each)
		})
	}
}

// startCachingLlama leaves each system prompt a slot of its own, so that hits do not depend
// on the order of requests.
func startCachingLlama(t *testing.T) string {
	t.Helper()
	return harness.StartLlama(t, testbed.Tiny, "--slot-prompt-similarity", "0.2")
}

// sendTraffic sends bursts of questions, each under one of a few system prompts.
func sendTraffic(t *testing.T, url string) (sent []exchange) {
	t.Helper()
	const requests, burstOneIn = 40, 4
	random := rand.New(rand.NewPCG(7, 7))
	words := strings.Fields("please check whether my order from last week has left the warehouse and tell me what " +
		"it would cost to return two of these items since they were too small for our new office")
	prose := func(length int) string {
		var text strings.Builder
		for range length {
			text.WriteString(words[random.IntN(len(words))] + " ")
		}
		return text.String()
	}
	systems := []string{prose(200), prose(120), prose(60)}

	began := time.Now()
	now := func() float64 { return time.Since(began).Seconds() * 1000 }
	for range requests {
		if random.IntN(burstOneIn) == 0 {
			time.Sleep(time.Duration(100+random.IntN(400)) * time.Millisecond)
		}
		messages := []map[string]string{
			{"role": "system", "content": systems[random.IntN(len(systems))]},
			{"role": "user", "content": prose(30 + random.IntN(90))},
		}
		e := exchange{sent: now()}
		usage := chatUsage(t, url, map[string]any{"model": "tiny", "messages": messages, "max_tokens": 4 + random.IntN(20), "ignore_eos": true})
		e.answered, e.input, e.output = now(), usage.Get("prompt_tokens").Num, usage.Get("completion_tokens").Num
		e.cached = usage.Get("prompt_tokens_details.cached_tokens").Num
		sent = append(sent, e)
	}
	return sent
}

func chatUsage(t *testing.T, url string, body map[string]any) gjson.Result {
	t.Helper()
	encoded, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/chat/completions", bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("got %s, %v: %s", response.Status, err, answer)
	}
	return gjson.GetBytes(answer, "usage")
}

// capture stops a proxy, and returns the lines of its trace.
func capture(t *testing.T, proxy *testbed.Proxy) []string {
	t.Helper()
	harness.FinalRows(t, proxy)
	trace := harness.Tokenmeter(t, "usage", "--db", proxy.Ledger, "--format", "trace").WantExit(t, 0).Stdout
	return strings.Split(strings.TrimSpace(trace), "\n")
}

// readExchanges returns a replay's requests in the order of its trace.
func readExchanges(t *testing.T, folder string, requests int) []exchange {
	t.Helper()
	exchanges := make([]exchange, requests)
	for line := range strings.Lines(harness.ReadFile(t, folder, "records.jsonl")) {
		get := func(path string) float64 { return gjson.Get(line, path).Num }
		sent, late := get("start_us")/1000, get("wait.late_us")/1000
		exchanges[int(get("index"))] = exchange{
			due: sent - late - (get("wait.cap_us")+get("wait.connect_us"))/1000, late: late, sent: sent, answered: sent + get("end_us")/1000,
			input: get("input_tokens.n"), cached: get("cached_tokens.n"), output: get("output_tokens.n"),
		}
	}
	return exchanges
}

// A trace has whole milliseconds, and a proxy's clock is not its caller's.
const clockSlack = 2

func timestamp(line string) float64 { return gjson.Get(line, "timestamp").Num }

// wantArrivals checks that one offset between the clocks puts every line of a trace between
// its request's sending and its answer. That holds however busy the machine is.
func wantArrivals(t *testing.T, what string, trace []string, exchanges []exchange) {
	t.Helper()
	least, most := math.Inf(-1), math.Inf(1)
	for i, e := range exchanges {
		least, most = max(least, e.sent-timestamp(trace[i])), min(most, e.answered-timestamp(trace[i]))
	}
	if least > most+clockSlack {
		t.Errorf("%s has arrivals %.1f ms away from when their requests were under way", what, least-most)
	}
}

func wantSchedule(t *testing.T, trace []string, replayed []exchange) {
	t.Helper()
	// This is the shortest pause between bursts, and far more than a busy machine costs.
	const mostTypicalLateness = 100
	var lateness []float64
	for i, e := range replayed {
		if due := e.due - replayed[0].due; math.Abs(due-timestamp(trace[i])) > clockSlack {
			t.Errorf("request %d was due at %.1f ms, and captured at %g ms", i, due, timestamp(trace[i]))
		}
		lateness = append(lateness, e.late)
	}
	slices.Sort(lateness)
	median := lateness[len(lateness)/2]
	t.Logf("over %.0f ms, requests started late by a median of %.2f ms, and %.2f ms at most", timestamp(trace[len(trace)-1]), median, slices.Max(lateness))
	if median > mostTypicalLateness {
		t.Error("the replay did not keep to the trace's clock")
	}
}

func wantSameTokens(t *testing.T, original, replayed []exchange, inAll, each float64) {
	t.Helper()
	const cacheTolerance, leastCached = 0.05, 0.3
	var was, is exchange
	var worst float64
	for i, want := range original {
		got := replayed[i]
		if worst = max(worst, math.Abs(got.input/want.input-1)); got.output != want.output {
			t.Errorf("request %d had %g tokens out, want %g", i, got.output, want.output)
		}
		was.input, was.cached, is.input, is.cached = was.input+want.input, was.cached+want.cached, is.input+got.input, is.cached+got.cached
	}
	before, after := was.cached/was.input, is.cached/is.input
	t.Logf("input: %g tokens, then %g, and no request off by over %.2f%%; cached: %.1f%%, then %.1f%%", was.input, is.input, 100*worst, 100*before, 100*after)
	if math.Abs(is.input/was.input-1) > inAll || worst > each {
		t.Errorf("want the input within %g in all, and within %g for each request", inAll, each)
	}
	if before < leastCached || math.Abs(after-before) > cacheTolerance {
		t.Errorf("want a cached share of over %g that the replay matches to within %g", leastCached, cacheTolerance)
	}
}
