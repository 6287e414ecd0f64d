package meter

import (
	"fmt"
	"math"
)

// The checks in this file ask what a ramp or a drain inside the window did to the latencies.

// A shift is how far the requests at a window's edges moved a median.
type shift struct {
	key       Key
	all, core *Distribution
}

// shifts compares the measured requests with those of them that had the full load from start to end.
// It is empty if all had, and ok is false if none had.
func (e evidence) shifts() (shifts []shift, ok bool) {
	life := Micros(e.course.life * 1e6)
	core := Period{e.stage.Opens, Never}
	if e.beginsCold() {
		core.From += life
	}
	if !e.stage.Holds {
		core.Until = e.pacing.measured.Until - life
	}
	if held := e.windows.held; e.windows.hasHeld() {
		core = Period{held.From, max(held.Until-life, held.From+life/2)}
	}
	if e.alone() || e.stage.Overloaded || core.overlap(e.pacing.measured) == e.pacing.measured.Length() && core.contains(e.pacing.measured.From) {
		return nil, true
	}
	inCore := filter(e.samples.all(), func(s *Sample) bool { return core.contains(Micros(s.start)) })
	// End-to-end time follows the lengths, so its speed stands in for it.
	for _, key := range []Key{TTFT, TPOT, E2ESpeed, E2E} {
		own := describe(Lookup(key), inCore, e.scratch)
		if own != nil && own.P50 > 0 && e.summary.Metrics[key].P50 > 0 && (key != E2E || len(shifts) == 0) {
			shifts = append(shifts, shift{key, e.summary.Metrics[key], own})
		}
	}
	return shifts, len(shifts) > 0
}

func (s shift) ratio() float64 {
	if s.key == E2ESpeed {
		return s.all.P50 / s.core.P50
	}
	return s.core.P50 / s.all.P50
}

// widen makes each latency's interval reach the median that it would have had without the edges.
func (e evidence) widen() {
	shifts, _ := e.shifts()
	for _, s := range shifts {
		for _, key := range map[Key][]Key{TTFT: {TTFT, TTFTFromDue}, TPOT: {TPOT}, E2ESpeed: {E2E, E2EFromDue}, E2E: {E2E, E2EFromDue}}[s.key] {
			name := StatisticName(key, "p50")
			if own, ok := e.summary.Intervals[name]; ok {
				e.summary.Intervals[name] = own.join(Interval{own.Low * s.ratio(), own.High * s.ratio()})
			}
		}
	}
}

func (e evidence) edges() string {
	const tellingMS, burstTail, leastForATail = 10, 2, 16
	shifts, ok := e.shifts()
	if !ok && e.stage.Rate*e.course.life > 1 || !ok && e.stage.Rate == 0 && e.course.slowdown > 1+edgeTolerance {
		return "No measured request had the full load around it from its start to its end. " + e.lengthen()
	}
	for _, s := range shifts {
		noise := deviations * 1.25 * s.core.variation() / math.Sqrt(float64(s.core.Count)) // of a median
		moved, whole := math.Abs(s.ratio()-1), e.course.life*1e3
		if s.key == TTFT {
			whole = s.all.P50
		}
		if moved > edgeTolerance+math.Hypot(noise, deviations*e.course.wander(0, e.course.slowdown)) && moved*whole > tellingMS {
			return fmt.Sprintf("Requests in the ramp or the drain moved the median of %s by %.0f%%. %s", Lookup(s.key).Label, 100*moved, e.lengthen())
		}
		if s.key == TTFT && s.core.Count >= leastForATail && s.all.P99 > burstTail*s.core.Max+5*tellingMS {
			return fmt.Sprintf("The p99 of TTFT, %.0f ms, is of the opening burst: no request under the steady load waited over %.0f ms. %s",
				s.all.P99, s.core.Max, e.lengthen())
		}
	}
	return ""
}
