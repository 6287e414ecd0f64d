package report

import (
	"math"
	"time"

	"tokenmeter/internal/view"
)

// Cost puts a forecast into words, no more exactly than it deserves.
func Cost(takes time.Duration, tokens int) string {
	const inMinutesFrom = 100 * time.Second
	length := view.Grouped(int(max(math.Round(takes.Seconds()), 1))) + " s"
	if takes >= inMinutesFrom {
		length = view.Grouped(int(math.Round(takes.Minutes()))) + " minutes"
	}
	unit := math.Pow10(max(int(math.Log10(float64(max(tokens, 1))))-1, 0))
	return "about " + length + " and " + view.Grouped(int(unit*math.Round(float64(tokens)/unit))) + " tokens"
}
