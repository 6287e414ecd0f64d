package ui

import (
	"fmt"
	"testing"
	"time"

	"tokenmeter/internal/report"
)

func TestALongRunKeepsItsWholeSpanInBoundedMemory(t *testing.T) {
	const length = 10 * time.Hour
	j := &job{step: firstSampleStep}
	for at := time.Duration(0); at < length; at += firstSampleStep {
		j.observe(report.Status{}, at)
	}
	for i := range 2 * mostNotes {
		j.note(fmt.Sprint("note ", i))
	}
	view := j.view()
	n := len(view.Times)
	if n < mostSamples/2 || n > mostSamples || view.Times[0] > length.Seconds()/100 || view.Times[n-1] < 0.99*length.Seconds() {
		t.Errorf("%d samples, from %g s to %g s", n, view.Times[0], view.Times[n-1])
	}
	if len(view.Notes) != mostNotes || view.Notes[mostNotes-1] != fmt.Sprint("note ", 2*mostNotes-1) {
		t.Errorf("the notes are %q", view.Notes)
	}
}
