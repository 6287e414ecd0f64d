package report

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is meant, run with -update (-want +got):\n%s", path, diff)
	}
}

func render[T any](t *testing.T, write func(io.Writer, T) error, input T) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out, input); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func plainText(w io.Writer, result runfolder.Result) error { return Text(w, result, view.Style{}) }
func colorText(w io.Writer, result runfolder.Result) error {
	return Text(w, result, view.Style{Color: true})
}

func TestSummaries(t *testing.T) {
	for name, result := range map[string]runfolder.Result{
		"healthy":           resultOf(healthy(200)),
		"engine":            resultOf(scraped()),
		"objectives":        resultOf(withObjectives(t)),
		"no-stream":         resultOf(unstreamed()),
		"failures":          resultOf(failing()),
		"nothing-succeeded": resultOf(allFailed()),
		"estimates":         resultOf(uncounted()),
		"interrupted":       resultOf(interrupted()),
		"stages":            resultOf(reasoning(), healthy(0)),
		"no-stages":         {},
	} {
		t.Run(name, func(t *testing.T) {
			text := render(t, plainText, result)
			golden(t, name+".txt", text)
			golden(t, name+".md", render(t, Markdown, result))
			if diff := cmp.Diff(text, ansi.Strip(render(t, colorText, result))); diff != "" {
				t.Errorf("colour changed the words (-plain +coloured):\n%s", diff)
			}
		})
	}
}

func TestOneEstimateMarksWhatRestsOnIt(t *testing.T) {
	for source, marks := range map[meter.Source]bool{meter.Estimate: true, meter.Tokenizer: false} {
		s := healthy(104)
		s.records[3].Output.Source = source
		text := render(t, plainText, resultOf(s))
		for name, want := range map[string]bool{"  TPOT": marks, "  Decode": marks, "Output ": marks, "  ITL": false, "  Prefill": false} {
			_, rest, found := strings.Cut(text, "\n"+name)
			line, _, _ := strings.Cut(rest, "\n")
			if !found || strings.Contains(line, view.EstimateMark) != want {
				t.Errorf("with one count from the %s, marked should be %v: %s%s", source, want, name, line)
			}
		}
	}
}

func TestWideFiguresLeaveRoomForFormulas(t *testing.T) {
	s := uncounted()
	for _, r := range s.records {
		r.FirstOutput = new(meter.Micros(1_000)) // so that prefill needs the widest cell
	}
	if text := render(t, plainText, resultOf(s)); strings.Contains(text, "…") {
		t.Errorf("wide figures clipped a note:\n%s", text)
	}
}
