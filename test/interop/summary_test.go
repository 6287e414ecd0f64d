//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// stage is declared here, and not imported, so that renaming a key that
// scripts depend on fails a test.
type stage struct {
	Model    string `json:"model"`
	Protocol string `json:"protocol"`
	Requests struct {
		Sent     int            `json:"sent"`
		OK       int            `json:"ok"`
		Failures map[string]int `json:"failures"`
	} `json:"requests"`
	TTFT         *distribution `json:"ttft_ms"`
	TPOT         *distribution `json:"tpot_ms"`
	ITL          *distribution `json:"itl_ms"`
	E2E          *distribution `json:"e2e_ms"`
	InputTokens  tokenCounts   `json:"input_tokens"`
	CachedTokens tokenCounts   `json:"cached_tokens"`
	OutputTokens tokenCounts   `json:"output_tokens"`
	PrefillSpeed speed         `json:"prefill_tokens_per_s"`
	DecodeSpeed  speed         `json:"decode_tokens_per_s"`
	Verdict      struct {
		Findings []finding `json:"findings"`
	} `json:"verdict"`
}

type distribution struct {
	Count int     `json:"count"`
	Mean  float64 `json:"mean"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
}

type tokenCounts struct {
	distribution
	Total  int    `json:"total"`
	Source string `json:"source"`
}

// speed is the zero value for a metric that is null.
type speed struct {
	Count  int    `json:"count"`
	Source string `json:"source"`
}

type finding struct {
	Code     string `json:"code"`
	Severity string `json:"severity"`
	Message  string `json:"message"`
}

// preflight is the work that a run asked of the server without measuring it.
type preflight struct {
	Requests     int `json:"requests"`
	InputTokens  int `json:"input_tokens"`
	CachedTokens int `json:"cached_tokens"`
	OutputTokens int `json:"output_tokens"`
}

// bench runs a benchmark that must succeed, and returns its stage and folder.
func bench(t *testing.T, url string, flags ...string) (stage, string) {
	t.Helper()
	run := tokenmeter(t, append([]string{"bench", url, "--json"}, flags...)...).wantExit(t, 0)
	return onlyStage(t, run.stdout), run.onlyRunFolder(t)
}

func onlyStage(t *testing.T, summary string) stage {
	t.Helper()
	stages := decode[struct {
		Stages []stage `json:"stages"`
	}](t, summary).Stages
	if len(stages) != 1 {
		t.Fatalf("want one stage in:\n%s", summary)
	}
	return stages[0]
}

func readPreflight(t *testing.T, runFolder string) preflight {
	t.Helper()
	return decode[struct {
		Preflight preflight `json:"preflight"`
	}](t, readFile(t, runFolder, "run.json")).Preflight
}

func (s stage) wantAllOK(t *testing.T, requests int) {
	t.Helper()
	if s.Requests.Sent != requests || s.Requests.OK != requests {
		t.Fatalf("want %d requests sent and ok, got %+v with findings %+v", requests, s.Requests, s.Verdict.Findings)
	}
}

// wantNoFalseAlarm lets pass the findings that a busy machine truthfully causes.
func (s stage) wantNoFalseAlarm(t *testing.T) {
	t.Helper()
	causedByBusyMachine := []string{"client_lag", "load_not_reached"}
	for _, found := range s.Verdict.Findings {
		if found.Severity == "invalid" && !slices.Contains(causedByBusyMachine, found.Code) {
			t.Errorf("a healthy run has the finding %s: %s", found.Code, found.Message)
		}
	}
}

func (s stage) wantFinding(t *testing.T, code, severity string, phrases ...string) {
	t.Helper()
	for _, found := range s.Verdict.Findings {
		if found.Code == code && found.Severity == severity {
			wantText(t, found.Message, phrases...)
			return
		}
	}
	t.Errorf("want the %s finding %s, got %+v", severity, code, s.Verdict.Findings)
}

// wantEach checks that every request had the same count, from the same source.
func (c tokenCounts) wantEach(t *testing.T, name string, requests, tokens int, source string) {
	t.Helper()
	want := tokenCounts{
		distribution: distribution{Count: requests, Mean: float64(tokens), Min: float64(tokens), Max: float64(tokens)},
		Total:        requests * tokens,
		Source:       source,
	}
	if c != want {
		t.Errorf("%s tokens: got %+v, want %+v", name, c, want)
	}
}

// samples is 0 for a metric that is null.
func (d *distribution) samples() int {
	if d == nil {
		return 0
	}
	return d.Count
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func readFile(t *testing.T, folder, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
