package meter

import (
	"fmt"
	"math"
)

// The checks in this file ask whether we, not the server, shaped the figures.

const (
	lagShare      = 0.01
	loadShortfall = 0.05
)

const (
	stallLimit Micros = 100_000
	// Below these, a shortfall is the granularity of timers and not a lack of power.
	scheduleSlack Micros = 10_000
	idleSlack     Micros = 1_000

	// A connection that was already closed says so sooner than this.
	slowDeath Micros = 250_000

	clientAdvice = "Give tokenmeter a core of its own, or lower the load."
)

func (e evidence) clientLag() *Finding {
	const code = "client_lag"
	if stall := e.ending.LongestStall; stall > stallLimit {
		return finding(code, Invalid, "tokenmeter itself did not run for %.0f ms, so times around then are wrong. "+
			"Keep the machine awake and otherwise idle, and run it again.", stall.Milliseconds())
	}

	// Each metric is worked out again as if a doubted moment had come as early as it may have.
	earlyFirst := func(s *Sample) {
		if s.firstOutput != absent {
			s.firstOutput, s.decodeSpan = max(0, s.firstOutput-s.doubtFirst), s.decodeSpan+s.doubtFirst
		}
	}
	earlyLast := func(s *Sample) {
		if s.end != absent {
			s.decodeSpan, s.end = max(0, s.decodeSpan-s.doubtLast), max(0, s.end-s.doubtEnd)
		}
	}
	for _, check := range []struct {
		key     Key
		shift   func(*Sample)
		floorMS float64
	}{{TTFT, earlyFirst, 1}, {TPOT, earlyFirst, 0.05}, {TPOT, earlyLast, 0.05}, {E2E, earlyLast, 1}} {
		metric := Lookup(check.key)
		if name, seen, moved := e.largestMove(metric, check.shift, check.floorMS); moved > 0 {
			cause := "ran late, with no kernel time stamps to fall back on"
			if e.answers.lateEvents > 0 {
				cause = fmt.Sprintf("read late (%d of %d events shared a late read)", e.answers.lateEvents, e.answers.events)
			} else if e.timing == KernelTiming {
				cause = "read late"
			}
			return finding(code, Invalid, "tokenmeter %s, which could have moved %s %s, %.2f ms, by %.2f ms. %s",
				cause, metric.Label, name, seen, moved, clientAdvice)
		}
	}
	return nil
}

// largestMove returns the statistic that shift moves furthest past the
// thresholds. If none passes them, moved is zero.
func (e evidence) largestMove(metric Metric, shift func(*Sample), floor float64) (name string, seen, moved float64) {
	before := e.summary.Metrics[metric.Key]
	if before == nil {
		return "", 0, 0
	}
	of := metric.Of
	metric.Of = func(s *Sample) Value {
		shift(s)
		return of(s)
	}
	after := describe(metric, e.samples.all(), e.scratch)
	for _, statistic := range []struct {
		name          string
		before, after float64
	}{{"mean", before.Mean, after.Mean}, {"p50", before.P50, after.P50}, {"p99", before.P99, after.P99}} {
		move := math.Abs(statistic.after - statistic.before)
		if move > max(floor, lagShare*statistic.before, moved) {
			name, seen, moved = statistic.name, statistic.before, move
		}
	}
	return name, seen, moved
}

func (e evidence) droppedConnections() *Finding {
	if e.pacing.slowDeaths == 0 {
		return nil
	}
	return finding("dropped_connections", Note, "%d of %d requests were resent after the server held them over %.0f ms and then hung up. "+
		"They may be failures, and that time is not in the latencies. Check the server's log.",
		e.pacing.slowDeaths, e.requests.Sent, slowDeath.Milliseconds())
}

func (e evidence) loadNotReached() *Finding {
	if e.requests.Sent == 0 {
		return nil
	}
	if e.stage.Rate > 0 {
		return e.behindSchedule()
	}
	p := e.pacing
	empty := float64(p.idle) / float64(p.idle+p.busy)
	if p.idle <= idleSlack*Micros(e.requests.Sent) || empty <= loadShortfall {
		return nil
	}
	advice := clientAdvice
	if 2*p.connect > p.idle {
		advice = "Most of that went on connections that closed and had to be opened again: let the server keep them alive, or run nearer to it."
	}
	return finding("load_not_reached", Invalid, "Streams stood empty %.0f%% of the time between requests, so the concurrency was about %.1f, not %d. %s",
		100*empty, (1-empty)*float64(e.stage.Concurrency), e.stage.Concurrency, advice)
}

// behindSchedule compares the starts with the seeded schedule, not with the
// nominal rate, from which a short random schedule may differ by chance.
func (e evidence) behindSchedule() *Finding {
	const code = "load_not_reached"
	wait, span := e.pacing.lastWait, e.pacing.lastDue-e.stage.Opens
	due := e.requests.Sent + e.ending.Unsent
	late := wait.Total() > scheduleSlack && float64(wait.Total()) > loadShortfall*float64(span) && due > 1
	if !late && float64(e.ending.Unsent) <= loadShortfall*float64(due) {
		return nil
	}
	const seen = "%d of %d requests due were sent, the last of them %.0f ms late"
	sent, lateMS := e.requests.Sent, wait.Total().Milliseconds()
	capped := e.stage.Concurrency > 0 && (wait.Cap >= wait.Connect+wait.Late || !late)
	switch {
	case capped:
		return finding(code, Note, "The cap of %d held the rate down: "+seen+". Raise -c to reach the rate.", e.stage.Concurrency, sent, due, lateMS)
	case wait.Connect > wait.Late:
		return finding(code, Invalid, "Connections opened too slowly for the schedule: "+seen+". Check the network and the server's accept queue.", sent, due, lateMS)
	}
	return finding(code, Invalid, "tokenmeter fell behind the schedule: "+seen+". %s", sent, due, lateMS, clientAdvice)
}
