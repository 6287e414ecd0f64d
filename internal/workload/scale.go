package workload

import "math"

const (
	// No tokenizer is outside these bounds: even one that counts bytes gives under 20 a unit.
	minPerUnit = 0.1
	maxPerUnit = 20

	// minSpan is the least difference in units between two probes that shows a slope.
	minSpan = 8
)

// Scale models the server's count of a prompt as Overhead + PerUnit*units.
type Scale struct {
	// Overhead is what the server adds to every prompt: the chat template, a start token and so on.
	Overhead float64 `json:"overhead_tokens"`
	PerUnit  float64 `json:"tokens_per_unit"`
	// Calibrated is false while the figures are assumed and not measured.
	Calibrated bool    `json:"calibrated"`
	Framing    Framing `json:"framing,omitzero"`
	// SaltsRows has a dataset's prompts open with words of the salt, for a server whose cache hits cannot be seen.
	SaltsRows bool `json:"salts_rows,omitzero"`
}

func uncalibrated() Scale { return Scale{PerUnit: 1} }

func (s Scale) tokens(units int) float64 { return s.Overhead + s.PerUnit*float64(units) }

func (s Scale) units(tokens float64) float64 { return max((tokens-s.Overhead)/s.PerUnit, 1) }

// reading is the server's count of one probe.
type reading struct{ units, tokens int }

// fit returns the line from the first reading, which is nearly all template, to the mean of the readings near
// the last. Those are the closest to the target, and the line is only needed to be exact there.
func fit(readings []reading) Scale {
	if len(readings) < 2 {
		return uncalibrated()
	}
	first, last := readings[0], readings[len(readings)-1]
	var units, tokens, n float64
	for _, r := range readings[1:] {
		if isNear(r.units, last.units) {
			units, tokens, n = units+float64(r.units), tokens+float64(r.tokens), n+1
		}
	}
	units, tokens = units/n, tokens/n

	// A target just above the template leaves no room for a slope. The second probe always has room.
	perUnit := float64(readings[1].tokens-first.tokens) / float64(readings[1].units-first.units)
	if span := units - float64(first.units); span >= minSpan {
		perUnit = (tokens - float64(first.tokens)) / span
	}
	if perUnit < minPerUnit {
		return uncalibrated()
	}
	perUnit = min(perUnit, tokens/units, maxPerUnit)
	return Scale{Overhead: max(tokens-perUnit*units, 0), PerUnit: perUnit, Calibrated: true}
}

// isNear reports whether two sizes are close enough for one to stand for the other.
func isNear(units, other int) bool {
	return math.Abs(float64(units-other)) <= 0.15*float64(max(units, other))
}
