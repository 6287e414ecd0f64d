package cli_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
)

func TestUIShowsALedgerWhileItIsWritten(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "ledger.db")
	p := openUI(t, "--db", file, "--prices", writeFile(t, "models: {m0: {price: {input: 1000, output: 2000}}}"))
	contains(t, p.call(503, "GET", "/api/usage", nil), "no such file")

	writer, err := ledger.Open(file, ledger.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	hasJSON(t, p.call(200, "GET", "/api/usage", nil), "requests", "0", `cards.#(label=="Input tokens").value`, `"-"`)

	now := time.Now()
	add := func(age time.Duration, model string, source meter.Source) {
		writer.Add(&meter.Entry{
			Time: now.Add(-age), Model: model, Caller: "ann", Outcome: meter.OK, Times: map[meter.Key]float64{meter.TTFT: 20},
			Input: meter.Count{N: 100, Source: meter.Server}, Output: meter.Count{N: 10, Source: source},
		})
	}
	add(72*time.Hour, "m0", meter.Server)
	add(0, "m0", meter.Estimate)
	for i := range 7 {
		add(0, fmt.Sprint("m", i), meter.Server)
	}
	week := p.await("/api/usage?days=7&step=day&by=key&zone=Asia/Kolkata", "requests", "9")
	hasJSON(t, week, "times.#", "7", "charts.0.series.#.name", `["ann"]`, "charts.0.series.0.values.#(>0)#", "[1,8]")

	day := p.call(200, "GET", "/api/usage", nil)
	hasJSON(t, day, "requests", "8", "times.#", "24",
		`cards.#(label=="Input tokens").value`, `"800"`, `cards.#(label=="Output tokens").value`, `"~80"`, `cards.#(label=="Cost").value`, `"~0.2400+"`,
		"charts.1.unit", `"tokens, partly estimated"`, "charts.1.series.#.name", `["m0","m1","m2","m3","3 others"]`,
		"charts.1.series.4.values.#(>0)#", "[30]", "charts.3.series.0.values.0", "null", "charts.3.series.0.values.#(>0)#", "[20]",
		"tables.0.rows.#", "7", "tables.1.rows.0.cells.0", `"ann"`)
	contains(t, gjson.Get(day, "notes").Raw, "estimates for 1 of 8", "no price for m1")

	for _, query := range []string{"days=0", "days=999&step=day", "days=90", "step=second", "by=outcome", "zone=Mars/Olympus"} {
		p.call(400, "GET", "/api/usage?"+query, nil)
	}
}

func TestUIExplainsAsTheCommandDoes(t *testing.T) {
	t.Parallel()
	file := delayedLedger(t, time.Now().Truncate(time.Minute).Add(-10*time.Minute), "m", "batch")
	want := gjson.Get(tokenmeter(t, "usage", file, "--explain", "--json").exits(0).stdout, "episodes.0")
	hasJSON(t, openUI(t, "--db", file).call(200, "GET", "/api/usage?step=minute", nil),
		"times.#", "60", "charts.0.series.0.values.#(>0)#", "[240,240,240]",
		"explanation.episodes.0.finding", `"Long prompts from batch delayed app and web."`, "explanation.episodes.0.replay", want.Get("replay").Raw,
		"tables.2.rows.#.cells.0", `["0-255","16384-32767"]`, "tables.3.rows.0.cells.1", `"batch"`)
}

func TestUIRefusesPricesWithoutALedger(t *testing.T) {
	tokenmeter(t, "ui", "--prices", "prices.yaml").exits(2, "--db")
}
