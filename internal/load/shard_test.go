package load

import (
	"cmp"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

// A departure is a request as the server sees it.
type departure struct {
	Index int
	Start meter.Micros
}

func runShards(t *testing.T, plan Plan, count int, takes time.Duration) (all []departure, unsent, peak int) {
	t.Helper()
	for index := range count {
		r := newRig(t, always(takes, meter.OK))
		r.Shard = Shard{index, count}
		c, _ := r.run(t.Context(), t, plan)
		unsent, peak = unsent+c.Unsent, peak+c.Peak
		for _, record := range r.records {
			all = append(all, departure{record.Index, record.Start})
		}
	}
	slices.SortFunc(all, func(a, b departure) int { return cmp.Compare(a.Index, b.Index) })
	return all, unsent, peak
}

func TestShardsTogetherKeepTheSchedule(t *testing.T) {
	for name, plan := range map[string]Plan{
		"by count":            {Rate: 50, Arrival: Poisson, Requests: 100},
		"by duration":         {Rate: 50, Arrival: Gamma, Burstiness: 0.5, Duration: 2 * sec, Grace: sec},
		"with ramp and warm":  {Rate: 50, Arrival: Poisson, Ramp: sec, Warmup: sec, Duration: sec, Grace: sec},
		"under an ample cap":  {Rate: 5, Arrival: Constant, Concurrency: 4, Requests: 30},
		"fewer than the rest": {Rate: 5, Arrival: Constant, Requests: 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				alone, _, _ := runShards(t, plan, 1, 10*ms)
				for _, count := range []int{2, 3, 7} {
					shared, _, _ := runShards(t, plan, count, 10*ms)
					check(t, "requests and their times", shared, alone)
				}
			})
		})
	}
}

// steerShards opens and closes the window of each shard while it runs, as a pilot would.
func steerShards(t *testing.T, plan Plan, count int) (measured []departure, status Status) {
	t.Helper()
	const opens, closes, notice = 2050 * ms, 4050 * ms, 100 * ms
	var statuses []Status
	for index := range count {
		r := newStreamingRig(t, sec, always(sec, meter.OK))
		r.Shard = Shard{index, count}
		pass, _ := r.Ready(t.Context(), Order{Plan: plan, Stage: meter.Stage{Idle: r.Pace.Pace}, Measured: true})
		var steering sync.WaitGroup
		steering.Go(func() {
			time.Sleep(opens - notice)
			pass.Steer(Window{opens, never, true})
			time.Sleep(closes - opens)
			pass.Steer(Window{opens, closes, true})
			time.Sleep(2 * sec)
			statuses = append(statuses, pass.Status())
			pass.Halt(meter.EndedByDuration)
		})
		report, before := pass.Send(t.Context(), time.Now(), r.Record), len(measured)
		steering.Wait()
		for _, record := range r.records {
			if !record.Warmup {
				measured = append(measured, departure{record.Index, record.Start})
			}
		}
		check(t, "sent", report.Sent, len(measured)-before)
	}
	return measured, Merge(statuses)
}

func TestSteeredShardsMeasureWhatOneProcessWould(t *testing.T) {
	for name, plan := range map[string]Plan{"a rate": auto(Plan{Rate: 20}), "streams": auto(Plan{Concurrency: 5})} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				type view struct {
					Starts                  []meter.Micros
					Sent, InFlight, Pending int
				}
				of := func(count int) view {
					measured, status := steerShards(t, plan, count)
					v := view{nil, status.Sent, status.InFlight, status.Pending}
					indexes := map[int]bool{}
					for _, d := range measured {
						v.Starts, indexes[d.Index] = append(v.Starts, d.Start), true
					}
					slices.Sort(v.Starts)
					check(t, "different prompts", len(indexes), len(measured))
					return v
				}
				alone := of(1)
				if alone.Sent < 10 || alone.InFlight == 0 || alone.Pending > 0 {
					t.Errorf("want a window that has ended, under a load that is held: %+v", alone)
				}
				for _, count := range []int{2, 7} {
					check(t, "requests and gauges", of(count), alone)
				}
			})
		})
	}
}

func TestShardsAreFullWithTheLastAndRunOutWithTheFirst(t *testing.T) {
	early, late := Status{At: 9, Joined: new(sec), Released: new(3 * sec)}, Status{At: 8, Joined: new(2 * sec), Released: new(4 * sec)}
	check(t, "both", Merge([]Status{late, early}), Status{At: 8, Joined: late.Joined, Released: early.Released})
	check(t, "one still joining", Merge([]Status{early, {At: 7}, late}), Status{At: 7, Released: early.Released})
}

func TestUnevenShardsHoldTheConcurrencyToTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := Plan{Concurrency: 4, Requests: 40}
		alone, _, _ := runShards(t, plan, 1, sec)
		for _, count := range []int{3, 6} {
			shared, _, peak := runShards(t, plan, count, sec)
			check(t, "requests and their times", shared, alone)
			check(t, "streams", peak, 4)
		}
	})
}

func TestEachUnsentRequestIsOneShards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent, unsent, _ := runShards(t, Plan{Rate: 100, Arrival: Constant, Concurrency: 3, Duration: sec, Grace: time.Minute}, 3, 10*sec)
		check(t, "sent and unsent", []int{len(sent), unsent}, []int{3, 97})
	})
}

func TestNoShardIsDealtOneKindOfRow(t *testing.T) {
	plan, shard := Plan{Concurrency: 4}, Shard{0, 2}
	even := 0
	for k := -2000; k < 2000; k++ {
		if !shard.owns(plan, k) {
			continue
		}
		if k%2 == 0 {
			even++
		}
		if later := shard.later(plan, k, 3); !shard.owns(plan, later) || shard.later(plan, later, -3) != k {
			t.Fatalf("%d leads to %d", k, later)
		}
	}
	if even < 900 || even > 1100 {
		t.Errorf("%d of its 2000 rows are even", even)
	}
}
