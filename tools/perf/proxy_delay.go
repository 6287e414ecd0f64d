//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/sim"
)

func proxiedStreams() scenario {
	return scenario{ttft: 200 * time.Millisecond, itl: 20 * time.Millisecond, outputTokens: 64, ramp: 1500 * time.Millisecond}
}

// A contest is one load, sent along several paths to the same sim. The first path is direct.
type contest struct {
	streams int
	// requests are measured in each round. A duration would leave an overloaded proxy with few.
	requests int
	// flags are more of bench's.
	flags []string
	paths []*path
}

func (c contest) benchFlags(s scenario) []string {
	return append([]string{
		"-c", strconv.Itoa(c.streams), "-n", strconv.Itoa(c.requests), "--output-tokens", strconv.Itoa(s.outputTokens), "--ramp", s.ramp.String(),
		"--protocol", "openai-chat", "-m", "sim", "--api-key", callerKey, "--no-metrics",
	}, c.flags...)
}

// A path holds what was measured through one front, or none, over all rounds.
type path struct {
	name, url string
	pid       int // zero if it is direct
	runs      []string
	cpu, wall time.Duration

	// These are sorted, and in milliseconds. For each request, first, last and meanGap have the
	// client's time less sim's own. sim logs no single gaps, so those are as the client saw them.
	first, last, meanGap, gaps []float64
	// roundMedians are those of first.
	roundMedians []float64
}

func (l *lab) holdContests(ctx context.Context, fronts []front, s scenario, rounds int, contests []contest) ([]contest, error) {
	log, err := l.withSimOn(ctx, clientCore, s.simFlags(), func(url string) error {
		paths := []path{{name: "direct", url: url}}
		for _, f := range fronts {
			server, err := f.start(ctx, url)
			if err != nil {
				return err
			}
			defer server.Stop()
			paths = append(paths, path{name: f.name, url: server.URL, pid: server.PID()})
		}
		for i := range contests {
			c := &contests[i]
			for _, p := range paths {
				c.paths = append(c.paths, &p)
			}
			for round := range rounds {
				// Each round starts with another path, so that a drift favours none.
				for turn := range c.paths {
					p := c.paths[(round+turn)%len(c.paths)]
					if err := p.load(ctx, l, c.benchFlags(s)); err != nil {
						return fmt.Errorf("%s at %d streams: %w", p.name, c.streams, err)
					}
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	truth, err := readTruth(log)
	if err != nil {
		return nil, err
	}
	for _, c := range contests {
		for _, p := range c.paths {
			if err := p.compare(truth); err != nil {
				return nil, fmt.Errorf("%s at %d streams: %w", p.name, c.streams, err)
			}
		}
	}
	return contests, nil
}

func (p *path) load(ctx context.Context, l *lab, flags []string) error {
	before, err := p.cpuSoFar()
	if err != nil {
		return err
	}
	began := time.Now()
	result, err := l.bench(ctx, p.url, flags)
	if err != nil {
		return err
	}
	after, err := p.cpuSoFar()
	if err != nil {
		return err
	}
	p.runs, p.cpu, p.wall = append(p.runs, result.dir), p.cpu+after-before, p.wall+time.Since(began)
	return result.failures()
}

func (p *path) cpuSoFar() (time.Duration, error) {
	if p.pid == 0 {
		return 0, nil
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	if err != nil {
		return 0, err
	}
	const tick, userField = 10 * time.Millisecond, 11 // counted from the end of the process's name
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[userField:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}

func (p *path) compare(truth map[string]sim.Timing) error {
	for _, dir := range p.runs {
		var firsts []float64
		var changed error
		err := eachMeasured(dir, truth, func(r *meter.Record, actual sim.Timing) {
			if r.Events() != actual.Events {
				changed = fmt.Errorf("request %s had %d events, but %d in sim's log", r.ResponseID, r.Events(), actual.Events)
			}
			for _, gap := range r.Gaps {
				p.gaps = append(p.gaps, gap.Milliseconds())
			}
			first := r.FirstOutput.Milliseconds() - *actual.TTFTMS
			last := (*r.FirstOutput + decoding(r)).Milliseconds() - *actual.LastOutputMS
			firsts, p.last, p.meanGap = append(firsts, first), append(p.last, last), append(p.meanGap, (last-first)/float64(len(r.Gaps)))
		})
		if err = errors.Join(err, changed); err != nil {
			return err
		}
		slices.Sort(firsts)
		p.first, p.roundMedians = append(p.first, firsts...), append(p.roundMedians, quantile(firsts, 0.5))
	}
	for _, values := range [][]float64{p.first, p.last, p.meanGap, p.gaps} {
		slices.Sort(values)
	}
	return nil
}

// added returns a quantile of a path's delays, less the median of the direct path's, which is
// the cost of loopback itself.
func added(delays, direct []float64, q float64) float64 {
	return quantile(delays, q) - quantile(direct, 0.5)
}

func (c contest) report(l *lab) {
	const layout = "%-12s %19s %19s %19s %19s %9s %5s  %s"
	l.note("ms added at %d streams, as p50 and p99. The direct row shows the noise", c.streams)
	l.note(layout, "", "TTFT", "last token", "request's mean gap", "pooled gaps", "requests", "CPU", "TTFT's p50 by round")
	direct := c.paths[0]
	pair := func(p50, p99 float64) string { return fmt.Sprintf("%.3f %9.3f", p50, p99) }
	delays := func(values, direct []float64) string {
		return pair(added(values, direct, 0.5), added(values, direct, 0.99))
	}
	for _, p := range c.paths {
		cpu := "-"
		if p.pid != 0 {
			cpu = fmt.Sprintf("%.0f%%", 100*p.cpu.Seconds()/p.wall.Seconds())
		}
		var byRound []float64
		for _, median := range p.roundMedians {
			byRound = append(byRound, median-quantile(direct.first, 0.5))
		}
		l.note(layout, p.name, delays(p.first, direct.first), delays(p.last, direct.last), delays(p.meanGap, direct.meanGap),
			pair(added(p.gaps, direct.gaps, 0.5), quantile(p.gaps, 0.99)-quantile(direct.gaps, 0.99)),
			fmt.Sprint(len(p.first)), cpu, fmt.Sprintf("%.3f", byRound))
	}
}
