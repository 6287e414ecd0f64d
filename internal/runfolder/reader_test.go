package runfolder

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

func replaceLine(number int, with string) func(string) string {
	return func(text string) string {
		lines := strings.SplitAfter(text, "\n")
		lines[number-1] = with
		return strings.Join(lines, "")
	}
}

func cut(bytes int) func(string) string {
	return func(text string) string { return text[:len(text)-bytes] }
}

func become(text string) func(string) string { return func(string) string { return text } }

func beginnings(stages int) string {
	var lines []byte
	for i := range stages {
		lines = fmt.Appendf(lines, `{"begin":{"index":%d}}`+"\n", i)
	}
	return string(lines)
}

func TestRunThatWasCutShort(t *testing.T) {
	for _, test := range []struct {
		name, file string
		edit       func(string) string
		sent       int
		ended      meter.Reason
		incomplete bool
	}{
		{"only the last newline", recordsFile, cut(1), 5, meter.EndedByDuration, false},
		{"blank lines and CRLF", recordsFile, strings.NewReplacer("\n", "\r\n\n").Replace, 5, meter.EndedByDuration, false},
		{"a cut record", recordsFile, cut(20), 4, meter.EndedByDuration, true},
		{"a cut end mark", stagesFile, cut(20), 5, meter.Killed, true},
		{"no end mark", stagesFile, replaceLine(4, ""), 5, meter.Killed, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir, live := writeRun(t)
			put(t, dir, test.file, test.edit(contents(dir, test.file)))
			stages := must(readResult(dir)).Stages
			if diff := cmp.Diff(live.Stages[0], stages[0]); diff != "" {
				t.Errorf("the first stage (-live +read):\n%s", diff)
			}
			last := stages[1]
			incomplete := slices.ContainsFunc(last.Verdict.Findings, func(f meter.Finding) bool {
				// One sample record is cut off, which is incomplete for a reason of its own.
				return f.Code == "incomplete" && f.Severity == meter.Invalid && !strings.Contains(f.Message, "in mid-answer")
			})
			if last.Requests.Sent != test.sent || last.Ended != test.ended || incomplete != test.incomplete {
				t.Errorf("%d sent, ended by %s, verdict %+v", last.Requests.Sent, last.Ended, last.Verdict)
			}
		})
	}
}

func TestAFolderOfFormat1StillOpens(t *testing.T) {
	dir, live := writeRun(t)
	manifest := contents(dir, manifestFile)
	if !strings.Contains(manifest, `"format": 2`) || live.Format != 1 {
		t.Fatalf("want a folder of format 2 with a result of format 1, got %d and %s", live.Format, manifest)
	}
	put(t, dir, manifestFile, strings.Replace(manifest, `"format": 2`, `"format": 1`, 1))
	if diff := cmp.Diff(live, must(readResult(dir))); diff != "" {
		t.Errorf("(-live +read):\n%s", diff)
	}
}

func TestARunKilledInALaterWarmUpKeepsItsStages(t *testing.T) {
	dir, live := writeRun(t)
	put(t, dir, stagesFile, strings.Join(strings.SplitAfter(contents(dir, stagesFile), "\n")[:2], ""))
	if diff := cmp.Diff(live.Stages[:1], must(readResult(dir)).Stages); diff != "" {
		t.Errorf("(-live +read):\n%s", diff)
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, test := range []struct {
		name, file string
		edit       func(string) string
		want       string
	}{
		{"a cut line in the middle", recordsFile, replaceLine(3, "{\"stage\":0,\"ind\n"), "records.jsonl, line 3, is damaged"},
		{"a bad last line that is whole", recordsFile, replaceLine(12, "oops\n"), "records.jsonl, line 12, is damaged"},
		{"an unknown outcome", recordsFile, replaceLine(2, `{"outcome":"fine"}`+"\n"), "line 2, is damaged: unknown outcome"},
		{"a negative stage", recordsFile, replaceLine(2, `{"outcome":"ok","stage":-1}`+"\n"), "records.jsonl, line 2,"},
		{"an end with no beginning", stagesFile, replaceLine(1, ""), "stages.jsonl, line 1, is damaged: a stage is out of order"},
		{"a revision with no beginning", stagesFile, replaceLine(1, `{"revise":{"index":-1}}`+"\n"), "line 1, is damaged: a stage is out of order"},
		{"a revision of an earlier stage", stagesFile, replaceLine(4, `{"revise":{"index":0}}`+"\n"), "line 4, is damaged: a stage is out of order"},
		{"a negative held part", stagesFile, replaceLine(2, `{"revise":{"held":{"from_us":-1}}}`+"\n"), "line 2, is damaged: the window's times"},
		{"an end with no reason", stagesFile, replaceLine(2, `{"end":{}}`+"\n"), "stages.jsonl, line 2,"},
		{"a negative window", stagesFile, replaceLine(1, `{"begin":{"opens_us":-1}}`+"\n"), "stages.jsonl, line 1,"},
		{"too many gaps", recordsFile, replaceLine(2, `{"outcome":"ok","gaps_us":[`+strings.Repeat("0,", maxValues)+"0]}\n"), "line 2, is damaged: it holds more than the limit of 2000000 values"},
		{"a manifest of too many values", manifestFile, become(`{"format":1,"a":[` + strings.Repeat("0,", maxValues) + "0]}"), "over the limit of 64 MiB or 2000000 values"},
		{"too many classes", stagesFile, replaceLine(1, `{"begin":{"classes":[`+strings.Repeat(`"",`, workload.MaxClasses)+`""]}}`+"\n"), "line 1, is damaged: it is past the limit of 10000 stages, or of 64 classes"},
		{"too many stages", stagesFile, become(beginnings(10_001)), "line 10001, is damaged: it is past the limit of 10000 stages"},
		{"no stage", stagesFile, become(""), "stopped before it measured anything"},
		{"a newer format", manifestFile, become(`{"format":3,"started":{}}`), "has format 3, and this tokenmeter reads up to 2: upgrade"},
		{"someone else's manifest", manifestFile, become(`{"name":"x"}`), "run.json is damaged, or is not tokenmeter's"},
		{"a start that cannot be written", manifestFile, become(`{"format":1,"started":"2026-01-01T00:00:00+24:00"}`), "run.json is damaged"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir, _ := writeRun(t)
			put(t, dir, test.file, test.edit(contents(dir, test.file)))
			if _, err := readResult(dir); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestWrongFolder(t *testing.T) {
	dir, _ := writeRun(t)
	if err := os.Remove(filepath.Join(dir, recordsFile)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir:                        "not whole",
		filepath.Dir(dir):          "name one, such as " + dir,
		filepath.Join(dir, "typo"): "give the folder that bench printed",
		t.TempDir():                "is not a run folder",
	} {
		if _, err := readResult(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	seed, _ := writeRun(f)
	f.Add(contents(seed, manifestFile), contents(seed, stagesFile), contents(seed, recordsFile))
	f.Add(`{"format":1}`, `{"begin":{"rate":1e308,"template_tokens":-1e308}}`, `{"outcome":"ok","first_output_us":9,"first_answer_us":1,"gaps_us":[0]}`)
	f.Add(`{"format":1}`, `{"begin":{}}`+"\n"+`{"end":{"reason":"duration","unsent":-1}}`, `{"outcome":"ok","gaps_us":[35184372088832],"first_event_tokens":-5}`)
	f.Add(`{"format":2}`, `{"begin":{}}`+"\n"+`{"revise":{"opens_us":5,"reopened":true,"counted":true,"held":{"from_us":9,"until_us":7}}}`, `{"outcome":"ok","start_us":6,"end_us":9}`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, manifest, stages, records string) {
		put(t, dir, manifestFile, manifest)
		put(t, dir, stagesFile, stages)
		put(t, dir, recordsFile, records)
		if result, err := readResult(dir); err == nil {
			if _, err := json.Marshal(result); err != nil {
				t.Error(err)
			}
		}
	})
}
