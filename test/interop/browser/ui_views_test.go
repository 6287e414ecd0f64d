//go:build interop

package browser

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

const hostileName = `<img src=x onerror=alert(1)>`

func TestUIRuns(t *testing.T) {
	runs := t.TempDir()
	damaged := filepath.Join(runs, "damaged")
	if err := errors.Join(os.Mkdir(damaged, 0o700), os.WriteFile(filepath.Join(damaged, "run.json"), []byte("{"), 0o600)); err != nil {
		t.Fatal(err)
	}
	url := startUI(t, harness.StartSim(t, "--model", hostileName), "--runs", runs)
	var seen struct{ Counted, AtRate, Problem, Command, Stopped, Finished, Report, List, Comparison string }
	drive(t, "runs.cjs", url, nil, &seen)

	if strings.Contains(seen.AtRate, "--concurrency") || strings.Contains(seen.Counted, "--duration") {
		t.Errorf("a limit that nobody typed is in one of:\n%s\n%s", seen.AtRate, seen.Counted)
	}
	harness.WantText(t, seen.Problem, "want a time with a unit")
	harness.WantText(t, seen.Command, "tokenmeter bench http://127.0.0.1:", "--concurrency 4 --duration 1h")
	harness.WantText(t, seen.Stopped, "Not trustworthy", "incomplete", "Simulated")
	harness.WantText(t, seen.Finished, "At 4 requests at a time, the server delivered")
	harness.WantText(t, seen.Report, hostileName, "Simulated.", "Client and engine over time")
	harness.WantText(t, seen.List, hostileName, "Stopped early", "Damaged", "has no format version")
	harness.WantText(t, seen.Comparison, "A is not trustworthy", "ttft.p50", "95% interval")
}

func TestUIEngines(t *testing.T) {
	engine, err := testbed.StartSim(t.Context(), harness.Binary(), "--model", hostileName)
	url := startUI(t, harness.Serve(t, engine, err), harness.StartSim(t, "--engine", "llama.cpp", "--no-metrics"))
	var seen struct{ Live, Off, Reloaded, Dead string }
	drive(t, "engines.cjs", url, map[string]int{"enginePID": engine.PID()}, &seen)

	harness.WantText(t, seen.Live, hostileName, "Simulated", "Running", "KV cache", "no observation")
	harness.WantText(t, seen.Off, "No metrics", "--metrics")
	harness.WantText(t, seen.Reloaded, "running: 0")
	harness.WantText(t, seen.Dead, "Down")
}

func TestUIUsage(t *testing.T) {
	proxy := harness.StartProxy(t, harness.StartSim(t, "--model", hostileName), "--caller-header", "X-Caller")
	input := map[string]string{"proxy": proxy.URL, "model": hostileName, "caller": "<b>ann</b>"}
	var seen struct{ Cards, Models, Callers, Chart string }
	drive(t, "usage.cjs", startUI(t, "--db", proxy.Ledger), input, &seen)

	harness.WantText(t, seen.Cards, "Output tokens 15")
	harness.WantText(t, seen.Models, hostileName+" 3 ")
	harness.WantText(t, seen.Callers, "<b>ann</b> 3 ")
	harness.WantText(t, seen.Chart, "<b>ann</b>: ")
}

func TestUIWhenEmptyLoadingOrCutOff(t *testing.T) {
	var seen string
	drive(t, "states.cjs", startUI(t), nil, &seen)
	harness.WantText(t, seen, "tokenmeter proxy http://127.0.0.1:8080 --db tokenmeter.db")
}
