package report

import (
	"strconv"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

func TestOverviews(t *testing.T) {
	var swept, probes []scenario
	for i, requests := range []int{200, 40, 120} {
		s := healthy(requests)
		s.stage.Concurrency, s.stage.Point = 2<<i, &meter.Point{Input: "256\x1b[2J" + strconv.Itoa(i/2), Output: "128", Repeat: 1}
		swept = append(swept, s)
	}
	for _, rate := range []float64{10, 20, 10} {
		s := withObjectives(t)
		s.stage.Rate, s.stage.Concurrency, s.stage.Searching, s.stage.Share = rate, 0, meter.ByRate, rate/20
		probes = append(probes, s)
	}
	searched := resultOf(probes...)
	searched.Capacity = meter.NewCapacity(meter.Search{Unit: meter.ByRate, CostPerHour: 2}, searched.Stages)
	for name, result := range map[string]run.Result{"sweep": resultOf(swept...), "capacity": searched} {
		text := render(t, plainText, result)
		checkPrintable(t, text)
		checkWidth(t, text, 80)
		golden(t, name+".txt", text)
		golden(t, name+".md", render(t, Markdown, result))
	}
}
