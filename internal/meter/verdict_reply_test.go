package meter

import (
	"fmt"
	"slices"
	"testing"
)

func TestFinishReasonsCountFailuresAndNoWarmup(t *testing.T) {
	r := steadyRun()
	r.first(10, func(r *Record) { r.FinishReason = "length" })
	r.first(3, func(r *Record) { r.Outcome, r.FinishReason = StreamError, "abort" })
	r.records[0].Warmup = true
	same(t, "reasons", r.summary().Requests.FinishReasons, map[string]int{"length": 7, "abort": 2})
}

func TestFinishReasonsAreBoundedInAnyOrder(t *testing.T) {
	r := steadyRun()
	r.each(func(r *Record) { r.FinishReason = fmt.Sprintf("r%02d", r.Index%100) })
	want := map[string]int{otherReasons: 200 - 2*maxFinishReasons}
	for i := range maxFinishReasons {
		want[fmt.Sprintf("r%02d", i)] = 2
	}
	same(t, "reasons", r.summary().Requests.FinishReasons, want)
	slices.Reverse(r.records)
	same(t, "reasons in reverse", r.summary().Requests.FinishReasons, want)
}
