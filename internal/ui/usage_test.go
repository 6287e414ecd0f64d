package ui

import (
	"testing"
	"time"
	_ "time/tzdata"

	"tokenmeter/internal/proxy/ledger"
)

func TestEachPeriodStartsWhereTheLedgersLabelChanges(t *testing.T) {
	for zone, moment := range map[string]string{
		"Asia/Kolkata":     "2026-03-01T12:10:05Z", // half an hour off UTC
		"Europe/Paris":     "2026-10-26T12:00:00Z", // an hour came twice
		"America/Santiago": "2026-09-07T12:00:00Z", // a midnight was skipped
	} {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		now, err := time.Parse(time.RFC3339, moment)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []ledger.Dimension{ledger.ByMinute, ledger.ByHour, ledger.ByDay} {
			starts := periodStarts(step, 3, now.In(location))
			for i, start := range starts[1:] {
				if before := step.Period(start.Add(-time.Second)); before == step.Period(start) || before != step.Period(starts[i]) {
					t.Errorf("%s: the %s at %s does not follow that at %s", zone, step, start, starts[i])
				}
			}
			if last := starts[len(starts)-1]; step.Period(last) != step.Period(now.In(location)) {
				t.Errorf("%s: the last %s starts at %s", zone, step, last)
			}
		}
	}
}
