package load

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"tokenmeter/internal/meter"
)

// recover waits until a small request is as quick as the preflight's were. A server need not notice
// that we hung up, and may go on with what the last stage left it.
func (r *Runner) recover(ctx context.Context, stage *meter.Stage, server Replica) *meter.Recovery {
	const (
		firstPause, longestPause = 250 * time.Millisecond, 4 * time.Second
		// A server that refuses everything has less time than one that is working off a backlog.
		forFailing, forSlow = 5 * time.Second, 30 * time.Second
		// One small request gets that time, and this many times its own.
		slowest = 4
		// The preflight may have been quick by chance, so each try allows a little more.
		firstAllowance, furtherAllowance, mostAllowance, jitter = 1.2, 0.05, 1.6, 20_000
	)
	began := time.Now()
	var last *meter.Recovery
	var giveUp time.Time
	for try, pause := 0, time.Duration(0); ; try, pause = try+1, min(max(2*pause, firstPause), longestPause) {
		if !sleepUntil(ctx, later(time.Now().Add(pause), r.bannedUntil)) {
			return last
		}
		patience := max(forSlow, r.backlog)
		waiting, stop := context.WithTimeout(ctx, patience+slowest*server.Pace.Takes(probeOutput).Duration())
		record, ok := r.sendCanary(waiting, stage, server.Sender, try)
		if stop(); !ok || ctx.Err() != nil {
			return last
		}
		expected := server.Pace.Takes(float64(record.Output.N))
		allowance := min(firstAllowance+furtherAllowance*float64(try), mostAllowance)
		if stage.Round { // a server whose preflight was quick by chance would else be measured only at its best
			allowance = mostAllowance
		}
		last = &meter.Recovery{
			Recovered: record.Outcome == meter.OK && float64(record.End) <= allowance*float64(expected)+jitter,
			Waited:    meter.ToMicros(time.Since(began)), Took: record.End, Expected: expected, Error: record.Error,
		}
		if record.Outcome == meter.CutOff {
			last.Error = "it had no answer"
			return last
		}
		if try == 0 {
			giveUp = later(time.Now(), r.bannedUntil)
		}
		if record.Outcome != meter.OK && record.Outcome != meter.RateLimited {
			patience = forFailing
		}
		if last.Recovered || time.Since(giveUp) >= patience {
			return last
		}
	}
}

// backlogOf is about the longest that a server which ignores a hang-up needs for what a stage left it.
func backlogOf(s *meter.Summary) (backlog time.Duration) {
	const margin = 3
	if e2e := s.Metrics[meter.E2E]; e2e != nil {
		backlog = duration(e2e.Max / 1e3)
	}
	if rate, inFlight := s.RequestsPerSecond, s.Load.Achieved.Concurrency; rate != nil && *rate > 0 && inFlight != nil && s.Ended != meter.Stalled {
		backlog = max(backlog, duration(margin**inFlight / *rate))
	}
	return backlog
}

// sendCanary reports false if the budget has no room.
func (r *Runner) sendCanary(ctx context.Context, stage *meter.Stage, to Sender, try int) (*meter.Record, bool) {
	req := r.Request
	req.Prompt = "Tell story number " + strconv.Itoa(stage.Index) + "." + strconv.Itoa(try) + "."
	if stage.BatchSize == 0 {
		req.MaxTokens = cmp.Or(r.Pace.Output, probeOutput)
	}
	asked := meter.Lengths{Input: probeOutput, Output: req.MaxTokens, InputEstimated: true}
	if !r.Budget.reserve(asked) {
		return nil, false
	}
	result, _ := to.Do(ctx, &req, func() bool { return true })
	record := &result.Record
	record.Stage, record.Index, record.Warmup, record.Asked, record.Start = stage.Index, -1, true, asked, r.clock(result.Started)
	r.Budget.settle(record)
	r.heed(record)
	r.Journal.Record(record)
	r.early = append(r.early, record)
	return record, true
}

// heed notes until when a server has asked us to stay away.
func (r *Runner) heed(record *meter.Record) {
	if wait := retryAfter(record); wait > 0 {
		r.bannedUntil = later(r.bannedUntil, r.Epoch.Add((record.Start+record.End).Duration()+wait))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
