package load

import (
	"cmp"
	"slices"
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
