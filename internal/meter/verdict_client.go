package meter

import (
	"cmp"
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
	const code = ClientLag
	if stall := e.ending.LongestStall; stall > stallLimit {
		return finding(code, Invalid, "%s itself did not run for %.0f ms, so times around then are wrong. "+
			"Keep the machine awake and otherwise idle, and run it again.",
			e.worstWorker(func(i int) Micros { return e.ending.Workers[i].LongestStall }), stall.Milliseconds())
	}

	// Each metric is worked out again as if a doubted moment had come as early as it may have.
	earlyFirst := func(s *Sample) {
		if s.firstOutput != absent {
			s.firstOutput, s.decodeSpan = max(0, s.firstOutput-s.uncertainFirst), s.decodeSpan+s.uncertainFirst
		}
	}
	earlyLast := func(s *Sample) {
		if s.end != absent {
			s.decodeSpan, s.end = max(0, s.decodeSpan-s.uncertainLast), max(0, s.end-s.uncertainEnd)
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
			return finding(code, Invalid, "%s %s, which could have moved %s %s, %.2f ms, by %.2f ms. %s",
				e.worstWorker(func(i int) Micros { return e.worker(i).uncertainty }), cause, metric.Label, name, seen, moved, clientAdvice)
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

// loadNotReached judges each worker by itself, since the others' punctuality would hide its lag.
func (e evidence) loadNotReached() (first *Finding) {
	if e.stage.Rate == 0 && e.overOnePercent(e.summary.Requests.Failures[Connect]) {
		return nil // streams stood empty because the server was away
	}
	if len(e.ending.Workers) == 0 {
		return sender{"", &e.stage, e.pacing, e.requests.Sent, e.ending.Unsent}.shortfall()
	}
	for i, w := range e.ending.Workers {
		tally := e.worker(i)
		tally.pacing.lastDue = e.pacing.lastDue // lateness is a share of the whole schedule
		f := sender{w.Name, &e.stage, tally.pacing, tally.requests, w.Unsent}.shortfall()
		if f != nil && f.Severity == Invalid {
			return f
		}
		first = cmp.Or(first, f)
	}
	return cmp.Or(e.unevenShards(), first)
}

// A sender is the evidence of one process's load.
type sender struct {
	worker string // empty in a run that has none
	stage  *Stage
	pacing
	sent, unsent int
}

func (s sender) shortfall() *Finding {
	if s.sent == 0 {
		return nil
	}
	if s.stage.Rate > 0 {
		return s.behindSchedule()
	}
	empty := float64(s.idle) / float64(s.idle+s.busy)
	if s.idle <= idleSlack*Micros(s.sent) || empty <= loadShortfall {
		return nil
	}
	advice := clientAdvice
	if 2*s.connect > s.idle {
		advice = "Most of that went on connections that closed and had to be opened again: let the server keep them alive, or run nearer to it."
	}
	const code, seen = loadNotReached, "stood empty %.0f%% of the time between requests"
	if s.worker != "" {
		return finding(code, Invalid, "The streams of the worker %s "+seen+". %s", s.worker, 100*empty, advice)
	}
	return finding(code, Invalid, "Streams "+seen+", so the concurrency was about %.1f, not %d. %s",
		100*empty, (1-empty)*float64(s.stage.Concurrency), s.stage.Concurrency, advice)
}

// behindSchedule compares the starts with the seeded schedule, not with the
// nominal rate, from which a short random schedule may differ by chance.
func (s sender) behindSchedule() *Finding {
	const code = loadNotReached
	wait, span := s.lastWait, s.lastDue-s.stage.Opens
	due := s.sent + s.unsent
	late := wait.Total() > scheduleSlack && float64(wait.Total()) > loadShortfall*float64(span) && due > 1
	if !late && float64(s.unsent) <= loadShortfall*float64(due) {
		return nil
	}
	seen := fmt.Sprintf("%d of %d requests due were sent, the last of them %.0f ms late", s.sent, due, wait.Total().Milliseconds())
	if s.worker != "" {
		seen = "on the worker " + s.worker + ", " + seen
	}
	capped := s.stage.Concurrency > 0 && (wait.Cap >= wait.Connect+wait.Late || !late)
	switch {
	case capped:
		return finding(code, Note, "The cap of %d held the rate down: %s. Raise -c to reach the rate.", s.stage.Concurrency, seen)
	case wait.Connect > wait.Late:
		return finding(code, Invalid, "Connections opened too slowly for the schedule: %s. Check the network and the server's accept queue.", seen)
	}
	return finding(code, Invalid, "tokenmeter fell behind the schedule: %s. %s", seen, clientAdvice)
}
