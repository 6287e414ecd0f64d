package compare

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseThresholds(t *testing.T) {
	for text, want := range map[string]string{
		"ttft.p99>+10%": "[ttft.p99>+10%]",
		"TTFT_ms.P50 > .5 % , output_tokens_per_s<-5%": "[ttft.p50>+0.5% output_tokens_per_s<-5%]",
		"failed_share>+0%":            "[failed_share>+0%]",
		"":                            "is not a threshold",
		"ttft.p99>+10%,":              "is not a threshold",
		"ttft>+10%":                   "needs a statistic, as in ttft.p50",
		"ttft.p42>+10%":               "names no metric",
		"ttft.p99>+10":                "needs a change in percent",
		"ttft.p99<+10%":               "should use >+",
		"ttft.p99>-10%":               "should use >+",
		"output_tokens_per_s<5%":      "should use <-",
		"output_tokens_per_s>+5%":     "should use <-",
		"output_tokens_per_s<-100%":   "can never be passed",
		"decode_tokens_per_s.p10<-5%": "[decode_tokens_per_s.p10<-5%]",
	} {
		if got := fmt.Sprint(ParseThresholds(text)); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestGrammarNamesEveryMetric(t *testing.T) {
	for _, m := range append(metrics(), capacityMetrics()...) {
		for part := range strings.SplitSeq(m.name, ".") {
			if !strings.Contains(thresholdGrammar, part) {
				t.Errorf("the grammar lacks %s", part)
			}
		}
	}
}

func FuzzParseThresholds(f *testing.F) {
	f.Add("ttft.p99>+10%,output_tokens_per_s<-5%")
	f.Add("e2e_ms.mean > .5%")
	f.Fuzz(func(t *testing.T, text string) {
		thresholds, err := ParseThresholds(text)
		if err != nil && !strings.HasSuffix(err.Error(), thresholdGrammar) {
			t.Fatalf("no grammar in %v", err)
		}
		for _, threshold := range thresholds {
			if again, err := ParseThresholds(threshold.String()); err != nil || again[0] != threshold {
				t.Fatalf("%v came back as %v, %v", threshold, again, err)
			}
			if threshold.passedBy(0) {
				t.Fatalf("%v is passed by no change", threshold)
			}
		}
	})
}
