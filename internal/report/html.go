package report

import (
	"crypto/sha256"
	_ "embed" // for the page and its bundle
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"iter"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// The script and the styles are built from web/.
var (
	//go:embed html/page.tmpl
	htmlTemplate string
	//go:embed html/report.js
	htmlScript string
	//go:embed html/report.css
	htmlStyles string
)

// An htmlPage is what the template is given. Every word and table is in the page itself, so
// it reads with scripts off; the script adds the charts.
type htmlPage struct {
	Policy string
	Script template.JS
	Styles template.CSS

	Title, Server, Started string
	Simulated              bool
	Lead                   htmlLead
	Overview               *htmlOverview
	Stages                 []htmlStage
	Command                []string
	Setting                []htmlFact
	Metrics                []meter.Metric
}

// HTML writes a run as one page that needs no network. It reads the folder's records and
// observations once, in bounded memory, and writes nothing if they are damaged. The result
// holds the folder's stages from the index first on.
func HTML(w io.Writer, folder *runfolder.Folder, result runfolder.Result, first int) error {
	details, err := detailStages(result.Stages, first, folder.Records(), folder.Observations())
	if err != nil {
		return err
	}
	return writeHTML(w, folder.Manifest, result, details)
}

// detailLimits shares the page's size among the stages.
func detailLimits(stages int) meter.Limits {
	share := func(total, least, most int) int { return min(max(total/max(stages, 1), least), most) }
	return meter.Limits{Steps: share(1200, 24, 200), Requests: share(1200, 20, 240), Engines: 4}
}

func detailStages(
	stages []meter.Summary, first int, records iter.Seq2[*meter.Record, error], observations iter.Seq2[*meter.Observation, error],
) ([]meter.Detail, error) {
	detailers := make([]*meter.Detailer, len(stages))
	for i := range stages {
		detailers[i] = meter.NewDetailer(&stages[i], detailLimits(len(stages)))
	}
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		if i := r.Stage - first; i >= 0 && i < len(stages) {
			detailers[i].Add(r)
		}
	}
	for o, err := range observations {
		if err != nil {
			return nil, err
		}
		if i := o.Stage - first; i >= 0 && i < len(stages) {
			detailers[i].Observe(o)
		}
	}
	details := make([]meter.Detail, len(stages))
	for i, d := range detailers {
		details[i] = d.Detail()
	}
	return details, nil
}

func writeHTML(w io.Writer, manifest runfolder.Manifest, result runfolder.Result, details []meter.Detail) error {
	page, err := template.New("page").Funcs(template.FuncMap{"json": chartJSON}).Parse(htmlTemplate)
	if err != nil {
		return err
	}
	view := htmlPage{
		Policy: HTMLPolicy(),
		Script: template.JS(htmlScript), Styles: template.CSS(htmlStyles),

		Title:     "Benchmark",
		Server:    joined(result.Target.Engine+" "+result.Target.EngineVersion, result.Target.URL),
		Started:   result.Started.UTC().Format("2 January 2006, 15:04 MST"),
		Simulated: result.Target.Simulated,
		Lead:      newLead(result),
		Overview:  newHTMLOverview(result),
		Command:   commandWords(manifest.Command),
		Setting:   settingFacts(manifest),
		Metrics:   metricsIn(result.Stages),
	}
	for i := range result.Stages {
		if i > 0 || !nothingMeasured(&result.Stages[i]) {
			view.Stages = append(view.Stages, newHTMLStage(result, i, &details[i]))
		}
	}
	if len(result.Stages) > 0 && joined(result.Stages[0].Model) != "" {
		view.Title = joined(result.Stages[0].Model)
	}
	return page.Execute(w, view)
}

// HTMLPolicy returns the content security policy of a report: its own script and styles, and nothing else.
func HTMLPolicy() string {
	return fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
		policyHash(htmlScript), policyHash(htmlStyles))
}

func policyHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// commandWords splits a command after each space and around each newline, and loses neither,
// so that a copy of it runs.
func commandWords(command string) (words []string) {
	for line := range strings.Lines(command) {
		text, broken := strings.CutSuffix(line, "\n")
		for word := range strings.SplitAfterSeq(text, " ") {
			if word != "" {
				words = append(words, visible(word))
			}
		}
		if broken {
			words = append(words, "\n")
		}
	}
	return words
}

func settingFacts(m runfolder.Manifest) []htmlFact {
	client := m.Environment
	return htmlFacts(
		newFact("Sent from", client.OS+"/"+client.Arch, plural(client.CPUs, "CPU")),
		newFact("Measured by", "tokenmeter "+m.Version),
	)
}

// metricsIn lists the metrics that the page may name.
func metricsIn(stages []meter.Summary) (metrics []meter.Metric) {
	for _, m := range meter.Metrics() {
		shown := m.Key == meter.TTFT || m.Key == meter.TPOT || m.Key == meter.E2E
		for i := range stages {
			shown = shown || stages[i].Metrics[m.Key] != nil
		}
		if shown {
			metrics = append(metrics, m)
		}
	}
	return metrics
}
