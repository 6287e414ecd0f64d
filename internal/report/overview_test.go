package report

import (
	"strconv"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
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
	for name, result := range map[string]runfolder.Result{"sweep": resultOf(swept...), "capacity": searched} {
		text := render(t, plainText, result)
		checkPrintable(t, text)
		checkWidth(t, text, 80)
		golden(t, name+".txt", text)
		golden(t, name+".md", render(t, Markdown, result))
	}
}

func TestASweepOfEmbeddingsShowsTexts(t *testing.T) {
	s := healthy(8)
	s.stage.Point = &meter.Point{Repeat: 1}
	result := resultOf(s, s)
	for i := range result.Stages {
		stage := &result.Stages[i]
		stage.BatchSize, stage.TextsPerSecond, stage.OutputTokensPerSecond = 4, new(777.0), nil
	}
	if text := render(t, plainText, result); !strings.Contains(text, "texts/s") || !strings.Contains(text, " 777 ") {
		t.Errorf("the table has no texts a second:\n%s", text)
	}
	if line := StageLine(1, 2, &result.Stages[0]); !strings.Contains(line, "777 texts/s") {
		t.Errorf("got %q", line)
	}
}
