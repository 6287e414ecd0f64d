package ledger

import (
	"math"

	"tokenmeter/internal/meter"
)

// A TraceSegment is an id and a length in tokens. Segments of one id at one place are the
// same text, of which a shorter one has the first part.
type TraceSegment [2]int64

// segments cuts a prompt wherever the first request to have had its text changes. The id of
// a segment is that owner's line, and line is this request's.
func (m *traceModel) segments(r *request, line int, owners *recent[prefix]) (segments []TraceSegment) {
	owners.makeRoom()
	template, perByte := m.lengths.fit()
	var owner int
	var start int64
	for i := range r.prefixCount() {
		next := owners.keep(prefix{r.hash(i), m.id}, line)
		if i > 0 && next != owner {
			// Every request must cut at the same place. The last segment keeps a token, or a
			// prompt with an end of its own would pass for a copy.
			end := min(int64(math.Round(template+perByte*float64(i*meter.PrefixStep))), r.input-1)
			if end > start {
				segments, start = append(segments, TraceSegment{int64(owner), end - start}), end
			}
		}
		owner = next
	}
	return append(segments, TraceSegment{int64(owner), r.input - start})
}

// A prefix is the opening of a prompt. Models share no cache, and so no prefixes.
type prefix struct {
	hash  uint64
	model int32
}

// lengths relates the tokens of a model's prompts to their bytes, by Welford's running sums.
type lengths struct {
	count, leastTokens                   float64
	meanBytes, meanTokens                float64
	bytesSquares, tokensSquares, product float64 // about the means
}

func (l *lengths) add(bytes, tokens float64) {
	l.count++
	if l.count == 1 || tokens < l.leastTokens {
		l.leastTokens = tokens
	}
	bytesOff, tokensOff := bytes-l.meanBytes, tokens-l.meanTokens
	l.meanBytes += bytesOff / l.count
	l.meanTokens += tokensOff / l.count
	l.bytesSquares += bytesOff * (bytes - l.meanBytes)
	l.tokensSquares += tokensOff * (tokens - l.meanTokens)
	l.product += bytesOff * (tokens - l.meanTokens)
}

// fit returns the line tokens = template + perByte*bytes. Prompts of much the same length fix
// no slope, and a flat line would take all their tokens for a shared template, so a line
// in doubt goes through zero.
func (l *lengths) fit() (template, perByte float64) {
	const leastPrompts, leastCorrelation = 3, 0.95
	if l.count >= leastPrompts && l.product > leastCorrelation*math.Sqrt(l.bytesSquares*l.tokensSquares) {
		// Both lengths scatter, which would flatten the slope of least squares.
		perByte = math.Sqrt(l.tokensSquares / l.bytesSquares)
		if template = l.meanTokens - perByte*l.meanBytes; template >= 0 && template < l.leastTokens {
			return template, perByte
		}
	}
	return 0, l.meanTokens / l.meanBytes
}

// recent remembers the values of at least the limit most recently used keys, and of about
// twice as many at most.
type recent[K comparable] struct {
	limit      int
	young, old map[K]int
}

// makeRoom is called between prompts, so that none loses its opening before its end.
func (r *recent[K]) makeRoom() {
	if r.young == nil || len(r.young) >= r.limit {
		r.young, r.old = map[K]int{}, r.young
	}
}

// keep returns the key's value, which is fresh if it had none.
func (r *recent[K]) keep(key K, fresh int) int {
	if value, ok := r.young[key]; ok {
		return value
	}
	value, ok := r.old[key]
	if !ok {
		value = fresh
	}
	r.young[key] = value
	return value
}
