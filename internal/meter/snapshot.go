package meter

import (
	"maps"
	"slices"

	"tokenmeter/internal/enginemetrics"
)

// A snapshot is what one scrape showed of the scheduler. A mean cannot say what held while
// requests waited, so the diagnosis needs these levels together.
type snapshot struct {
	// running and cache are of the fullest rank.
	running, cache    float64
	waiting, deferred float64
	// idleRank says that a rank had no queue, and ran at most half as many as another.
	idleRank bool
	// steps and stepped, their tokens, are since the scrape before.
	steps, stepped float64
}

func (s snapshot) hasQueue() bool { return s.waiting > 0 }

// snapshots keeps an even selection of a window's scrapes, however many there are.
type snapshots struct {
	kept []snapshot
	// Of those that were seen, one in 2^halvings is kept.
	seen, halvings int
	lastGauges     map[enginemetrics.Quantity]float64
}

func (s *snapshots) add(r *enginemetrics.Reading) {
	const most = 512
	if _, shown := r.Gauges[enginemetrics.Waiting]; !shown || r.Stale || s.isStale(r) {
		return
	}
	s.lastGauges = maps.Clone(r.Gauges)
	if s.seen++; s.seen%(1<<s.halvings) != 0 {
		return
	}
	level := r.Gauges
	taken := snapshot{
		running: level[enginemetrics.Running], cache: level[enginemetrics.KVCacheFullest],
		waiting: level[enginemetrics.Waiting], deferred: level[enginemetrics.WaitingDeferred],
		steps: r.Increases[enginemetrics.Steps], stepped: r.Increases[enginemetrics.SteppedTokens],
	}
	if level[enginemetrics.Replicas] > 1 {
		taken.running = level[enginemetrics.RunningMost]
		taken.idleRank = level[enginemetrics.WaitingFewest] == 0 && 2*level[enginemetrics.RunningFewest] <= taken.running
	}
	if s.kept = append(s.kept, taken); len(s.kept) == most {
		for i := range most / 2 {
			s.kept[i] = s.kept[2*i+1]
		}
		s.kept, s.halvings = s.kept[:most/2], s.halvings+1
	}
}

// isStale reports whether nothing shows that the gauges were set again since the last scrape.
func (s *snapshots) isStale(r *enginemetrics.Reading) bool {
	work := []enginemetrics.Quantity{enginemetrics.InputTokens, enginemetrics.UncachedTokens, enginemetrics.OutputTokens, enginemetrics.Requests}
	return maps.Equal(r.Gauges, s.lastGauges) && !slices.ContainsFunc(work, func(q enginemetrics.Quantity) bool { return r.Increases[q] > 0 })
}

// shareOf returns the share of the snapshots for which something holds, or zero if there are none.
func shareOf(all []snapshot, holds func(snapshot) bool) float64 {
	var n int
	for _, s := range all {
		if holds(s) {
			n++
		}
	}
	return valueOf(ratio(n, len(all)))
}
