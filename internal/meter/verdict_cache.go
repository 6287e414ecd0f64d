package meter

import (
	"slices"

	"tokenmeter/internal/enginemetrics"
)

// cacheMisses is given where the prefix cache held far less than the workload offered it.
func (e evidence) cacheMisses() *Finding {
	// A cache holds whole blocks, so it may miss the end of every prefix.
	const code, leastMissed, block = "cache_misses", 0.2, 64
	s := e.summary
	planned, input := valueOf(s.PlannedCachedShare), s.Metrics[InputTokens]
	if input == nil || s.Requests.OK < leastRequests {
		return nil
	}
	tooFew := func(share float64) bool { return planned-share >= max(leastMissed, planned/3, block/input.Mean) }
	if off := s.withCacheOff(); off != nil && tooFew(0) {
		return finding(code, Note, "The prefix cache is off, so the engine computed the %.0f%% of the input that repeats earlier prompts. Turn it on%s",
			100*planned, lookAt(enginemetrics.SettingsOf(off.Engine).PrefixCache))
	}
	share := e.cachedShare()
	if share == nil && s.countsNoHits() {
		share = new(0.0)
	}
	if share == nil || !tooFew(*share) {
		return nil
	}
	return finding(code, Note, "The server had %.0f%% of the input cached, where %.0f%% repeats earlier prompts, so it computed the rest again. "+
		"Its prefix cache may be off or too small, or requests that share a prefix may reach different replicas. "+
		"With one prefix and one replica, only a cache that is off misses.", 100**share, 100*planned)
}

// withCacheOff returns a measured model whose engine says that it has no prefix cache, or nil.
func (s *Summary) withCacheOff() *EngineModel {
	if s.Engine == nil {
		return nil
	}
	for i, m := range s.Engine.Models {
		if on := m.subject.window.Gauge(enginemetrics.PrefixCacheOn); m.Measured && m.Role != "decode" && on != nil && on.Max == 0 {
			return &s.Engine.Models[i]
		}
	}
	return nil
}

// countsNoHits is for SGLang, whose page has no counter of hits until the first.
func (s *Summary) countsNoHits() bool {
	return s.tokenResult() == CountsAgree && !slices.ContainsFunc(s.Engine.Models, func(m EngineModel) bool {
		return m.Engine != "SGLang" || m.subject.window.Total(enginemetrics.CacheHits) != nil
	})
}
