package meter

import (
	"go/ast"
	"go/parser"
	"go/token"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tokenmeter/internal/enginemetrics"
)

// A threshold sets up a steady run with some quantity at n. At quiet there is no
// finding with the code, or only a note where quietNote is set; at loud there is.
type threshold struct {
	name, code  string
	severity    Severity
	quiet, loud int
	quietNote   bool
	says        string
	set         func(r *run, n int)
}

func everyRecord(change func(r *Record, n int)) func(*run, int) {
	return func(r *run, n int) { r.each(func(record *Record) { change(record, n) }) }
}

func nRecords(change func(*Record)) func(*run, int) {
	return func(r *run, n int) { r.first(n, change) }
}

func endedBy(reason Reason) func(*run, int) {
	return func(r *run, n int) { r.ending.Reason = []Reason{EndedByBudget, reason}[n] }
}

// lastWaits delays the last request, which is due 199 s into the schedule.
func lastWaits(limit int, wait func(Micros) Wait) func(*run, int) {
	return func(r *run, n int) {
		r.stage.Rate, r.stage.Concurrency = 1, limit
		r.each(func(r *Record) { r.Wait = &Wait{} })
		*r.records[199].Wait = wait(Micros(n) * ms)
		r.records[199].Start += Micros(n) * ms
	}
}

// burst makes an answer of 10 s whose events all come at its end.
func burst(r *Record, events int, gap Micros) { *r = answer(r.Start, 10*second, gap, events) }

func thresholds() []threshold {
	fail := nRecords(func(r *Record) { r.Outcome, r.Error = HTTP, "busy" })
	return slices.Concat(steadyThresholds(), replicaThresholds(), answerThresholds(), []threshold{
		{"stall", "client_lag", Invalid, 100, 101, false, "101 ms", func(r *run, n int) { r.ending.LongestStall = Micros(n) * ms }},
		{"TTFT by 1%", "client_lag", Invalid, 1990, 2010, false, "TTFT", everyRecord(func(r *Record, n int) { r.Uncertainty.FirstOutput = Micros(n) })},
		{"TTFT by 1 ms", "client_lag", Invalid, 990, 1010, false, "TTFT",
			everyRecord(func(r *Record, n int) { r.FirstOutput, r.Uncertainty.FirstOutput = new(5*ms), Micros(n) })},
		{"TTFT's tail", "client_lag", Invalid, 1, 3, false, "TTFT p99",
			nRecords(func(r *Record) { r.FirstOutput, r.Uncertainty.FirstOutput = new(250*ms), 50*ms })},
		{"TPOT by 1%", "client_lag", Invalid, 7900, 7940, false, "TPOT", everyRecord(func(r *Record, n int) { r.Uncertainty.LastOutput = Micros(n) })},
		{"TPOT by 0.05 ms", "client_lag", Invalid, 4900, 5000, false, "TPOT",
			everyRecord(func(r *Record, n int) { *r = answer(r.Start, second, ms, 100); r.Uncertainty.LastOutput = Micros(n) })},
		{"e2e by 1%", "client_lag", Invalid, 9900, 9940, false, "End to end", everyRecord(func(r *Record, n int) { r.Uncertainty.End = Micros(n) })},

		{"empty streams", "load_not_reached", Invalid, 52, 53, false, "a core of its own", everyRecord(func(r *Record, n int) { r.Idle = Micros(n) * ms })},
		{"empty beside short requests", "load_not_reached", Invalid, 1000, 1001, false, "opened again",
			everyRecord(func(r *Record, n int) { r.End, r.Idle, r.Connect = 2*ms, Micros(n), new(Micros(900)) })},
		{"late", "load_not_reached", Invalid, 9949, 9951, false, "fell behind", lastWaits(8, func(m Micros) Wait { return Wait{Late: m} })},
		{"slow connections", "load_not_reached", Invalid, 9949, 9951, false, "opened too slowly", lastWaits(0, func(m Micros) Wait { return Wait{Connect: m} })},
		{"the cap", "load_not_reached", Note, 9949, 9951, false, "cap of 8", lastWaits(8, func(m Micros) Wait { return Wait{Cap: m} })},
		{"unsent", "load_not_reached", Invalid, 10, 11, false, "200 of 211",
			func(r *run, n int) { r.stage.Rate, r.stage.Concurrency, r.ending.Unsent = 1, 0, n }},

		{"cached", "cache_hits", Invalid, 41, 43, false, "11%", func(r *run, n int) {
			r.stage.TemplateTokens = 20
			r.each(func(r *Record) { r.Cached = Count{n, Server} })
		}},

		{"an engine that hides hits", "cache_unknown", Note, 0, 1, false, "up to 12% too high",
			func(r *run, n int) { r.stage.HidesCache, r.stage.TemplateTokens = n == 1, 20 }},
		{"a prompt that may repeat", "cache_unknown", Note, 0, 1, false, "1 of 200", nRecords(func(r *Record) { r.MayRepeat = true })},

		{"by the engine's counters", "cache_hits", Invalid, 21, 23, false, "12%",
			func(r *run, n int) {
				r.scrape(counting(enginemetrics.CacheHits, float64(n)), counting(enginemetrics.CacheQueries, 200))
			}},
		{"beyond the plan", "cache_hits", Invalid, 121, 123, false, "own sharing",
			everyRecord(func(r *Record, n int) { r.PlannedCache, r.Cached = 0.5, Count{n, Server} })},
		{"short of the plan", "cache_misses", Note, 63, 65, false, "where 75% repeats",
			everyRecord(func(r *Record, n int) { r.PlannedCache, r.Cached = 0.75, Count{150 - n, Server} })},
		{"a context that was dropped", "context_not_kept", Note, 14, 15, false, "context of 200 tokens", func(r *run, n int) {
			r.stage.Point = &Point{Depth: new(200)}
			r.each(func(r *Record) { r.PlannedCache, r.Cached = 0.9, Count{100 - n, Server} })
		}},
		{"a second lap", "dataset_reused", Note, 0, 1, false, "1 of 200", nRecords(func(r *Record) { r.Reused = true })},
		{"many rows again, and no word of the cache", "dataset_reused", Invalid, 20, 21, true, "21 of 200", func(r *run, n int) {
			r.stage.OwnPrompts = true
			r.each(func(r *Record) { r.Cached = Count{} })
			r.first(n, func(r *Record) { r.Reused = true })
		}},
		{"answers too short for an objective", "objective_untested", Invalid, 100, 101, false, "101 of 200", func(r *run, n int) {
			r.stage.Objectives = Objectives{{metric: Lookup(TPOT), limit: 50}}
			for i := range n { // spread out, so that they are no drift
				short := &r.records[i*200/n]
				short.Gaps, short.Output.N, short.Asked.Output = nil, 1, 1
			}
		}},
		{"more tokens", "other_traffic", Note, 102, 103, false, "20600 output tokens",
			func(r *run, n int) { r.scrape(counting(enginemetrics.OutputTokens, float64(n))) }},
		{"many more tokens", "other_traffic", Invalid, 125, 126, true, "25200 output tokens",
			func(r *run, n int) { r.scrape(counting(enginemetrics.OutputTokens, float64(n))) }},
		{"fewer tokens", "engine_metrics", Note, 98, 97, false, "each replica",
			func(r *run, n int) { r.scrape(counting(enginemetrics.OutputTokens, float64(n))) }},
		{"a restart", "engine_metrics", Note, 0, 1, false, "began again", func(r *run, n int) { r.scrape().scrapes[9].Restarted = n == 1 }},
		{"a failed scrape", "engine_metrics", Note, 0, 1, false, "1 of 201 scrapes", func(r *run, n int) {
			r.scrape().scrapes[200].State = []enginemetrics.State{enginemetrics.Up, enginemetrics.Down}[n]
		}},

		{"most answers", "buffered_stream", Invalid, 100, 101, false, "101 of 200", func(r *run, n int) {
			for i := range n { // spread out, so that they are no drift
				burst(&r.records[i*200/n], 100, 0)
			}
		}},
		{"long answers", "buffered_stream", Invalid, 15, 16, false, "all at once", everyRecord(func(r *Record, n int) { burst(r, n, 0) })},
		{"mean gap", "buffered_stream", Invalid, 1000, 999, false, "all at once", everyRecord(func(r *Record, n int) { burst(r, 100, Micros(n)) })},
		{"2% of e2e", "buffered_stream", Invalid, 520, 500, false, "all at once", everyRecord(func(r *Record, n int) { burst(r, 401, Micros(n)) })},
		{"the server's decode time", "buffered_stream", Invalid, 199, 201, false, "all at once",
			everyRecord(func(r *Record, n int) {
				burst(r, 100, 0)
				r.Server.Decode, r.Span.Basis = new(Micros(n)*ms), AtOnce // a TPOT of zero would be a mismatch
			})},

		{"lumps", "buffered_stream", Invalid, 100, 101, false, "in lumps", nRecords(func(r *Record) { r.Span.Basis = InLumps })},
		{"a TPOT that is withheld", "tokens_held_back", Note, 0, 1, false, "1 of 200", nRecords(func(r *Record) { r.Span.Basis = Unplaced })},
		{"tokens before the first output", "tokens_held_back", Note, 20, 21, false, "21 of 200",
			nRecords(func(r *Record) { r.Span = TokenSpan{Mark{208 * ms, 2}, Mark{992 * ms, 100}, ByUsage} })},
		{"a slower engine", "tpot_mismatch", Invalid, 88, 90, false, "9.0 ms by the engine",
			func(r *run, n int) { r.scrape(timing(enginemetrics.TPOT, 1, float64(n)/10)) }},
		{"a faster engine", "tpot_mismatch", Invalid, 73, 72, false, "7.2 ms by the engine",
			func(r *run, n int) { r.scrape(timing(enginemetrics.TPOT, 1, float64(n)/10)) }},

		{"interrupted", "incomplete", Invalid, 0, 1, false, "interrupted", endedBy(Interrupted)},
		{"killed", "incomplete", Invalid, 0, 1, false, "killed", endedBy(Killed)},
		{"failing", "incomplete", Invalid, 0, 1, false, "stopped early", endedBy(ServerFailing)},
		{"lost record", "incomplete", Invalid, 200, 201, false, "only 200", func(r *run, n int) { r.ending.Sent = n }},
		{"nothing sent", "incomplete", Invalid, 199, 200, false, "No request started", nRecords(func(r *Record) { r.Warmup = true })},
		{"cut off in mid-answer", "incomplete", Invalid, 2, 3, false, "3 of 200", nRecords(func(r *Record) { r.Outcome = CutOff })},
		{"cancelled as planned", "incomplete", Note, 199, 200, false, "as planned", nRecords(func(r *Record) { r.Outcome, r.Cancelled = CutOff, true })},
		{"nothing finished", "incomplete", Invalid, 200, 199, true, "No request finished", func(r *run, n int) {
			r.each(func(r *Record) { r.Outcome, r.Cancelled = CutOff, r.Index < n })
		}},
		{"stalled", "incomplete", Invalid, 0, 1, false, "sent nothing", endedBy(Stalled)},
		{"cut off in silence", "incomplete", Invalid, 2, 3, false, "3 of 200", nRecords(func(r *Record) { *r = Record{Outcome: CutOff, End: second} })},

		{"a slow death", "dropped_connections", Note, 250, 251, false, "200 of 200", everyRecord(func(r *Record, n int) { r.Resent, r.Lost = true, Micros(n)*ms })},
		{"any", "failures", Note, 0, 1, false, "1 http (busy)", fail},
		{"over 1%", "failures", Invalid, 2, 3, true, "3 of 200", fail},

		{"not forced", "output_short", Note, 90, 89, false, "asked 100 tokens, got 89", everyRecord(func(r *Record, n int) { r.Output.N = n })},
		{"forced", "output_short", Invalid, 90, 89, false, "ignore_eos", func(r *run, n int) {
			r.stage.ForcedLength = true
			r.each(func(r *Record) { r.Output.N = n })
		}},
		{"cut where nothing marks the end", "output_short", Invalid, 2, 3, false, "3 of 200", func(r *run, n int) {
			r.stage.ForcedLength, r.stage.Protocol = true, "triton-http"
			r.each(func(r *Record) { r.FinishReason = "" })
			r.first(n, func(r *Record) { r.Output.N = 50 })
		}},
		{"forced but estimated", "output_short", Note, 90, 89, false, "by estimate", func(r *run, n int) {
			r.stage.ForcedLength = true
			r.each(func(r *Record) { r.Output = Count{n, Estimate} })
		}},
		{"counts that are a little off", "usage_mismatch", Note, 0, 1, false, "1 of 200", nRecords(func(r *Record) { r.UnexplainedTokens = 300 })},
		{"counts that are far off", "usage_mismatch", Invalid, 5, 6, true, "by 1200 tokens", everyRecord(func(r *Record, n int) { r.UnexplainedTokens = n })},
		{"unread output", "unread_content", Invalid, 2, 3, true, `"audio"`, everyRecord(func(r *Record, n int) { r.Unread, r.UnreadEvents = "audio", n })},
		{"a new finish reason", "unknown_finish_reason", Note, 0, 1, false, `know ("novel")`, func(r *run, n int) {
			r.each(func(r *Record) { r.FinishReason = "length" })
			r.first(n, func(r *Record) { r.FinishReason = "novel" })
		}},
		{"a content filter", "filtered_answers", Note, 0, 1, false, `"refusal"`, nRecords(func(r *Record) { r.FinishReason = "refusal" })},
		{"text of no tokens", "zero_counts", Invalid, 2, 3, false, "3 of 200", nRecords(func(r *Record) { r.Output.N = 0 })},
		{"over the limit", "output_long", Note, 100, 101, false, "up to 101", func(r *run, n int) {
			r.records[0].Output.N, r.records[1].Output = n, Count{101, Estimate}
		}},

		{"short", "input_mismatch", Invalid, 180, 179, false, "cutting prompts", everyRecord(func(r *Record, n int) { r.Input.N = n })},
		{"long", "input_mismatch", Invalid, 220, 221, false, "chat template", everyRecord(func(r *Record, n int) { r.Input.N = n })},
		{"cut to the context", "input_mismatch", Invalid, 2, 3, false, "context of 195", func(r *run, n int) {
			r.stage.ContextLength = 195
			r.each(func(r *Record) { r.Input.N = 190 })
			r.first(n, func(r *Record) { r.Input.N = 195 })
		}},
		{"8 tokens", "input_mismatch", Invalid, 18, 19, false, "asked 10", everyRecord(func(r *Record, n int) { r.Asked.Input, r.Input.N = 10, n })},

		{"answers", "estimated_counts", Note, 0, 1, false, "1 of 200", nRecords(func(r *Record) { r.Output.Source = Estimate })},
		{"prompts only", "estimated_counts", Note, 0, 1, false, "input of 1 of 200", nRecords(func(r *Record) { r.Input.Source = Estimate })},
		{"rates only", "estimated_counts", Note, 0, 1, false, "token rates include", nRecords(func(r *Record) { r.Outcome, r.Output.Source = CutOff, Estimate })},
		{"billed", "hidden_reasoning", Note, 0, 1, false, "200 reasoning", everyRecord(func(r *Record, n int) { r.Reasoning = Count{n, Server} })},
		{"pauses", "few_pauses", Note, 250, 270, false, "no rates are given", func(r *run, n int) { r.stage.MeanPause = Micros(n) * ms }},
		{"beyond the profile", "outside_profile", Invalid, 0, 1, false, "It has larger batches", func(r *run, n int) {
			r.stage.Predicted, r.stage.Outside = true, slices.Repeat([]string{"larger batches"}, n)
		}},
		{"samples", "few_samples", Note, 100, 99, false, "99 samples", func(r *run, n int) { r.records = r.records[:n] }},
		{"1% of the window", "worker_clocks", Note, 1990, 2010, false, "±2010 ms", func(r *run, n int) {
			r.ending.Workers = []WorkerEnding{{Name: "a", Clock: &Clock{Error: Micros(n) * ms}}}
		}},
		{"came whole", "stream_ignored", Note, 0, 1, false, "came whole", nRecords(func(r *Record) { r.Streamed = false })},
		{"came streamed", "stream_ignored", Note, 200, 199, false, "in spite of", func(r *run, n int) {
			r.stage.Stream = false
			r.first(n, func(r *Record) { r.Streamed = false })
		}},
	})
}

func TestThresholds(t *testing.T) {
	for _, c := range thresholds() {
		t.Run(c.code+"/"+c.name, func(t *testing.T) {
			at := func(n int) (found Finding, trustworthy bool) {
				r := steadyRun()
				c.set(r, n)
				verdict := r.summary().Verdict
				for _, f := range verdict.Findings {
					if f.Code == c.code {
						found = f
					}
				}
				return found, verdict.Trustworthy
			}
			if f, trustworthy := at(c.quiet); !trustworthy || (f.Code != "") != c.quietNote {
				t.Errorf("at %d: trustworthy %t, %+v", c.quiet, trustworthy, f)
			}
			f, trustworthy := at(c.loud)
			if f.Severity != c.severity || trustworthy != (c.severity == Note) || !strings.Contains(f.Message, c.says) || strings.Contains(f.Message, "%!") {
				t.Errorf("at %d: trustworthy %t, %+v; want %s and %q", c.loud, trustworthy, f, c.severity, c.says)
			}
		})
	}
}

// findingCodes reads the code of every call of finding from the source, so that a new one cannot be missed.
func findingCodes(t *testing.T) (codes []string) {
	t.Helper()
	files, _ := filepath.Glob("*.go") // the pattern is valid
	constants := map[string]string{}
	valueOf := func(e ast.Expr) string {
		switch e := e.(type) {
		case *ast.BasicLit:
			return strings.Trim(e.Value, `"`)
		case *ast.Ident:
			return constants[e.Name]
		}
		return "" // which no threshold has
	}
	// The files that declare codes go first, so that a constant is met before its uses.
	for _, name := range append([]string{"verdict.go", "probe.go"}, files...) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ValueSpec:
				for i, value := range node.Values {
					constants[node.Names[i].Name] = valueOf(value)
				}
			case *ast.CallExpr:
				if callee, ok := node.Fun.(*ast.Ident); ok && callee.Name == "finding" {
					codes = append(codes, valueOf(node.Args[0]))
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(codes)))
}

func TestEveryFindingHasAThresholdTest(t *testing.T) {
	var tested []string
	for _, c := range thresholds() {
		tested = append(tested, c.code)
	}
	same(t, "codes", slices.Compact(slices.Sorted(slices.Values(tested))), findingCodes(t))
}

func TestInvalidFindingsComeFirst(t *testing.T) {
	r := steadyRun()
	r.records[0].Outcome, r.ending.LongestStall = HTTP, second
	findings := r.summary().Verdict.Findings
	same(t, "order", []string{findings[0].Code, findings[1].Code}, []string{"client_lag", "failures"})
}

func TestHealthyRunsAreTrustworthy(t *testing.T) {
	for name, set := range map[string]func(*run, *rand.Rand){
		"a laptop with a queue": func(r *run, random *rand.Rand) {
			r.stage.Concurrency, r.ending.LongestStall = 64, 30*ms
			r.stage.Counted, r.stage.Held = true, &Period{60 * second, 200 * second}
			r.each(func(r *Record) {
				*r = answer(r.Start, 60*second, 15*ms, 20+random.IntN(40))
				r.Asked.Output, r.Timing, r.Idle, r.Uncertainty = 128, UserspaceTiming, 300, Uncertainty{400, 400, 400, 0}
			})
		},
		"a hosted API that sends events in pairs": func(r *run, random *rand.Rand) {
			r.each(func(r *Record) {
				for i := range r.Gaps {
					r.Gaps[i] = Micros(i%2) * 16 * ms
				}
				r.Cached, r.Input.N, r.Idle = Count{0, Server}, 195+random.IntN(10), 100
			})
			r.records[0].Connect, r.records[7].Outcome = new(120*ms), RateLimited
		},
		"a tiny model behind a queue that reports its times": func(r *run, _ *rand.Rand) {
			r.stage.ForcedLength, r.stage.TemplateTokens = true, 13
			r.each(func(r *Record) {
				*r = answer(r.Start, 2*second, 200, 100)
				r.Server.Decode, r.Cached, r.Idle, r.Connect = new(20*ms), Count{14, Server}, 400, new(Micros(300))
			})
		},
		"a short Poisson run": func(r *run, random *rand.Rand) {
			r.records, r.stage.Rate, r.stage.Concurrency = r.records[:8], 100, 0
			var due Micros
			r.each(func(r *Record) {
				due += Micros(random.ExpFloat64() * float64(10*ms))
				*r = answer(0, 2*ms, ms, 3)
				r.Wait = &Wait{Connect: 300, Late: Micros(random.IntN(4000))}
				r.Start = due + r.Wait.Total()
			})
		},
		"no streaming and no counts": func(r *run, _ *rand.Rand) {
			r.stage.Stream, r.stage.ForcedLength = false, true
			r.each(func(r *Record) {
				*r = Record{Outcome: OK, Start: r.Start, End: second, Asked: r.Asked, Input: Count{150, Estimate}, Output: Count{70, Estimate}}
			})
		},
	} {
		for seed := range uint64(10) {
			r := steadyRun()
			set(r, rand.New(rand.NewPCG(seed, 0)))
			if verdict := r.summary().Verdict; !verdict.Trustworthy {
				t.Errorf("%s, seed %d: %+v", name, seed, verdict.Findings)
			}
		}
	}
}

func TestHiddenCacheHitsGiveNoPrefillSpeed(t *testing.T) {
	for name, test := range map[string]struct {
		mayRepeat bool
		cached    Count
		want      float64
	}{
		"a new prompt":             {want: 2000},
		"a repeat, with its hits":  {true, Count{150, Server}, 500},
		"a repeat, with none told": {mayRepeat: true},
	} {
		record := with(answer(0, 200*ms, 8*ms, 100), func(r *Record) {
			r.MayRepeat, r.Cached, r.Server.Prefill = test.mayRepeat, test.cached, new(100*ms)
		})
		var got float64
		if speed := runOf(record).summary().Metrics[PrefillSpeed]; speed != nil {
			got = speed.Mean
		}
		same(t, name, got, test.want)
	}
}
