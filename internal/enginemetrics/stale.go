package enginemetrics

import "maps"

// markStale finds the gauges that only repeat an earlier moment, and returns every model's
// gauges as the page gave them. SGLang sets its gauges at a prefill and at every 40th step,
// and each time its gauge of speed gets another value.
func markStale(models []Reading, before map[Subject]map[Quantity]float64) map[Subject]map[Quantity]float64 {
	given := map[Subject]map[Quantity]float64{}
	for i := range models {
		r := &models[i]
		speed, hasSpeed := r.Gauges[OutputRate]
		if !hasSpeed || r.Sources[LiveOutputTokens] == "" {
			continue
		}
		given[r.Subject] = maps.Clone(r.Gauges)
		running, decoded := r.Gauges[Running], r.Increases[LiveOutputTokens] > 0
		busy := decoded || running > 0 || r.Gauges[Waiting] > 0
		r.Stale = busy && maps.Equal(r.Gauges, before[r.Subject])
		// At a prefill it counts only the requests that were running before, which may be none.
		if decoded && running == 0 && (speed > 0 || r.Stale) {
			delete(r.Gauges, Running)
		}
	}
	return given
}
