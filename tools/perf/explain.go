//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
)

const explainRows = 3_000_000

func measureExplain(ctx context.Context, l *lab) error {
	path := l.newPath()
	if err := writeDay(path); err != nil {
		return err
	}
	var out bytes.Buffer
	began := time.Now()
	if _, err := runClient(ctx, &out, l.tokenmeter, "usage", path, "--explain", "--json"); err != nil {
		return err
	}
	explained := time.Since(began)
	var answer struct{ Episodes []struct{ Culprit string } }
	if err := json.Unmarshal(out.Bytes(), &answer); err != nil {
		return err
	}
	if len(answer.Episodes) == 0 || answer.Episodes[0].Culprit != "batch" {
		return fmt.Errorf("usage --explain did not name the caller batch: %.2000s", &out)
	}
	began = time.Now()
	if _, err := runClient(ctx, io.Discard, l.tokenmeter, "usage", path); err != nil {
		return err
	}
	l.check(fmt.Sprintf("usage --explain on %d rows", explainRows), explained.Seconds(), 10, " s")
	l.note("that is %.2f times a plain usage", explained.Seconds()/time.Since(began).Seconds())
	return nil
}

// writeDay writes a day of 20 callers. For five minutes of it, one more sends a prompt every
// 10 s that holds the engine for 4 s.
func writeDay(path string) error {
	const gap, prefill = 24 * time.Hour / explainRows, 4 * time.Second
	w, err := ledger.Open(path, ledger.Options{})
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	day := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	nextLong, lastLong := day.Add(14*time.Hour), day.Add(14*time.Hour+5*time.Minute)
	var free time.Time
	for i := range explainRows {
		at := day.Add(time.Duration(i) * gap)
		caller, input, output := fmt.Sprintf("%016x", random.IntN(20)), 100+random.IntN(900), 20+random.IntN(300)
		if at.After(nextLong) && at.Before(lastLong) {
			caller, input = "batch", 60_000
			nextLong, free = at.Add(10*time.Second), at.Add(prefill)
		}
		ttft := 40 + 30*random.Float64() + float64(max(free.Sub(at), 0).Milliseconds())
		tpot := 15 + 5*random.Float64()
		e2e := ttft + tpot*float64(output-1)
		told := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }
		w.Add(&meter.Entry{
			Time: at, Ended: at.Add(time.Duration(e2e) * time.Millisecond), Protocol: "openai-chat", Model: fleetModel, Caller: caller, Stream: true,
			Outcome: meter.OK, Status: 200, ResponseID: fmt.Sprintf("chatcmpl-%032x", random.Uint64()), FinishReason: "stop",
			Input: told(input), Cached: told(0), Output: told(output),
			Times: map[meter.Key]float64{meter.TTFT: ttft, meter.FirstAnswer: ttft, meter.TPOT: tpot, meter.Stall: 2 * tpot, meter.E2E: e2e},
		})
		for i%1000 == 0 && w.Stats().Queued > 50_000 && !w.Stats().Failing {
			time.Sleep(10 * time.Millisecond)
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	if dropped := w.Stats().Dropped; dropped > 0 {
		return fmt.Errorf("%d rows were dropped", dropped)
	}
	return nil
}
