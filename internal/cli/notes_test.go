package cli_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAListThatLooksLikeThousandsIsPointedOut(t *testing.T) {
	url := new(mock).start(t).url
	for flags, want := range map[string]string{
		"--rate 1,200":             "--rate 1,200 is read as a list, of 1 and 200. If you meant 1200, drop the comma.",
		"--input-tokens 32,128":    "",
		"--input-tokens 200,300":   "",
		"--input-tokens 20,60,300": "",
		"--rate 50,100":            "",
	} {
		r := bench(t, url, strings.Fields(flags+" --dry-run")...)
		if strings.Contains(r.stderr, "read as a list") != (want != "") || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: want %q in:\n%s", flags, want, r.stderr)
		}
	}
}

func TestATokenCapAloneSaysThatItDidNotEndTheRun(t *testing.T) {
	const note = "--max-total-tokens is only a cap"
	url := startSim(t)
	capped := func(flags string) result {
		return benchAlone(t, strings.Fields(url+" --input-tokens 64 --output-tokens 4 --max-total-tokens "+flags)...)
	}
	capped("50000").exits(0, note, "add a long -d").has("ended", `"count"`)
	lacks(t, capped("50000 -n 2").exits(0).stderr, note)
	lacks(t, capped("1000").exits(0).has("ended", `"budget"`).stderr, note)
}

func TestABudgetThatEndsInAWarmUpIsNamed(t *testing.T) {
	r := tokenmeter(t, "capacity", startSim(t), "--slo", "ttft<1m", "-c", "1", "--warmup", "1h", "--max-total-tokens", "1500", "--out", t.TempDir())
	if r.code == 0 {
		t.Error("a search that measured nothing exited 0")
	}
	contains(t, r.stderr, "--max-total-tokens")
	lacks(t, r.stderr, "no request succeeded", "misses")
}

func TestBenchSaysThatItDoesNotRepeatASearch(t *testing.T) {
	dir := t.TempDir()
	searched := tokenmeter(t, "capacity", startSim(t), "--slo", "ttft<1m", "-c", "1", "-d", "200ms", "--max-total-tokens", "1500", "--out", dir)
	contains(t, searched.stderr, "Searching by concurrency, in up to 24 probes")
	path := filepath.Join(dir, "config.yaml")
	benchAlone(t, "--config", path, "--dry-run").exits(0, "of a capacity search", "ignores max-probes, precision", "tokenmeter capacity --config ")
	lacks(t, tokenmeter(t, "capacity", "--config", path, "--dry-run").exits(0).stderr, "ignores")
}
