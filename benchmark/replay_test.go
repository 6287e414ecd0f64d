package benchmark

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/fleet"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/sim"
	"tokenmeter/internal/version"
	"tokenmeter/internal/workload"
)

// traceOf puts a request of each caller in a ledger, and exports it. An answer is as many tokens
// long as its caller's name has bytes and two more, which tells whose it is.
func traceOf(t *testing.T, callers ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ledger.db")
	writer, err := ledger.Open(path, ledger.Options{})
	if err != nil {
		t.Fatal(err)
	}
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for i, caller := range callers {
		writer.Add(&meter.Entry{
			Time: start.Add(time.Duration(i) * 20 * ms), Protocol: "openai-chat", Model: "m", Caller: caller, Outcome: meter.OK, Status: 200,
			Input: meter.Count{N: 50, Source: meter.Server}, Output: meter.Count{N: len(caller) + 2, Source: meter.Server},
		})
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	reader, err := ledger.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var trace strings.Builder
	lines := json.NewEncoder(&trace)
	if _, err := reader.Trace(t.Context(), ledger.Filter{}, func(line ledger.TraceRequest) error { return lines.Encode(line) }); err != nil {
		t.Fatal(err)
	}
	return trace.String()
}

func quickEngine() sim.Config {
	cfg := sim.DefaultConfig()
	cfg.TTFT, cfg.ITL = 5*ms, ms
	return cfg
}

// A share is a class's successes, and the tokens of their answers.
type share struct{ requests, tokens int }

// replay sends a dataset, and checks its classes in the result, in the text and in the run folder.
func replay(t *testing.T, spec Spec, options Options, dataset string, want map[string]share) {
	t.Helper()
	spec.URL, spec.Dataset = cmp.Or(spec.URL, "127.0.0.1"), "-"
	options.Stdin, options.Runs = strings.NewReader(dataset), t.TempDir()
	result, err := Run(t.Context(), spec, options)
	if err != nil {
		t.Fatal(err)
	}
	folder, err := runfolder.Open(result.Dir)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := folder.Result()
	if err != nil {
		t.Fatal(err)
	}
	for source, stage := range map[string]Stage{"run": result.Stages[0], "folder": stored.Stages[0]} {
		got := map[string]share{}
		for _, group := range stage.Classes {
			got[group.Class] = share{group.Requests.OK, int(*group.OutputTokens.Total)}
		}
		if !maps.Equal(got, want) {
			t.Errorf("the %s has the classes %v, want %v", source, got, want)
		}
	}
	var text bytes.Buffer
	if err := result.WriteText(&text); err != nil || strings.Contains(text.String(), "By class") != (len(want) > 0) || strings.Contains(text.String(), "\x1b") {
		t.Errorf("%v; the summary is\n%q", err, &text)
	}
}

func TestAReplayOfALedgerReportsEachCaller(t *testing.T) {
	three := traceOf(t, "web", "batch", "web", "", "\x1b[2J", "web")
	var crowd []string
	largest := map[string]share{"(other)": {10, 10 * 8}}
	for i := range 10 {
		crowd = append(crowd, fmt.Sprintf("rare-%d", i))
	}
	for i := range workload.MaxClasses - 1 {
		name := fmt.Sprintf("c%02d", i)
		crowd, largest[name] = append(crowd, name, name), share{2, 2 * 5}
	}
	for name, c := range map[string]struct {
		flags, dataset string
		want           map[string]share
	}{
		"callers":        {"", three, map[string]share{"web": {3, 15}, "batch": {1, 7}, "(none)": {1, 2}, "\ufffd[2J": {1, 6}}},
		"a window":       {"--trace-window 10ms..50ms", three, map[string]share{"web": {1, 5}, "batch": {1, 7}}},
		"a named class":  {"--class name=all", three, map[string]share{"all": {6, 30}}},
		"too many":       {"", traceOf(t, crowd...), largest},
		"no callers":     {"", traceOf(t, "", ""), nil},
		"labelled texts": {"--output-tokens 3", "text,class\nFine.,good\nDull.,bad\n", nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				replay(t, typed(t, Spec{}, c.flags), Options{Dial: serveInMemory(t, quickEngine())}, c.dataset, c.want)
			})
		})
	}
}

func TestWorkersKeepATracesClasses(t *testing.T) {
	const token = "a token that is long enough for a worker"
	t.Setenv(fleet.TokenVariable, token)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	listen := func(serve func(context.Context, net.Listener) error) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		serving.Go(func() {
			if err := serve(t.Context(), listener); err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
		return listener.Addr().String()
	}
	engine, err := sim.New(quickEngine())
	if err != nil {
		t.Fatal(err)
	}
	spec := Spec{URL: listen(engine.Serve)}
	for range 2 {
		worker := &fleet.Worker{Token: token, Version: version.String(), Log: func(string) {}}
		spec.Workers = append(spec.Workers, listen(worker.Serve))
	}
	replay(t, spec, Options{}, traceOf(t, "web", "batch", "batch", "web", "web"), map[string]share{"web": {3, 15}, "batch": {2, 14}})
}
