package top

import (
	"math"
	"strings"
)

// nearlyFull is the share from which a bar may look full.
const nearlyFull = 0.95

// bar draws a share from 0 to 1. Its two parts differ in shape, for terminals with no colour.
func bar(share float64, width int, t tone) line {
	filled := level(share, 1, width)
	if share < nearlyFull {
		filled = min(filled, width-1)
	}
	return join(t.of(strings.Repeat("■", filled)), quiet.of(strings.Repeat("·", width-filled)))
}

// level says how many of some steps a value fills. Only zero fills none.
func level(value, top float64, steps int) int {
	if value <= 0 {
		return 0
	}
	return max(1, int(math.Round(min(value/top, 1)*float64(steps))))
}

// sparkline draws values from zero to their highest. A gap is blank.
func sparkline(values []float64) string {
	blocks := []rune("▁▂▃▄▅▆▇") // a full block would touch the row above
	top := highest(values)
	drawn := make([]rune, len(values))
	for i, value := range values {
		drawn[i] = ' '
		if !math.IsNaN(value) {
			drawn[i] = blocks[level(value, top, len(blocks)-1)]
		}
	}
	return string(drawn)
}

func highest(values []float64) (top float64) {
	for _, value := range values {
		if !math.IsNaN(value) {
			top = max(top, value)
		}
	}
	return top
}

// roundUp returns a round number for the top of a scale.
func roundUp(value float64) float64 {
	if value <= 1 {
		return 1
	}
	unit := math.Pow10(int(math.Log10(value)))
	for _, multiple := range []float64{1, 1.5, 2, 3, 4, 5, 6, 8} {
		if top := math.Ceil(multiple * unit); top >= value {
			return top
		}
	}
	return 10 * unit
}

// area draws values in braille, two to a character, filled from zero to top. Zero is the
// lowest dot, so that it differs from a gap, which has none.
func area(values []float64, top float64, height int) []string {
	const empty, dotsHigh = '\u2800', 4
	// The dots of each side of a character that fill it to a height.
	fills := [2][dotsHigh + 1]rune{{0, 0x40, 0x44, 0x46, 0x47}, {0, 0x80, 0xa0, 0xb0, 0xb8}}
	lines := make([]string, height)
	for y := range lines {
		cells := make([]rune, len(values)/2)
		for x, value := range values {
			if !math.IsNaN(value) {
				dots := 1 + level(value, top, dotsHigh*height-1) - dotsHigh*(height-1-y)
				cells[x/2] |= fills[x%2][min(max(dots, 0), dotsHigh)]
			}
		}
		for x, dots := range cells {
			cells[x] = ' '
			if dots != 0 {
				cells[x] = empty + dots
			}
		}
		lines[y] = string(cells)
	}
	return lines
}
