package benchmark

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/sim"
)

func caching(c *sim.Config) { c.CacheTokens = 1 << 20 }

func datasetFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.jsonl")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// near checks figures of a stage, each to within a tolerance.
func near(t *testing.T, stage gjson.Result, tolerance float64, want map[string]float64) {
	t.Helper()
	for path, want := range want {
		if got := stage.Get(path); got.Type != gjson.Number || math.Abs(got.Num-want) > tolerance {
			t.Errorf("%s is %s, want %v", path, got.Raw, want)
		}
	}
}

func alarms(t *testing.T, stage gjson.Result, want string) {
	t.Helper()
	if got := stage.Get(`verdict.findings.#(severity=="invalid")#.code`).Raw; got != want {
		t.Errorf("alarms %s, want %s: %s", got, want, stage.Get("verdict"))
	}
}

func TestConversationsCarryTheAnswersForward(t *testing.T) {
	// At a rate, eight conversations have all begun before the first has ended.
	for load, want := range map[string]string{"-c 4": "[]", "--rate 2 --arrival constant --strict=false": `["not_steady"]`, "-c 4 --protocol openai-completions": "[]"} {
		t.Run(load, func(t *testing.T) {
			stage := benchInMemory(t, caching, load+" -n 24 --turns 3 --think-time 2s")
			alarms(t, stage, want)
			near(t, stage, 0, map[string]float64{"requests.ok": 24, "turns.#": 3, "turns.2.requests.ok": 8, "turns.0.planned_cached_share": 0})
			// Each turn adds the answer of 30 tokens, and a message of 200 less the template's 8.
			near(t, stage, 10, map[string]float64{"turns.0.input_tokens.mean": 200, "turns.1.input_tokens.mean": 426, "turns.2.input_tokens.mean": 650})
			near(t, stage, 0.08, map[string]float64{"turns.2.cached_share": 0.67, "turns.2.planned_cached_share": 0.67})
			if window := stage.Get("window_s").Num; window < 8 || window > 10.1 {
				t.Errorf("a window of %v s", window)
			}
		})
	}
}

func TestEveryStreamHasAConversation(t *testing.T) {
	sessions := rows(t, 4, `{"turns": [{"text": "Why #?"}, {"text": "And?"}, {"text": "So?"}]}`)
	for args, sent := range map[string]float64{"--dataset " + sessions: 12, "--turns 10 -n 20": 20} {
		stage := runInMemory(t, caching, "-c 4 "+args)
		near(t, stage, 0.01, map[string]float64{"requests.ok": sent, "turns.0.requests.ok": 4, "load.achieved.concurrency": 4})
	}
}

func TestAFailedTurnEndsItsConversation(t *testing.T) {
	stage := benchInMemory(t, func(c *sim.Config) { c.KVTokens = 500 }, "-n 12 --turns 4 --strict=false")
	near(t, stage, 0, map[string]float64{"requests.sent": 12, "turns.#": 3, "turns.2.requests.failed": 4})
}

func TestSharedPrefixesArePlanned(t *testing.T) {
	for args, share := range map[string]float64{"--prefix-share 0.6": 0.61, "--prefix-tokens 100 --prefixes 8": 0.47} {
		stage := benchInMemory(t, caching, args)
		alarms(t, stage, "[]")
		near(t, stage, 0.06, map[string]float64{"planned_cached_share": share, "cached_share": share})
		near(t, stage, 8, map[string]float64{"input_tokens.mean": 200})
	}
}

func TestAMixHasResultsByClass(t *testing.T) {
	stage := benchInMemory(t, func(c *sim.Config) { c.PrefillPerToken = 10 * time.Microsecond },
		"-n 100 -c 2 --class name=chat,weight=70,output-tokens=10 --class name=docs,weight=30%,input-tokens=2000")
	alarms(t, stage, "[]")
	near(t, stage, 0, map[string]float64{
		"classes.0.requests.ok": 70, "classes.1.requests.ok": 30, "classes.0.output_tokens.mean": 10, "classes.1.output_tokens.mean": 30,
	})
	near(t, stage, 2, map[string]float64{"classes.0.input_tokens.mean": 200, "classes.1.input_tokens.mean": 2000})
	sum := stage.Get("classes.0.output_tokens_per_s").Num + stage.Get("classes.1.output_tokens_per_s").Num
	near(t, stage, 1e-6, map[string]float64{"output_tokens_per_s": sum})
}

func TestCancelledRequestsRaiseNoAlarm(t *testing.T) {
	stage := benchInMemory(t, func(*sim.Config) {}, "-n 200 -c 8 --cancel-share 0.25")
	alarms(t, stage, "[]")
	cancelled := stage.Get("requests.cancelled").Num
	near(t, stage, 15, map[string]float64{"requests.cancelled": 50})
	near(t, stage, 0, map[string]float64{"requests.cut_off": cancelled, "ttft_ms.count": 200, "e2e_ms.count": 200 - cancelled})
}

func TestATraceIsReplayedOnItsClock(t *testing.T) {
	var lines []string
	for i := range 30 {
		lines = append(lines, fmt.Sprintf(`{"timestamp":%d,"input_length":1200,"output_length":%d,"hash_ids":[%d,%d,%d]}`, 5000+i*i*100, 5+i, i%3, 10+i%3, 100+i))
	}
	path := datasetFile(t, lines...)
	stage := runInMemory(t, caching, "--speed 2 --dataset "+path)
	alarms(t, stage, "[]")
	near(t, stage, 0, map[string]float64{"requests.ok": 30, "output_tokens.total": 585, "wait_ms.max": 0, "input_tokens.min": 1200, "input_tokens.max": 1200})
	near(t, stage, 1e-3, map[string]float64{"window_s": 42.05 + 0.04 + 0.33, "load.achieved.rate": stage.Get("load.asked.rate").Num})
	near(t, stage, 0.02, map[string]float64{"cached_share": 0.768, "planned_cached_share": 0.768})

	near(t, runInMemory(t, caching, "--trace-window 10s..40s --dataset "+path), 0, map[string]float64{"requests.ok": 10})
	near(t, runInMemory(t, caching, "--warmup 10s --dataset "+path), 0, map[string]float64{"requests.ok": 20, "output_tokens.min": 15})
	near(t, runInMemory(t, caching, "--rate 100 --arrival constant -n 5 --strict=false --dataset "+path), 0, map[string]float64{"load.achieved.rate": 100})
}

func TestAShortDatasetIsReusedOnlyOnRequestAndSaysSo(t *testing.T) {
	var lines []string
	for i := range 3 {
		lines = append(lines, fmt.Sprintf(`{"prompt":"%d %s","output_tokens":%d}`, i, strings.Repeat("word ", 100), 10*(i+1)))
	}
	path := datasetFile(t, lines...)
	once := runInMemory(t, caching, "--dataset "+path)
	alarms(t, once, "[]")
	near(t, once, 0, map[string]float64{"requests.ok": 3, "output_tokens.total": 60})

	again := runInMemory(t, caching, "-n 10 --output-tokens 5 --strict=false --dataset "+path)
	alarms(t, again, `["cache_hits"]`)
	near(t, again, 0, map[string]float64{"output_tokens.total": 50, "planned_cached_share": 0})
	if note := again.Get(`verdict.findings.#(code=="dataset_reused").message`).Str; !strings.Contains(note, "7 of 10") {
		t.Errorf("got %q", note)
	}
}

// rows writes a dataset whose lines have their numbers in place of #.
func rows(t *testing.T, n int, line string) string {
	t.Helper()
	lines := make([]string, n)
	for i := range lines {
		lines[i] = strings.ReplaceAll(line, "#", strconv.Itoa(i))
	}
	return datasetFile(t, lines...)
}

func TestAConversationThinksThroughTheEndOfTheWindow(t *testing.T) {
	stage := runInMemory(t, caching, "-c 4 -d 5s --turns 3 --think-time 10s --output-tokens 5 --ramp 0 --warmup 0 --no-hold --strict=false")
	near(t, stage, 0, map[string]float64{"requests.sent": 4, "requests.ok": 4, "window_s": 5})
	if stage.Get(`verdict.findings.#(code=="load_not_reached")`).Exists() {
		t.Errorf("thinking was taken for an empty stream: %s", stage.Get("verdict"))
	}
}

func TestThinkTimeOverridesADatasetsDelays(t *testing.T) {
	path := datasetFile(t, `{"turns": [{"text": "Why?"}, {"text": "And?", "delay": 9000}]}`)
	for flags, pause := range map[string]float64{
		"": 9, "--think-time 2s": 2, "--think-time 0": 0, "--think-time 2s --class think-time=0": 0,
	} {
		stage := runInMemory(t, caching, "--output-tokens 2 --dataset "+path+" "+flags)
		near(t, stage, 0.01, map[string]float64{"requests.ok": 2, "window_s": 0.1 + pause})
	}
}

func TestCancelledConversationsLeaveTheirTurnsToOthers(t *testing.T) {
	near(t, benchInMemory(t, caching, "-c 8 -n 80 --turns 4 --cancel-share 0.3"), 0, map[string]float64{"requests.sent": 80})
}

func TestThePlanMatchesTheCache(t *testing.T) {
	words := strings.Repeat("see ", 200)
	for name, test := range map[string]struct {
		line, args string
		share      float64
	}{
		"one question of many images": {`{"prompt":"Describe this image in detail.","image":"http://127.0.0.1:1/#.png"}`, "", 0.04},
		"many questions of one image": {`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"http://127.0.0.1:1/a.png"}},` +
			`{"type":"text","text":"# ` + words + `"}]}]}`, "", 0.54},
		"prefixes from the warm-up": {`{"prompt":"# ` + words + `"}`, "-n 5 --warmup 15 --prefix-tokens 1000 --prefixes 3", 0.84},
		"two classes of one file":   {`{"prompt":"# ` + words + `"}`, "-n 20 --class name=a --class name=b", 0.02},
	} {
		t.Run(name, func(t *testing.T) {
			stage := runInMemory(t, caching, "--output-tokens 5 --dataset "+rows(t, 20, test.line)+" "+test.args)
			alarms(t, stage, "[]")
			near(t, stage, 0.06, map[string]float64{"cached_share": test.share, "planned_cached_share": test.share})
		})
	}
}

func TestOnlyRepeatedTextCountsAsReused(t *testing.T) {
	for _, test := range []struct{ line, args, want string }{
		{`{"prompt":"# words"}`, "--warmup 4 -n 6", ""},
		{`{"prompt":"# words"}`, "--warmup 4", "4 of 10"},
		{`{"prompt":"# words"}`, "--warmup 10 -n 10 --class name=a --class name=b", "10 of 10"},
		{`{"prompt":"# words"}`, "--warmup 2 --protocol openai-embeddings --batch-size 2", "2 of 5"},
		{`{"input_length":50,"output_length":5}`, "-n 30", ""},
	} {
		stage := runInMemory(t, caching, "--dataset "+rows(t, 10, test.line)+" "+test.args)
		note := stage.Get(`verdict.findings.#(code=="dataset_reused").message`).Str
		if !strings.Contains(note, test.want) || test.want == "" && note != "" {
			t.Errorf("%s: got %q, want %q", test.args, note, test.want)
		}
	}
}

func TestTheRateAskedIsThatOfThePartReplayed(t *testing.T) {
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf(`{"timestamp":%d,"input_length":50,"output_length":2}`, 500*min(i, 10)+10*max(i-10, 0)))
	}
	path := datasetFile(t, lines...)
	for args, rate := range map[string]float64{"-n 5": 2, "-d 3s": 2, "--warmup 5s": 100} {
		near(t, runInMemory(t, caching, args+" --dataset "+path), 1e-6, map[string]float64{"load.asked.rate": rate, "load.achieved.rate": rate})
	}
}
