package meter

import "tokenmeter/internal/enginemetrics"

// roleOf returns the part that a server plays. vLLM's page does not say, so where a model has
// several servers, those that end every request at its first token are taken to prefill for the rest.
func (t *Tally) roleOf(m *subject) string {
	if m.Role != "" {
		return m.Role
	}
	var prefills, decodes bool
	for _, src := range t.sources {
		for _, other := range src.models {
			if other.Name == m.Name && other.Role == "" {
				prefills = prefills || other.stopsAtFirstToken()
				decodes = decodes || other.tokensPerRequest() >= 2
			}
		}
	}
	switch {
	case !prefills || !decodes:
	case m.stopsAtFirstToken():
		return enginemetrics.Prefill
	case m.tokensPerRequest() > 0:
		return enginemetrics.Decode
	}
	return ""
}

func (s *subject) stopsAtFirstToken() bool {
	return enginemetrics.OneTokenEach(s.tokensPerRequest(), 1)
}

func (s *subject) tokensPerRequest() float64 {
	return valueOf(ratio(valueOf(s.whole.Total(enginemetrics.OutputTokens)), valueOf(s.whole.Total(enginemetrics.Requests))))
}
