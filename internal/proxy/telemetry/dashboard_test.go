package telemetry

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
)

// fullPage has every metric and label.
func fullPage(t *testing.T) page {
	t.Helper()
	m, failure := start(t, withGauges()), success()
	failure.Outcome = meter.Timeout
	m.Record(success(), "vllm", "m")
	m.Record(failure, "vllm", "m")
	m.Fault("body")
	return scrape(t, m)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDashboardAsksOnlyForWhatThePageHas(t *testing.T) {
	text := readFile(t, "../../../deploy/grafana-dashboard.json")
	queries := []string{gjson.Get(text, `templating.list.#(name=="model").query`).String()}
	for _, target := range gjson.Get(text, "panels.#.targets|@flatten").Array() {
		legend := regexp.MustCompile(`{{\w+}}`).FindString(target.Get("legendFormat").String())
		queries = append(queries, target.Get("expr").String()+" "+legend)
	}
	if !gjson.Valid(text) || len(queries) < 2 {
		t.Fatal("the dashboard is not JSON with queries")
	}

	var (
		p       = fullPage(t)
		literal = regexp.MustCompile(`"[^"]*"|\$\w+`)
		word    = regexp.MustCompile(`[A-Za-z_]\w*`)
		matcher = regexp.MustCompile(`(\w+)=~?"([^"$]*)"`)
		// PromQL's own words, and the labels that a scrape adds.
		notOurs = strings.Fields("and by histogram_quantile label_values max NaN on or rate sum vector instance job le")
	)
	for _, query := range queries {
		var metrics, labels []string
		for _, name := range word.FindAllString(literal.ReplaceAllString(query, ""), -1) {
			family, isBucket := strings.CutSuffix(name, "_bucket")
			switch {
			case p[family] != nil && isBucket == (p[family].GetMetric()[0].GetHistogram() != nil):
				metrics = append(metrics, family)
			// Elsewhere the library may be unable to read a process's memory without cgo.
			case strings.HasPrefix(name, "process_") && runtime.GOOS != "linux":
			case !slices.Contains(notOurs, name):
				labels = append(labels, name)
			}
		}
		if len(metrics) == 0 {
			t.Errorf("%q: names no metric of the page", query)
		}
		for _, metric := range metrics {
			for _, label := range labels {
				values := p.totals(metric, label)
				if delete(values, ""); len(values) == 0 {
					t.Errorf("%q: %s is neither a metric nor a label of %s", query, label, metric)
				}
			}
		}
		for _, match := range matcher.FindAllStringSubmatch(query, -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				if !slices.ContainsFunc(metrics, func(metric string) bool {
					_, found := p.totals(metric, match[1])[value]
					return found
				}) {
					t.Errorf("%q: no series has %s=%q", query, match[1], value)
				}
			}
		}
	}
}

func TestManualNamesEveryMetric(t *testing.T) {
	manual := readFile(t, "../../../docs/proxy-metrics.md")
	for name := range fullPage(t) {
		ours := strings.HasPrefix(name, "gen_ai_") || strings.HasPrefix(name, "tokenmeter_")
		if ours && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual does not name %s", name)
		}
	}
}
