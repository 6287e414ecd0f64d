package ui

import (
	"testing"
	"time"
)

func TestDemandLapsesAndWakesWhatWaits(t *testing.T) {
	var d demand
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	if d.lapsed(start) == nil {
		t.Fatal("there is demand before any page has asked")
	}
	d.renew(start)
	if since := d.renew(start.Add(demandLasts)); !since.Equal(start) || d.lapsed(start.Add(2*demandLasts)) != nil {
		t.Fatalf("asking in time made a break, at %s", since)
	}

	later := start.Add(3 * demandLasts)
	renewed := d.lapsed(later)
	if renewed == nil {
		t.Fatal("demand did not lapse")
	}
	if since := d.renew(later); !since.Equal(later) {
		t.Errorf("demand is since %s, want since its return", since)
	}
	select {
	case <-renewed:
	default:
		t.Error("its return woke nothing")
	}
}
