package truth

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tokenmeter/internal/meter"
)

// meets reports whether a long run at a load meets the trial's objectives, by the server's log.
func (c trial) meets(t *testing.T, load float64, low *meter.Summary) bool {
	const leastRequests = 20_000
	t.Helper()
	life := seconds(low.Metrics[meter.E2E].Mean / 1e3)
	length := max(longer*seconds(low.Window), seconds(leastRequests / *low.RequestsPerSecond))
	if c.plan.Rate = load; c.unit == meter.ByConcurrency {
		c.plan.Rate, c.plan.Concurrency = 0, int(load)
	}
	found := c.hold(t, 20*life, length)
	limits := map[string]float64{"ttft": math.Inf(1), "tpot": math.Inf(1)}
	for objective := range strings.SplitSeq(c.slo, ",") {
		name, limit, _ := strings.Cut(objective, "<")
		limits[name] = must(time.ParseDuration(limit)).Seconds() * 1e3
	}
	met := len(slices.DeleteFunc(found.log, func(r entry) bool { return r.ttft() >= limits["ttft"] || r.tpot() >= limits["tpot"] }))
	return found.keptUp && float64(met) >= share*float64(len(found.log)+found.refused)
}

// isWithin reports whether the true capacity is such that the one found is off by no more than a share of it.
func (c trial) isWithin(t *testing.T, off, found float64, low *meter.Summary) (bool, string) {
	t.Helper()
	least, most := found/(1+off), found/(1-off)
	if c.unit == meter.ByConcurrency {
		least, most = math.Ceil(least), math.Floor(most)+1
	}
	if !c.meets(t, least, low) {
		return false, "too high"
	}
	return !c.meets(t, most, low), "too low"
}

func TestCapacityIsNearTheTruthOrNotFound(t *testing.T) {
	var near, nearIfFound, neverFar, settled, holds score
	var mu sync.Mutex
	var probes, lives []float64
	eachSeed(t, *searches, func(t *testing.T, seed uint64) {
		c := drawSearch(seed)
		var found *meter.Capacity
		var stages []meter.Summary
		var took time.Duration
		c.open(t, func(s *session) { found, stages, took = s.search(0), s.stages, s.elapsed() })
		checkNoProbeIsTooHeavy(t, c.unit, stages)
		settled.add(found.Result == meter.Found)
		if found.Low == nil {
			near.add(false)
			t.Logf("%s\n%s\n%s", c, found.Message, course(stages))
			return
		}
		low := &stages[*found.Stage]
		isNear, direction := c.isWithin(t, 0.1, *found.Low, low)
		near.add(isNear)
		if found.Result == meter.Found {
			nearIfFound.add(isNear)
			holds.add(c.meets(t, *found.Low, low))
			within := isNear
			if !within {
				within, _ = c.isWithin(t, 0.2, *found.Low, low)
			}
			if neverFar.add(within); !within {
				t.Errorf("found, and over 20%% %s", direction)
			}
		}
		if !isNear || found.Result != meter.Found {
			t.Logf("%s\nnear %t (else %s); %s after %s: %s\n%s", c, isNear, direction, found.Result, took, found.Message, course(stages))
		}
		mu.Lock()
		defer mu.Unlock()
		probes, lives = append(probes, float64(len(stages))), append(lives, took.Seconds()/(low.Metrics[meter.E2E].Mean/1e3))
	})
	// These floors hold what has been reached, which is short of the aims in docs/steady-state.md.
	near.atLeast(t, 0.8, "capacities within 10%")
	nearIfFound.atLeast(t, 0.9, "of those that were found, within 10%")
	t.Logf("found: %s; of those, within 20%%: %s; a long run at it meets the objectives: %s", &settled, &neverFar, &holds)
	t.Logf("the median search has %.0f probes, and takes %.0f lives", median(probes), median(lives))
}

func checkNoProbeIsTooHeavy(t *testing.T, unit string, probes []meter.Summary) {
	t.Helper()
	var shown float64
	for i := range probes {
		p := &probes[i]
		repeats := slices.ContainsFunc(probes[:i], func(earlier meter.Summary) bool { return earlier.Probe.Load >= p.Probe.Load })
		if i > 0 && !repeats && p.Probe.Load > 3*shown {
			t.Errorf("probe %d is of %g, and the server had shown %g", i+1, p.Probe.Load, shown)
		}
		if unit == meter.ByConcurrency {
			shown = max(shown, p.Probe.Load)
		} else if p.RequestsPerSecond != nil {
			shown = max(shown, *p.RequestsPerSecond)
		}
	}
}

func course(probes []meter.Summary) string {
	var words []string
	for i := range probes {
		s := &probes[i]
		var missed float64
		if s.Objectives.ShareMet != nil {
			missed = 100 * (1 - *s.Objectives.ShareMet)
		}
		words = append(words, fmt.Sprintf("%g%s (%.1f%% of %d)", s.Probe.Load, strings.TrimSuffix(" "+s.Probe.Limit, " "), missed, s.Requests.Sent))
	}
	return strings.Join(words, ", ")
}
