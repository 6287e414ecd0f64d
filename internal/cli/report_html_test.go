package cli_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestEveryRunGetsTheReportThatItsFolderGives(t *testing.T) {
	t.Parallel()
	r := bench(t, new(mock).start(t).url, "-n", "3").exits(0, "Report: ")
	stored, err := os.ReadFile(filepath.Join(r.dir, "report.html"))
	if err != nil {
		t.Fatal(err)
	}
	if r.report("html").stdout != string(stored) {
		t.Error("report --format html differs from the stored report")
	}
}

func TestAReportThatCannotBeWrittenSpoilsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := os.WriteFile(path, []byte("mine"), 0o644); err != nil {
		t.Fatal(err)
	}
	tokenmeter(t, "bench", new(mock).start(t).url, lenient, "-n", "3", "--out", dir).exits(0, "No report was written", "Saved in")
	if kept, err := os.ReadFile(path); err != nil || string(kept) != "mine" {
		t.Errorf("the user's file holds %.20q, error %v", kept, err)
	}
}
