package benchmark

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/scrub"
)

var pairedTrials = flag.Int("paired-trials", 2, "how many seeded trials of --against to run for each kind of drift")

// A drifter is a server whose speed is drawn anew every ten seconds.
type drifter struct {
	seed      uint64
	deviation float64
	// slower is the share by which it takes longer, and slowsBy what each minute adds to that.
	slower, slowsBy float64
	// Every failEvery-th request fails, and all do from diesAt on.
	failEvery int64
	diesAt    time.Duration
	// An answer begins after delay. buffers says that it is sent all at once.
	delay   time.Duration
	buffers bool

	began    time.Time
	requests atomic.Int64
	key      atomic.Value
}

func (d *drifter) wait(work time.Duration) {
	age := time.Since(d.began)
	drift := d.deviation * rand.New(rand.NewPCG(d.seed, uint64(age/(10*time.Second)))).NormFloat64()
	time.Sleep(time.Duration(float64(work) * (1 + drift) * (1 + d.slower + d.slowsBy*age.Minutes())))
}

func (d *drifter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Messages  []struct{ Content string }
		MaxTokens int `json:"max_tokens"`
	}
	d.key.Store(r.Header.Get("Authorization"))
	if r.URL.Path == "/v1/models" {
		_, _ = io.WriteString(w, `{"object":"list","data":[{"id":"m"}]}`)
		return
	}
	if json.NewDecoder(r.Body).Decode(&asked) != nil || r.URL.Path != "/v1/chat/completions" {
		http.NotFound(w, r)
		return
	}
	if n := d.requests.Add(1); d.failEvery > 0 && n > 10 && n%d.failEvery == 0 || d.diesAt != 0 && time.Since(d.began) > d.diesAt {
		http.Error(w, "broken", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	time.Sleep(d.delay)
	for range asked.MaxTokens {
		d.wait(200 * time.Millisecond)
		_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":" word"}}]}`+"\n\n")
		if !d.buffers {
			w.(http.Flusher).Flush()
		}
	}
	_, _ = fmt.Fprintf(w, `data: {"choices":[{"delta":{},"finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n",
		len(strings.Fields(asked.Messages[0].Content)), asked.MaxTokens)
}

// serving runs servers by their addresses under the caller's fake clock, for as long as use does.
func serving(servers map[string]*drifter, use func(Options)) {
	listeners := map[string]pipes{}
	var running sync.WaitGroup
	defer running.Wait()
	defer time.Sleep(time.Minute) // for the answers that were hung up on
	for address, d := range servers {
		open, closeListener := context.WithCancel(context.Background())
		listener, server := pipes{make(chan net.Conn), open.Done(), closeListener}, &http.Server{Handler: d}
		listeners[address], d.began = listener, time.Now()
		running.Go(func() { _ = server.Serve(listener) })
		defer server.Close()
	}
	use(Options{NoEnvironmentKey: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		return listeners[address].dial(ctx, network, address)
	}})
}

// against runs b against a, and also returns how long that took.
func against(ctx context.Context, t *testing.T, a, b *drifter, spec Spec) (result *Result, took time.Duration, err error) {
	t.Helper()
	spec.URL, spec.Against = "127.0.0.1:2", "127.0.0.1:1"
	spec.InputTokens, spec.OutputTokens = []Length{Fixed(32)}, []Length{Fixed(4)}
	serving(map[string]*drifter{spec.Against: a, spec.URL: b}, func(options Options) {
		result, err = Run(ctx, spec, options)
		took = time.Since(b.began)
	})
	return result, took, err
}

func medianE2E(result *Result) *Change {
	return result.Changes[slices.IndexFunc(result.Changes, func(c *Change) bool { return c.Metric == "e2e.p50" })]
}

func TestAgainstTellsAChangeFromDrift(t *testing.T) {
	for _, c := range []struct {
		name   string
		shared bool
		slower float64
	}{{"own drift", false, 0}, {"own drift, 10% slower", false, 0.1}, {"shared drift", true, 0}, {"shared drift, 10% slower", true, 0.1}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var claimed, trusted, covered int
			var times []time.Duration
			for seed := range uint64(*pairedTrials) {
				synctest.Test(t, func(t *testing.T) {
					a, b := &drifter{seed: 2 * seed, deviation: 0.1}, &drifter{seed: 2*seed + 1, deviation: 0.1, slower: c.slower}
					if c.shared {
						b.seed = a.seed
					}
					result, took, err := against(t.Context(), t, a, b, Spec{Concurrency: []int{4}})
					if err != nil {
						t.Fatal(err)
					}
					times = append(times, took)
					if slices.ContainsFunc(result.Changes, func(r *Change) bool {
						return r.Verdict == compare.Worse || r.Verdict == compare.Better && c.slower == 0
					}) {
						claimed++
					}
					if result.Trustworthy() {
						trusted++
					}
					if e2e := medianE2E(result); *e2e.Low <= c.slower && c.slower <= *e2e.High {
						covered++
					}
				})
			}
			slices.Sort(times)
			t.Logf("of %d trials, %d claimed a change, %d were trustworthy, and %d had the truth in the interval of e2e.p50; the median took %s",
				*pairedTrials, claimed, trusted, covered, times[len(times)/2].Round(time.Second))
			// Rounding gives a few trials the benefit of chance, and 200 none.
			trials := float64(*pairedTrials)
			if c.slower == 0 && float64(claimed) > math.Ceil(0.05*trials) || c.slower > 0 && float64(claimed) < math.Floor(0.8*trials) {
				t.Error("want a false change in at most 5% of the trials, and a true one in at least 80%")
			}
			if float64(covered) < math.Floor(0.9*trials) {
				t.Error("want the truth in about 95% of the intervals")
			}
			if float64(trusted) < math.Floor(0.95*trials) {
				t.Error("drift is what the rounds are for, and should not make them untrustworthy")
			}
		})
	}
}

func TestAgainstEndsSoonOnSteadyServersAndIsStoredAsTwoRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "run")
		a := &drifter{}
		result, took, err := against(t.Context(), t, a, &drifter{slower: 0.05}, Spec{Out: out, APIKey: "sesame-sesame", FailOn: []string{"e2e.p50>+3%"}})
		if err != nil {
			t.Fatal(err)
		}
		e2e := medianE2E(result)
		if len(result.Stages) != leastPairs || took > 2*time.Minute || e2e.Verdict != compare.Worse || math.Abs(*e2e.Change-0.05) > 0.001 {
			t.Errorf("after %d pairs and %s, e2e.p50 is %s by %.3f; want 6 pairs, and worse by 5%%", len(result.Stages), took, e2e.Verdict, *e2e.Change)
		}
		if check := result.Comparison().Checks[0]; check.Outcome != compare.Regressed || !result.Trustworthy() || a.key.Load() != "Bearer sesame-sesame" {
			t.Errorf("the threshold came to %v, trustworthy is %t, and the baseline got the key %q", check.Outcome, result.Trustworthy(), a.key.Load())
		}

		var runs [2]*compare.Run
		for i, dir := range []string{filepath.Join(out, "against"), out} {
			if runs[i], err = compare.Open(dir); err != nil {
				t.Fatal(err)
			}
		}
		stored, err := compare.New(runs[0], runs[1], pairConfidence, nil)
		if err != nil {
			t.Fatal(err)
		}
		again := medianE2E(&Result{Changes: stored.Rows()})
		if again.Method != compare.Pairs || *again.Low != *e2e.Low || *again.High != *e2e.High {
			t.Errorf("the folders compare as %+v, and the run gave %+v", again, e2e)
		}
		if saved, err := ReadConfig(filepath.Join(out, "config.yaml")); err != nil || saved.Against != "127.0.0.1:1" || len(saved.FailOn) != 1 {
			t.Errorf("the saved config has the baseline %q and the thresholds %q: %v", saved.Against, saved.FailOn, err)
		}
	})
}

func TestAgainstTakesNoSecretFromOneHostToAnother(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "of-the-environment")
	for _, c := range []struct{ baseline, key, toServer, toBaseline string }{
		{"127.0.0.1:2", "", "Bearer of-the-environment", "Bearer of-the-environment"},
		{"127.0.0.2:2", "", "", ""},
		{"127.0.0.2:2", "of-the-server", "Bearer of-the-server", ""},
	} {
		server, baseline := new(drifter), new(drifter)
		spec := Spec{URL: "127.0.0.1:1", Against: c.baseline, APIKey: c.key, Repeat: 2, Requests: 2, OutputTokens: []Length{Fixed(2)}}
		synctest.Test(t, func(t *testing.T) {
			serving(map[string]*drifter{spec.URL: server, c.baseline: baseline}, func(options Options) {
				options.NoEnvironmentKey = false
				if _, err := Run(t.Context(), spec, options); err != nil {
					t.Error(err)
				}
			})
		})
		if server.key.Load() != c.toServer || baseline.key.Load() != c.toBaseline {
			t.Errorf("%+v: the server got %q, and the baseline %q", c, server.key.Load(), baseline.key.Load())
		}
	}
	spec := Spec{URL: "127.0.0.1:1", Against: "127.0.0.2:2", Extra: []string{"api_key=of-the-server"}}
	if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), "--extra goes to both servers") {
		t.Errorf("a secret in the body: got %v", err)
	}
}

func TestAgainstIsNotFooledByAMachineThatKeepsSlowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _, err := against(t.Context(), t, &drifter{slowsBy: 0.2}, &drifter{slowsBy: 0.2}, Spec{})
		if err != nil {
			t.Fatal(err)
		}
		if e2e := medianE2E(result); e2e.Significant || math.Abs(*e2e.Change) > 0.01 {
			t.Errorf("e2e.p50 changed by %.3f (%s), and want none", *e2e.Change, e2e.Verdict)
		}
	})
}

func TestAgainstLengthensItsRoundsForAThresholdOnATail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _, err := against(t.Context(), t, &drifter{}, &drifter{}, Spec{Concurrency: []int{4}, Repeat: 2, FailOn: []string{"ttft.p90>+10%"}})
		if err != nil {
			t.Fatal(err)
		}
		if check := result.Comparison().Checks[0]; len(result.Stages) != 2 || check.Outcome != compare.Kept {
			t.Errorf("after %d pairs the threshold came to %v, with %+v", len(result.Stages), check.Outcome, check.Row)
		}
	})
}

func TestAgainstDoesNotTrustAServerThatFailsNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _, err := against(t.Context(), t, &drifter{}, &drifter{failEvery: 35}, Spec{Repeat: 40})
		if err != nil || result.Trustworthy() {
			t.Errorf("with 3%% of its requests failing, the run is trustworthy, or failed: %v", err)
		}
	})
}

func TestAgainstKeepsItsWholePairsWhenItIsCutShort(t *testing.T) {
	for _, dies := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			a, lasts := &drifter{}, 55*time.Second
			if dies {
				a.diesAt, lasts = lasts, time.Hour
			}
			ctx, cancel := context.WithTimeout(t.Context(), lasts)
			defer cancel()
			result, _, err := against(ctx, t, a, &drifter{slower: 0.2}, Spec{Concurrency: []int{4}})
			if dies != (err != nil && strings.HasPrefix(err.Error(), "the baseline: ")) || result.Interrupted() == dies || result.Trustworthy() {
				t.Fatalf("the baseline died: %t; the run gave the error %v, interrupted %t, trustworthy %t", dies, err, result.Interrupted(), result.Trustworthy())
			}
			if e2e := medianE2E(result); math.Abs(*e2e.Change-0.2) > 0.001 {
				t.Errorf("e2e.p50 changed by %.3f, and want 0.2", *e2e.Change)
			}
		})
	}
}

func TestAgainstLeavesNoFolderWhenEitherServerCannotStart(t *testing.T) {
	for _, servers := range [][2]*drifter{{{diesAt: -1}, {}}, {{}, {diesAt: -1}}} {
		synctest.Test(t, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "run")
			result, _, err := against(t.Context(), t, servers[0], servers[1], Spec{Out: out})
			broken := "127.0.0.1:1"
			if servers[1].diesAt != 0 {
				broken = "127.0.0.1:2"
			}
			if _, statErr := os.Stat(out); result != nil || err == nil || !strings.Contains(err.Error(), broken) || statErr == nil {
				t.Errorf("got the error %v, and the folder: %v; want %s named, and no folder", err, statErr, broken)
			}
		})
	}
}

func TestAgainstRefusesWhatItCannotDo(t *testing.T) {
	for want, spec := range map[string]Spec{
		"needs a baseline":       {FailOn: []string{"ttft.p50>+10%"}},
		"is not a threshold":     {Against: "old", FailOn: []string{"fast"}},
		"of tokenmeter capacity": {Against: "old", FailOn: []string{"capacity<-10%"}},
		"only bench":             {Against: "old", Mode: Capacity, SLO: "ttft<1s"},
		"one pair":               {Against: "old", Repeat: 1},
		"in place of -":          {Against: "old", Dataset: "-"},
		"--against: ":            {Against: "ftp://old"},
	} {
		spec.URL = "new"
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, and want %q", err, want)
		}
	}
	saved, err := Spec{URL: "new", Against: "https://user:hunter2@old.test"}.recipe(scrub.Secrets{}).configFile()
	if _, readErr := configured(t, t.TempDir(), string(saved)); err != nil || readErr != nil || strings.Contains(string(saved), "hunter2") {
		t.Errorf("%v, %v; the saved config should read back, and hold no password:\n%s", err, readErr, saved)
	}
	path := filepath.Join(t.TempDir(), "theirs.yaml")
	if err := os.WriteFile(path, []byte("bench:\n  against: https://elsewhere.test\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadConfig(path); err == nil || !strings.Contains(err.Error(), "give --against on the command line") {
		t.Errorf("a config file chose another machine to get the keys: %v", err)
	}
}
