//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/sim"
	"tokenmeter/test/testbed"
)

const enduranceTime = 20 * time.Minute

// measureEndurance runs bench through the proxy against a failing sim, with top and ui attached.
func measureEndurance(ctx context.Context, l *lab) error {
	flags := []string{"--engine", "vllm", "--ttft", "50ms", "--itl", "10ms"}
	for _, fault := range []string{"http-500", "http-429", "error-event", "cut", "malformed", "hang", "stall", "close"} {
		flags = append(flags, "--fault", fault+"=0.01")
	}
	dir := l.newPath()
	var rows []testbed.LedgerRow
	log, err := l.withSim(ctx, flags, func(url string) (err error) {
		rows, err = l.endure(ctx, url, dir)
		return err
	})
	if err != nil {
		return err
	}
	return checkAgreement(l, log, dir, rows)
}

func (l *lab) endure(ctx context.Context, url, dir string) ([]testbed.LedgerRow, error) {
	proxy, err := testbed.StartProxy(ctx, []string{l.tokenmeter}, url, l.newPath())
	if err != nil {
		return nil, err
	}
	defer proxy.Stop()
	cold, err := fetchMetrics(ctx, proxy.MetricsURL)
	if err != nil {
		return nil, err
	}
	ui, err := testbed.Start(ctx, exec.Command(l.tokenmeter, "ui", url, "--listen", "127.0.0.1:0", "--db", proxy.Ledger, "--runs", l.newPath()), serverURL)
	if err != nil {
		return nil, err
	}
	defer ui.Stop()
	top, err := l.startTop(ctx, url)
	if err != nil {
		return nil, err
	}
	defer top.Stop()
	load := plainLoad("--rate", "100", "-d", enduranceTime.String(), "--output-tokens", "32", "--timeout", "5s")
	bench, err := testbed.Start(ctx, exec.Command(l.tokenmeter, append([]string{"bench", proxy.URL, "--out", dir}, load...)...), regexp.MustCompile(`(measuring)`))
	if err != nil {
		return nil, err
	}
	defer bench.Stop()

	if err := l.watchProcesses(ctx, ui.URL, map[string]*testbed.Server{"bench": bench, "proxy": proxy.Server, "top": top, "ui": ui}); err != nil {
		return nil, err
	}
	if err := bench.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, bench.Output())
	}
	// A second's worth of leaks would pass these limits within a minute.
	for name, server := range map[string]*testbed.Server{"top": top, "ui": ui} {
		l.check("goroutines of "+name+" at the end", float64(goroutinesAtDeath(ctx, server)), 50, "")
	}
	// Connections to the server idle out more slowly than this waits, and have two goroutines each.
	final, err := fetchMetrics(ctx, proxy.MetricsURL)
	if err != nil {
		return nil, err
	}
	idle := max(final[fileGauge]-cold[fileGauge], 0)
	l.check("goroutines that the proxy gained, beside those of its idle connections", final[goroutineGauge]-cold[goroutineGauge]-2*idle, 0, "")
	return proxy.Finish(ctx)
}

// startTop gives the dashboard a terminal that no one reads. Its errors go to the Server's output.
func (l *lab) startTop(ctx context.Context, url string) (*testbed.Server, error) {
	user, program, err := openTerminal(120, 40)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	go func() {
		defer user.Close()
		_, _ = io.Copy(io.Discard, user) // it ends with the program
	}()
	cmd := exec.Command("sh", "-c", `echo started; exec "$0" top "$1" >&0`, l.tokenmeter, url)
	cmd.Stdin, cmd.Env = program, []string{"TERM=xterm-256color", "HOME=" + os.TempDir()}
	return testbed.Start(ctx, cmd, regexp.MustCompile(`(started)`))
}

// goroutinesAtDeath counts those in the dump that a Go program gives on SIGQUIT.
func goroutinesAtDeath(ctx context.Context, server *testbed.Server) int {
	_ = errors.Join(server.Signal(syscall.SIGQUIT), server.Wait(ctx)) // a missing dump shows below
	if count := len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAllString(server.Output(), -1)); count > 0 {
		return count
	}
	return math.MaxInt
}

// watchProcesses samples each process while it asks the UI what an open page would, and sets the
// last quarter of the time against the second.
func (l *lab) watchProcesses(ctx context.Context, uiURL string, processes map[string]*testbed.Server) error {
	const period = 2 * time.Second
	memory, files := map[string][]float64{}, map[string][]float64{}
	for began := time.Now(); time.Since(began) < enduranceTime-2*period; time.Sleep(period) {
		for _, route := range []string{"/api/engines", "/api/usage"} {
			if _, err := fetch(ctx, uiURL+route); err != nil {
				return err
			}
		}
		for name, process := range processes {
			size, sizeErr := memoryOf(process.PID(), "RssAnon")
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", process.PID()))
			if err = errors.Join(sizeErr, err); err != nil {
				return fmt.Errorf("%s has ended: %w\n%s", name, err, process.Output())
			}
			memory[name], files[name] = append(memory[name], megabytes(size)), append(files[name], float64(len(open)))
		}
	}
	quarter := medianOfQuarter
	for _, name := range slices.Sorted(maps.Keys(processes)) {
		l.note("%s: %.1f MB and %.0f descriptors, then %.1f MB and %.0f",
			name, quarter(memory[name], 1), quarter(files[name], 1), quarter(memory[name], 3), quarter(files[name], 3))
		// Between the two lie 60,000 requests, of which bench may keep 100 bytes each.
		l.check("growth of the memory of "+name, quarter(memory[name], 3)-quarter(memory[name], 1), 6, " MB")
		// The pools follow the peaks of a random load.
		l.check("growth of its descriptors", quarter(files[name], 3)-quarter(files[name], 1), 20, "")
	}
	return nil
}

// checkAgreement compares the number of all requests, and the tokens of those that succeeded.
func checkAgreement(l *lab, log, dir string, rows []testbed.LedgerRow) error {
	add := func(sum *totals, ok bool, input, output int) {
		if sum.Requests++; ok {
			sum.Input, sum.Output = sum.Input+input, sum.Output+output
		}
	}
	var served, stored totals
	if err := readLog(log, func(t sim.Timing) { add(&served, t.Outcome == sim.OutcomeOK, t.InputTokens, t.OutputTokens) }); err != nil {
		return err
	}
	for _, row := range rows {
		add(&stored, row.Outcome == string(meter.OK), row.Input.N, row.Output.N)
	}
	folder, err := runfolder.Open(dir)
	if err != nil {
		return err
	}
	preflight := folder.Manifest.Preflight
	sent, outcomes := totals{preflight.Requests, preflight.InputTokens, preflight.OutputTokens}, map[meter.Outcome]int{}
	for r, err := range folder.Records() {
		if err != nil {
			return err
		}
		add(&sent, r.Outcome == meter.OK, r.Input.N, r.Output.N)
		outcomes[r.Outcome]++
	}
	l.note("sim %+v, the run %+v, the ledger %+v; outcomes %v", served, sent, stored, outcomes)
	differences := 0.0
	for _, other := range []totals{sent, stored} {
		if other != served {
			differences++
		}
	}
	l.check("of the run and the ledger, those that disagree with sim", differences, 0, "")
	return nil
}
