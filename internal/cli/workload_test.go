package cli_test

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestExtraFields(t *testing.T) {
	m := new(mock).start(t)
	bench(t, m.url, "--extra", "temperature=0.5", "--extra", "kwargs.think=false", "--extra", "kwargs.style=a=b",
		"--extra", `stop=["x","y"]`, "--extra", "stream=true", "--extra", "max_tokens=20").healthy()
	hasJSON(t, m.last(t).body, "temperature", "0.5", "kwargs", `{"think":false,"style":"a=b"}`, "stop", `["x","y"]`)
}

func TestAnExtraLimitStandsInForOutputTokens(t *testing.T) {
	m := new(mock).start(t)
	tokenmeter(t, "bench", m.url, "--out", t.TempDir(), "--json", lenient, "-n", "2", "--extra", "max_tokens=null", "--extra", "max_completion_tokens=40").
		healthy().has("asked.output_tokens", "40", "output_tokens.total", "80")
}

func TestExtraFieldsThatContradictTheRun(t *testing.T) {
	for flags, want := range map[string]string{
		"--extra stream=false":                                "--no-stream",
		"--extra stream=true --no-stream":                     "--no-stream",
		"--extra n=2":                                         "raise -c",
		"--extra max_tokens=21":                               "contradicts --output-tokens 20",
		"--extra max_completion_tokens=many":                  "not a whole number",
		"--extra max_tokens=null":                             "no limit",
		"--extra model=other":                                 "use -m",
		"--extra messages=[]":                                 "--corpus",
		"--extra ignore_eos=true --no-force-length":           "drop one",
		"--protocol tgi --extra inputs=hello":                 "--corpus",
		`--protocol tgi --extra parameters={"top_k":5}`:       "no limit",
		"--protocol tgi --extra parameters.max_new_tokens=21": "contradicts --output-tokens 20",
	} {
		t.Run(flags, func(t *testing.T) {
			m := new(mock).start(t)
			bench(t, m.url, strings.Fields(flags)...).exits(2, "--extra", want).leavesNoFolder()
			m.sawNoPost(t)
		})
	}
}

func TestLengthIsForcedWithNoTrialWhereThatIsSettled(t *testing.T) {
	for _, tc := range []struct{ name, owner, flags, field, forced string }{
		{"known", "vllm", "", "true", "true"},
		{"switched off", "vllm", "--no-force-length", "", "false"},
		{"overridden", "vllm", "--extra ignore_eos=false", "false", "false"},
		{"known not to", "me", "", "", "false"},
		{"unknown, and switched off", "acme", "--no-force-length", "", "false"},
		{"by hand", "acme", "--extra ignore_eos=true", "true", "true"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := (&mock{owner: tc.owner}).start(t)
			bench(t, m.url, strings.Fields(tc.flags)...).healthy().has("asked.forced_length", tc.forced)
			for _, c := range m.posts() {
				hasJSON(t, c.body, "ignore_eos", tc.field)
			}
		})
	}
}

func TestARunningUsageIsAskedOnlyOfEnginesThatTakeIt(t *testing.T) {
	const field = "stream_options.continuous_usage_stats"
	for _, tc := range []struct{ owner, flags, want string }{
		{"vllm", "", "true"}, {"sglang", "", "true"}, {"acme", "", ""}, {"vllm", "--extra " + field + "=false", "false"},
	} {
		m := (&mock{owner: tc.owner}).start(t)
		bench(t, m.url, strings.Fields(tc.flags)...).healthy()
		for _, c := range m.posts() {
			hasJSON(t, c.body, field, tc.want)
		}
	}
}

func TestAServerThatStopsEarly(t *testing.T) {
	for owner, severity := range map[string]string{"vllm": "invalid", "acme": "note"} {
		m := (&mock{owner: owner, measured: func(c *call) {
			c.output = 20
			c.ok()
		}}).start(t)
		bench(t, m.url, "--output-tokens", "256").exits(0).has("output_tokens.mean", "20").finds("output_short", severity, "asked 256", "got 20")
	}
}

func TestAServerThatRefusesIgnoreEOS(t *testing.T) {
	m := (&mock{owner: "vllm", answer: func(c *call) {
		if c.get("ignore_eos").Exists() {
			c.refuse(http.StatusBadRequest, "unknown field ignore_eos")
			return
		}
		c.ok()
	}}).start(t)
	bench(t, m.url).exits(1, "unknown field ignore_eos", "--no-force-length")
	bench(t, m.url, "--no-force-length").healthy()
}

func TestPromptsAreCalibrated(t *testing.T) {
	m := (&mock{template: 12}).start(t)
	r := bench(t, m.url, "--input-tokens", "100", "-n", "20").healthy().has("asked.input_tokens", "100", "input_tokens.source", `"server"`)
	if mean := r.stage("input_tokens.mean").Num; math.Abs(mean-100) > 3 {
		t.Errorf("the server counted a mean of %v tokens, want 100", mean)
	}

	bench(t, m.url, "--input-tokens", "1").exits(0).finds("input_mismatch", "invalid", "asked 1")
	if m.last(t).prompt() == "" {
		t.Error("an empty prompt was sent")
	}
}

func TestCorpus(t *testing.T) {
	m := new(mock).start(t)
	bench(t, m.url, "--corpus", writeFile(t, strings.Repeat("The quokka greets the axolotl at dawn. ", 400))).healthy()
	contains(t, m.last(t).prompt(), "quokka greets the axolotl")
}

func TestRunsShareLengthsButNotOpenings(t *testing.T) {
	openings := map[string]bool{}
	lengths := func(seed string) (asked []int) {
		m := new(mock).start(t)
		r := bench(t, m.url, "-n", "10", "--warmup", "2", "--seed", seed, "--input-tokens", "40-200", "--output-tokens", "60+-10").healthy()
		for _, c := range slices.DeleteFunc(m.posts(), (*call).isTrial) {
			words := strings.Fields(c.prompt())
			opening := strings.Join(words[:min(len(words), 16)], " ")
			if openings[opening] {
				t.Errorf("two prompts open with %q", opening)
			}
			openings[opening] = true
		}
		for _, row := range r.rows() {
			asked = append(asked, int(row.Get("asked_input_tokens").Int()), int(row.Get("asked_output_tokens").Int()))
		}
		return asked
	}
	first, again, other := lengths("7"), lengths("7"), lengths("8")
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 7 gave %v and then %v; seed 8 gave %v", first, again, other)
	}
}

func TestARepeatedSaltHitsTheCache(t *testing.T) {
	url := startSim(t)
	flags := []string{"--salt", "pepper", "--input-tokens", "256"}
	bench(t, url, flags...).healthy()
	bench(t, url, flags...).exits(0).finds("cache_hits", "invalid", "--salt")
	bench(t, url, "--input-tokens", "256").healthy()
}

func TestADatasetNeverRepeatsAnEarlierRunWhereHitsCannotBeSeen(t *testing.T) {
	rows := writeFile(t, `{"prompt":"One row"}`+"\n"+`{"messages":[{"role":"system","content":"Be brief"},{"role":"user","content":"Another"}]}`)
	openings := func(flags ...string) (all []string) {
		m := (&mock{}).start(t)
		benchAlone(t, append([]string{m.url, "--dataset", rows, "--dataset-format", "jsonl", "-n", "2", "--warmup", "0"}, flags...)...).exits(0)
		for _, c := range m.posts() {
			for _, row := range []string{"One row", "Be brief"} {
				if opening, found := strings.CutSuffix(c.get("messages.0.content").Str, row); found {
					all = append(all, opening)
				}
			}
		}
		if len(all) != 2 || all[0] != all[1] {
			t.Fatalf("the two rows open with %q", all)
		}
		return all
	}
	if first, second := openings()[0], openings()[0]; first == second || len(strings.Fields(first)) != 3 {
		t.Errorf("two runs open with %q and %q", first, second)
	}
	if given := openings("--salt", "7")[0]; given != "" {
		t.Errorf("with --salt, a row opens with %q", given)
	}
}
