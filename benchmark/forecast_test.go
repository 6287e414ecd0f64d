package benchmark

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestARunSaysWhatItWillTake(t *testing.T) {
	forecast := regexp.MustCompile(`This will take about (\d+) s and ([\d,]+) tokens`)
	for args, endsItself := range map[string]bool{"": false, "-c 4 -n 200": false, "-c 4 -d 20s": false, "-c 4": true, "--rate 20 --arrival constant": true} {
		result, _, notes := commandAndNotes(t, Bench, caching, args+" --input-tokens 100 --output-tokens 30")
		said := forecast.FindStringSubmatch(notes)
		if said == nil || strings.Contains(notes, "until the figures are precise") != endsItself {
			t.Fatalf("%q says:\n%s", args, notes)
		}
		stage := result.Get("stages.0")
		took := stage.Get("lead.ramp_s").Num + stage.Get("lead.warmup_s").Num + stage.Get("window_s").Num
		for i, actual := range []float64{took, took * stage.Get("requests_per_s").Num * 130} {
			if figure, _ := strconv.ParseFloat(strings.ReplaceAll(said[i+1], ",", ""), 64); figure < 0.8*actual || figure > 1.25*actual {
				t.Errorf("%q said %q, and %s was %.0f", args, said[0], said[i+1], actual)
			}
		}
	}
}

func TestRowsLeftUnsentAreNoted(t *testing.T) {
	const note = "Measured the first 20 of the dataset's 50 rows. To send them all, give -n 50"
	for _, tc := range []struct {
		rows  int
		flags string
		noted bool
	}{{50, "", true}, {50, "-n 20", false}, {20, "", false}} {
		result, _, notes := commandAndNotes(t, Bench, caching, tc.flags+" --output-tokens 5 --dataset "+rows(t, tc.rows, `{"prompt":"# words"}`))
		near(t, result, 0, map[string]float64{"stages.0.requests.ok": 20})
		if tc.noted && !strings.Contains(notes, note) || !tc.noted && strings.Contains(notes, "Measured the first") {
			t.Errorf("%d rows with %q:\n%s", tc.rows, tc.flags, notes)
		}
	}
}
