package config

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"tokenmeter/internal/workload"
)

// These are the forms that a value has after any command's flag, and in a file.

// ParseTime reads a time that is not negative.
func ParseTime(text string) (time.Duration, error) {
	const longest = 365 * 24 * time.Hour
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 || value > longest {
		return 0, errors.New("want a time with a unit, such as 500ms, 30s or 5m")
	}
	return value, nil
}

// FormatTime is the reverse of ParseTime.
func FormatTime(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return d.String()
}

// ParseCount reads a whole number above zero, which may be in thousands, as in 2k.
func ParseCount(text string) (int, error) {
	value, err := strconv.Atoi(workload.ExpandThousands(text))
	if err != nil || value < 1 {
		return 0, errors.New("want a whole number, 1 or more")
	}
	return value, nil
}

// ParseNumber reads a number within bounds.
func ParseNumber(text string, low, high float64) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if inRange := value >= low && value <= high; err != nil || !inRange {
		return 0, fmt.Errorf("want a number from %s to %s", FormatNumber(low), FormatNumber(high))
	}
	return value, nil
}

// FormatNumber writes a number with no exponent.
func FormatNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
