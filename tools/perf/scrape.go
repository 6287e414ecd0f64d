//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"tokenmeter/test/testbed"
)

const (
	topTargets  = 100
	topDuration = 30 * time.Second
	fleetModel  = "meta-llama/Llama-3.1-8B-Instruct"
)

func measureScrape(ctx context.Context, l *lab) error {
	return errors.Join(measureTop(ctx, l), measureTimingWhileScraping(ctx, l))
}

// measureTop takes all the CPU time of the live dashboard, from start to exit.
func measureTop(ctx context.Context, l *lab) error {
	var urls []string
	scrapes := make([]atomic.Int64, topTargets)
	for i := range scrapes {
		server := httptest.NewServer(vllmPages(&scrapes[i]))
		defer server.Close()
		urls = append(urls, server.URL+"/metrics")
	}
	cpu, screen, err := l.watch(ctx, urls)
	if err != nil {
		return err
	}

	// A dashboard that skips scrapes, or shows no figures, would look cheap.
	var all int64
	for i := range scrapes {
		n := scrapes[i].Load()
		if all += n; n < int64(topDuration/time.Second)-1 {
			return fmt.Errorf("top scraped %s only %d times in %s", urls[i], n, topDuration)
		}
	}
	if !bytes.Contains(screen, []byte("vLLM")) {
		return fmt.Errorf("top's screen never named the engine: %.2000q", screen)
	}
	var page bytes.Buffer
	writeVLLMPage(&page, fleetModel, 0)
	l.check(fmt.Sprintf("CPU of top with %d targets each second", topTargets), 100*cpu.Seconds()/topDuration.Seconds(), 10, "% of a core")
	l.note("%d scrapes of a page of %d lines and %d kB, %d µs each with the drawing; %d kB written to the screen",
		all, bytes.Count(page.Bytes(), []byte("\n")), page.Len()/1000, cpu.Microseconds()/all, len(screen)/1000)
	return nil
}

func vllmPages(scrapes *atomic.Int64) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		var page bytes.Buffer
		writeVLLMPage(&page, fleetModel, int(scrapes.Add(1)))
		_, _ = page.WriteTo(w) // top may have quit
	})
	return routes
}

// watch runs top on the client's core, in a large terminal, and returns all that it drew.
func (l *lab) watch(ctx context.Context, urls []string) (cpu time.Duration, screen []byte, err error) {
	user, program, err := openTerminal(200, 60)
	if err != nil {
		return 0, nil, err
	}
	defer user.Close()
	drawn := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(user) // a terminal ends with an error, once its program's end is closed
		drawn <- all
	}()

	ctx, cancel := context.WithTimeout(ctx, 2*topDuration)
	defer cancel()
	cmd := exec.CommandContext(ctx, "taskset", slices.Concat([]string{"-c", clientCore, l.tokenmeter, "top"}, urls)...)
	cmd.Env = []string{"TERM=xterm-256color", "COLORTERM=truecolor", "LANG=C.UTF-8", "HOME=" + os.TempDir()}
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = program, program, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	quit := time.AfterFunc(topDuration, func() { _, _ = user.WriteString("q") })
	defer quit.Stop()
	err = testbed.Run(cmd)
	program.Close()
	if screen = <-drawn; err != nil {
		return 0, nil, err
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), screen, nil
}

// measureTimingWhileScraping sets the timing error with scraping beside that without.
func measureTimingWhileScraping(ctx context.Context, l *lab) error {
	s, vllm := fastStreams(), []string{"--engine", "vllm"}
	with := &contender{name: "scraping", scheme: "http", simFlags: vllm}
	without := &contender{name: "--no-metrics", scheme: "http", simFlags: vllm, benchFlags: []string{"--no-metrics"}}
	if err := l.takeTurns(ctx, s, with, without); err != nil {
		return err
	}
	scrapes := 0
	for round, run := range with.runs {
		n, err := goodScrapes(run, s.duration)
		if err != nil {
			return err
		}
		scrapes += n
		if without.runs[round].engine != nil {
			return errors.New("bench scraped in spite of --no-metrics")
		}
	}
	l.check(fmt.Sprintf("p99 error of TTFT at %d streams, while scraping", s.streams), quantile(with.errs, 0.99), timingTarget, " ms")
	l.note("with %d scrapes: %s", scrapes, describeErrors(with.errs))
	l.note("with --no-metrics: %s", describeErrors(without.errs))
	return nil
}

// goodScrapes insists that a run read its engine about once a second, without fail.
func goodScrapes(run benchRun, duration time.Duration) (int, error) {
	if run.engine == nil || len(run.engine.Models) == 0 {
		return 0, errors.New("bench read no metrics")
	}
	const longestGap = 1250 * time.Millisecond
	source := run.engine.Sources[0]
	if source.Failed > 0 || source.Scrapes < int(duration/longestGap) {
		return 0, fmt.Errorf("bench did not scrape throughout its %s: %+v", duration, source)
	}
	return source.Scrapes, nil
}
