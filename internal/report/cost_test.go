package report

import (
	"testing"
	"time"
)

func TestCostIsNoMoreExactThanItDeserves(t *testing.T) {
	for want, got := range map[string]string{
		"about 1 s and 0 tokens":                Cost(0, 0),
		"about 99 s and 87 tokens":              Cost(99*time.Second, 87),
		"about 2 minutes and 130,000 tokens":    Cost(100*time.Second, 126_400),
		"about 60 minutes and 1,000,000 tokens": Cost(time.Hour, 999_000),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
