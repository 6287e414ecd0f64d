package cli_test

import (
	"encoding/csv"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
)

const ledgerPrices = "models:\n  small:\n    price: {input: 2, cached_input: 0.5, output: 10}\n"

func ledgerOf(t *testing.T, entries ...meter.Entry) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokenmeter.db")
	w, err := ledger.Open(path, ledger.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		w.Add(&e)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

// replicaLedgers returns two files that hold four requests over two days.
func replicaLedgers(t *testing.T) (first, second string) {
	t.Helper()
	start := time.Date(2026, 3, 1, 23, 0, 0, 0, time.UTC)
	told := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }
	return ledgerOf(t,
			meter.Entry{
				Time: start, Model: "small", Caller: "team-a", Outcome: meter.OK, Input: told(1000), Cached: told(800), Output: told(100),
				Times: map[meter.Key]float64{meter.TTFT: 10, meter.TPOT: 5, meter.E2E: 505}, Prefixes: []uint64{7, 8}, PromptBytes: 500,
			},
			meter.Entry{Time: start.Add(2 * time.Hour), Model: "large", Outcome: meter.OK, Input: told(50), Output: told(5)},
		), ledgerOf(t,
			meter.Entry{
				Time: start.Add(time.Second), Model: "small", Caller: "team-b", Outcome: meter.CutOff,
				Input: told(2000), Output: meter.Count{N: 40, Source: meter.Estimate}, Times: map[meter.Key]float64{meter.TTFT: 30},
			},
			meter.Entry{Time: start.Add(3 * time.Hour), Model: "down", Caller: "team-a", Outcome: meter.Connect},
		)
}

func TestUsageJSON(t *testing.T) {
	first, second := replicaLedgers(t)
	for _, flag := range []string{"--prices", "--config"} {
		r := tokenmeter(t, "usage", "--db", first, second, first, "--json", flag, writeFile(t, ledgerPrices)).
			exits(0, "estimates for 1 of 4 requests", "no price for large.")
		hasJSON(t, r.stdout,
			"#.model", `["down","large","small"]`, "#.requests", "[1,1,2]",
			"#.input_tokens", "[null,50,3000]", "#.cached_tokens", "[null,null,800]", "#.output_tokens", "[null,5,140]",
			"#.estimated_requests", "[0,0,1]", "#.uncounted_requests", "[1,0,0]",
			"#.ok", "[0,1,1]", "#.cut_off", "[0,0,1]", "#.failed", "[1,0,0]",
			"#.cost", "[null,null,0.0062]", "#.cost_estimated", "[null,null,true]", "#.cost_partial", "[null,null,false]",
			"0.ttft_ms", "null", "2.ttft_ms.p50", "20", "2.e2e_ms.count", "1", "2.key", "")
	}
}

func TestUsagePricesCacheWrites(t *testing.T) {
	told := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }
	for _, c := range []struct {
		hour                  int
		prices, cost, partial string
	}{
		{0, "cache_write: 3.75", "0.07653", "false"},
		{0, "cache_write_1h: 6", "0.06153", "true"},
		{8000, "cache_write: 3.75, cache_write_1h: 6", "0.09453", "false"},
		{8000, "cache_write: 3.75", "0.07653", "true"},
		{20_000, "cache_write_1h: 6", "0.12153", "false"},
	} {
		path := ledgerOf(t, meter.Entry{
			Time: time.Now(), Model: "m", Outcome: meter.OK, Input: told(20_010), CacheWrite: told(20_000), CacheWriteHour: told(c.hour), Output: told(100),
		})
		prices := writeFile(t, "models: {m: {price: {input: 3, output: 15, "+c.prices+"}}}")
		r := tokenmeter(t, "usage", path, "--json", "--prices", prices).exits(0)
		hasJSON(t, r.stdout, "0.cache_write_tokens", "20000", "0.cost", c.cost, "0.cost_partial", c.partial)
		if said := strings.Contains(r.stderr, "add cache_write"); said != (c.partial == "true") {
			t.Errorf("with %s, the notes are %q", c.prices, r.stderr)
		}
	}
}

func TestUsageSetsUnmeteredRequestsApart(t *testing.T) {
	first, second := replicaLedgers(t)
	passed := meter.Entry{Time: time.Now(), Protocol: "/v1/audio/speech", Caller: "team-a", Outcome: meter.Timeout, Unmetered: true}
	third := ledgerOf(t, passed, passed)
	for _, format := range []string{"json", "trace"} {
		r := tokenmeter(t, "usage", first, second, third, "--format", format).exits(0)
		if want := tokenmeter(t, "usage", first, second, "--format", format).stdout; r.stdout != want {
			t.Errorf("got\n%swant\n%s", r.stdout, want)
		}
	}
	tokenmeter(t, "usage", third, "--json").exits(0, "2 requests passed unmetered", "/v1/audio/speech")
	lacks(t, tokenmeter(t, "usage", third, "--key", "team-b").exits(0).stdout, "unmetered")
}

func TestUsageGroupsAndFilters(t *testing.T) {
	first, second := replicaLedgers(t)
	for flags, want := range map[string][]string{
		"--by key,day":                   {"#.key", `[null,"team-a","team-a","team-b"]`, "#.day", `["2026-03-02","2026-03-01","2026-03-02","2026-03-01"]`},
		"--by day --timezone Asia/Tokyo": {"#.day", `["2026-03-02"]`},
		"--by outcome --by hour -m down": {"#.outcome", `["connect"]`, "#.hour", `["2026-03-02T02:00:00Z"]`},
		"--by minute -m small":           {"#.minute", `["2026-03-01T23:00:00Z"]`},
		"--by prompt-size":               {"#.prompt_size", `[null,"0-255","512-1023","1024-2047"]`},
		"--slowest 1":                    {"#.key", `["team-b"]`, "0.wait_ms", "30", "0.e2e_ms", "null", "0.estimated", "true"},
		"--explain":                      {"requests", "4", "episodes", "[]"},
		"--since 2026-03-02":             {"#.model", `["down","large"]`},
		"--until 2026-03-01T23:00:01Z":   {"#.requests", "[1]"},
		"--key team-b --key (none)":      {"#.input_tokens", "[50,2000]"},
		"--model x')OR('1'='1":           {"@this", "[]"},
	} {
		t.Run(flags, func(t *testing.T) {
			hasJSON(t, tokenmeter(t, append([]string{"usage", first, second, "--json"}, strings.Fields(flags)...)...).exits(0).stdout, want...)
		})
	}
}

func TestUsageTable(t *testing.T) {
	first, second := replicaLedgers(t)
	const want = `4 requests from 2026-03-01 23:00:00 UTC to 2026-03-02 02:00:00 UTC

Model  Requests  Input  Cached  Output  Uncounted      Cost
down          1      -       -       -          1         -
large         1     50       -       5          0         -
small         2  3,000     800    ~140          0   ~0.0062
Total         4  3,050     800    ~145          1  ~0.0062+

Model  Cut off  Failed  TTFT p50   p99  TPOT p50   p99  E2E p50  p99
down         0       1         -     -         -     -        -    -
large        0       0         -     -         -     -        -    -
small        1       0      20.0  29.8      5.00  5.00      505  505
Total        1       1      20.0  29.8      5.00  5.00      505  505
`
	contains(t, tokenmeter(t, "usage", first, second, "--prices", writeFile(t, ledgerPrices)).exits(0).stdout,
		want, "+ marks a cost that lacks some requests", "Cost is missing for 1 of 4 requests", "reported for only 1 of 4")

	t.Chdir(filepath.Dir(ledgerOf(t)))
	contains(t, tokenmeter(t, "usage").exits(0).stdout, "No requests")
}

func TestUsageKeepsCallersTextAsText(t *testing.T) {
	path := ledgerOf(t, meter.Entry{Time: time.Now(), Model: "=1+1,\"\n", Caller: "\x1b[2J\u009b\u202e", Outcome: meter.OK, Input: meter.Count{N: 1, Source: meter.Server}})
	for _, format := range []string{"table", "json", "csv"} {
		r := tokenmeter(t, "usage", path, "--by", "model,key", "--since", "1h", "--format", format, "--prices", writeFile(t, ledgerPrices)).exits(0)
		contains(t, r.stdout, "[2J")
		lacks(t, r.stdout+r.stderr, "\x1b", "\u009b", "\u202e")
		if format != "csv" {
			continue
		}
		rows, err := csv.NewReader(strings.NewReader(r.stdout)).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("%v in %s", err, r.stdout)
		}
		for column, want := range map[string]string{"model": `'=1+1,"`, "input_tokens": "1", "output_tokens": "", "cost": "", "ttft_ms_p99": ""} {
			if got := rows[1][slices.Index(rows[0], column)]; got != want {
				t.Errorf("%s is %q, want %q", column, got, want)
			}
		}
	}
}

func TestUsageTrace(t *testing.T) {
	first, second := replicaLedgers(t)
	const want = `{"timestamp":0,"input_length":1000,"output_length":100,"hash_ids":[0,1],"segments":[[0,1000]],"class":"team-a"}
{"timestamp":1000,"input_length":2000,"output_length":40,"class":"team-b"}
{"timestamp":7200000,"input_length":50,"output_length":5}
`
	r := tokenmeter(t, "usage", second, first, "--format", "trace").exits(0, "3 requests, 1 with hash_ids", "Left out 1 request: 1 failed", "2 models")
	if r.stdout != want {
		t.Errorf("got\n%swant\n%s", r.stdout, want)
	}
}

// delayedLedger has three minutes of two callers. In the second, the culprit's prompts hold the engine for 3 s in every 10.
func delayedLedger(t *testing.T, start time.Time, model, culprit string) string {
	t.Helper()
	var entries []meter.Entry
	for i := range 720 {
		caller, input, ttft := []string{"web", "app"}[i%2], 200, 50.0
		if turn := i % 40; i/240 == 1 && turn < 12 {
			ttft += 3000 - 250*float64(turn)
			if turn == 0 {
				caller, input = culprit, 30_000
			}
		}
		entries = append(entries, meter.Entry{
			Time: start.Add(time.Duration(i) * 250 * time.Millisecond), Model: model, Caller: caller, Stream: true, Outcome: meter.OK,
			Input: meter.Count{N: input, Source: meter.Server}, Output: meter.Count{N: 11, Source: meter.Server},
			Times: map[meter.Key]float64{meter.TTFT: ttft, meter.TPOT: 10, meter.E2E: ttft + 100},
		})
	}
	return ledgerOf(t, entries...)
}

func TestUsageExplains(t *testing.T) {
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	t.Chdir(filepath.Dir(delayedLedger(t, start, "it's $(m)", "batch\x1b[2J")))
	text := tokenmeter(t, "usage", "--explain", "--timezone", "Europe/Paris").exits(0).stdout
	contains(t, text, "2026-03-01 13:01 to 13:02 CET", "66 of 720 requests were delayed", "Long prompts from batch", "30,000 prompt tokens",
		`--db tokenmeter.db --since 2026-03-01T13:01:00+01:00 --until 2026-03-01T13:02:00+01:00 --model 'it'\''s $(m)' --format trace |`)
	lacks(t, text, "\x1b")
	hasJSON(t, tokenmeter(t, "usage", "--explain", "--json").exits(0).stdout,
		"episodes.#.cause", `["long_prompts"]`, "episodes.0.callers.#.role", `["caused","suffered","suffered"]`, "episodes.0.callers.#.delayed", "[0,36,30]")
	contains(t, tokenmeter(t, "usage", "--explain", "--until", "2026-03-01T12:01").exits(0).stdout, "No request was delayed")
	contains(t, tokenmeter(t, "usage", "--explain", "--since", "today").exits(0).stdout, "No requests were found")
	for _, format := range []string{"table", "csv"} {
		slowest := tokenmeter(t, "usage", "--slowest", "2", "--format", format).exits(0).stdout
		contains(t, slowest, "12:01:00", "12:01:10", "[2J")
		lacks(t, slowest, "\x1b", "web")
	}
}

func TestUsageBacksUp(t *testing.T) {
	first, second := replicaLedgers(t)
	backup := filepath.Join(t.TempDir(), "backup.db")
	tokenmeter(t, "usage", first, second, "--backup", backup).exits(2, "one whole ledger")
	tokenmeter(t, "usage", first, "--since", "1d", "--backup", backup).exits(2, "drop the other flags")
	tokenmeter(t, "usage", "--db", first, "--backup", backup).exits(0)
	tokenmeter(t, "usage", second, "--backup", backup).exits(2, "name a new file")
	tokenmeter(t, "usage", second+".absent", "--backup", backup+".new").exits(2, "no such file")
	hasJSON(t, tokenmeter(t, "usage", backup, "--json").exits(0).stdout, "#.input_tokens", "[50,1000]")
}

func TestUsageRefusesWrongInput(t *testing.T) {
	t.Chdir(filepath.Dir(ledgerOf(t)))
	priced := func(price string) string { return "--prices " + writeFile(t, "models:\n  m:\n    price: "+price) }
	for flags, want := range map[string]string{
		"--db missing.db":                       "no such file",
		writeFile(t, "notes"):                   "not a tokenmeter ledger",
		writeFile(t, ""):                        "it is empty",
		"--by team":                             "protocol or outcome",
		"--slowest 0":                           "from 1 to",
		"--explain --slowest 3":                 "drop one",
		"--explain --by key":                    "drop --by",
		"--explain --key a":                     "drop --key",
		"--explain --format csv":                "use table or json",
		"--since tomorrow":                      "an age such as 7d",
		"--since 2026-03-01 --until 2026-03-01": "not included",
		"--timezone Mars":                       "Europe/Paris",
		"--format xml":                          "table, json, csv",
		"--format csv --json":                   "drop one",
		"--format trace --by key":               "drop --by",
		"--prices a --config b":                 "drop one",
		priced(""):                              "holds no price",
		priced("{input: 1}"):                    "both input and output",
		priced("{input: $1, output: 2}"):        `line 3: "$1" is not a price`,
		priced("{input: -1, output: 2}"):        "not a price",
		priced("{input: NaN, output: 2}"):       "not a price",
		priced("{input: 1,5, output: 2}"):       "unknown key",
	} {
		if r := tokenmeter(t, append([]string{"usage"}, strings.Fields(flags)...)...).exits(2, want); r.stdout != "" {
			t.Errorf("%s printed %q", flags, r.stdout)
		}
	}
}

func TestUsageLeadsToWhoUsedTheTokens(t *testing.T) {
	t.Chdir(t.TempDir())
	tokenmeter(t, "usage").exits(2, "tokenmeter proxy URL", "--db")
	tokenmeter(t, "usage", ledgerOf(t)).exits(0, "point the clients")

	hashed := ledgerOf(t, meter.Entry{Time: time.Now(), Caller: "4b87f73bc5724f60", Outcome: meter.OK})
	tokenmeter(t, "usage", hashed).exits(0, "add --by key")
	tokenmeter(t, "usage", hashed, "--by", "user").exits(2, "key tells callers apart")
	tokenmeter(t, "usage", hashed, "--by", "model,key").exits(0, `printf %s "$KEY" | sha256sum`, "--caller-header")
	lacks(t, tokenmeter(t, "usage", hashed, "--key", "sk-secret").exits(0, "never the API key").stderr, "sk-secret")

	named, _ := replicaLedgers(t)
	lacks(t, tokenmeter(t, "usage", named, "--by", "key").exits(0).stderr, "hash")
}
