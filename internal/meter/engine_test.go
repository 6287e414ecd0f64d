package meter

import (
	"testing"

	"tokenmeter/internal/enginemetrics"
)

// A trait is something that an engine shows in the scrape of a given second.
type trait func(r *enginemetrics.Reading, second int)

func counting(q enginemetrics.Quantity, increase float64) trait {
	return func(r *enginemetrics.Reading, _ int) { r.Increases[q] = increase }
}

func showing(q enginemetrics.Quantity, level float64) trait {
	return func(r *enginemetrics.Reading, _ int) { r.Gauges[q] = level }
}

func timing(q enginemetrics.Quantity, count, meanMS float64) trait {
	return func(r *enginemetrics.Reading, _ int) {
		r.Timings[q] = enginemetrics.Histogram{Count: count, Sum: count * meanMS / 1000}
	}
}

func reading(subject enginemetrics.Subject, second int, traits ...trait) []enginemetrics.Reading {
	r := enginemetrics.Reading{
		Subject: subject, Gauges: map[enginemetrics.Quantity]float64{}, Increases: map[enginemetrics.Quantity]float64{}, Timings: map[enginemetrics.Quantity]enginemetrics.Histogram{},
	}
	for _, t := range traits {
		t(&r, second)
	}
	return []enginemetrics.Reading{r}
}

// follow adds a scrape of a server for each second of the steady run.
func (r *run) follow(url string, sample func(second int) enginemetrics.Sample) *run {
	for i := range 201 {
		o := Observation{Phase: InWindow, Time: Micros(i) * second, Scrape: enginemetrics.Scrape{URL: url, State: enginemetrics.Up, Sample: sample(i)}}
		o.Seconds = 1
		switch i {
		case 0:
			o.Phase = Baseline
		case 200:
			o.Phase, o.Final = Closing, true
		}
		r.scrapes = append(r.scrapes, o)
	}
	return r
}

// scrape follows an engine that counts the steady run's tokens, and shows the traits besides.
func (r *run) scrape(traits ...trait) *run {
	traits = append([]trait{counting(enginemetrics.OutputTokens, 100), counting(enginemetrics.InputTokens, 200)}, traits...)
	return r.follow("http://"+string(rune('a'+len(r.scrapes)/201)), func(second int) enginemetrics.Sample {
		return enginemetrics.Sample{Engine: "vLLM", Models: reading(enginemetrics.Subject{Name: "m"}, second, traits...)}
	})
}

func TestEngineRatesLeaveOutIdleEdges(t *testing.T) {
	r := steadyRun().scrape()
	r.scrapes[200].Time += 50 * second
	r.scrapes[200].Seconds += 50
	s := r.summary()
	same(t, "output rate", s.Engine.Models[0].OutputRate, s.OutputTokensPerSecond)
}

func TestTheEnginesViewLeavesOutTheWarmup(t *testing.T) {
	r := steadyRun().scrape(func(r *enginemetrics.Reading, second int) {
		if r.Gauges[enginemetrics.Running] = 1; second <= 50 {
			r.Gauges[enginemetrics.Running] = 9
		}
	})
	r.stage.Opens = 50 * second
	r.first(50, func(r *Record) { r.Warmup = true })
	for i := 1; i <= 50; i++ {
		r.scrapes[i].Phase = BeforeWindow
	}
	view := r.summary().Engine
	same(t, "running", view.Models[0].Running, &enginemetrics.Gauge{Mean: 1, Max: 1, Samples: 149, Busy: 149})
	same(t, "tokens in the window", view.Models[0].OutputTokens, new(15000.0))
	same(t, "the check, which has the warm-up too", view.Tokens,
		&TokenCheck{Result: CountsAgree, EngineOutput: new(20000.0), OurOutput: 20000, EngineInput: new(40000.0), OurInput: 40000})
}

func TestTokenCheck(t *testing.T) {
	more := counting(enginemetrics.OutputTokens, 110)
	for name, test := range map[string]struct {
		set  func(*run)
		want Agreement // empty for no check
	}{
		"replicas add up": {func(r *run) {
			r.scrape(counting(enginemetrics.OutputTokens, 60)).scrape(counting(enginemetrics.OutputTokens, 40))
		}, CountsAgree},
		"a prefill server is not counted twice": {func(r *run) {
			r.scrape().scrape(func(r *enginemetrics.Reading, _ int) { r.Role = "prefill" })
		}, CountsAgree},
		"an engine may count unfinished requests": {func(r *run) { r.scrape().first(50, func(r *Record) { r.Outcome = CutOff }) }, CountsAgree},
		"or not": {func(r *run) {
			r.scrape(counting(enginemetrics.OutputTokens, 75)).first(50, func(r *Record) { r.Outcome = CutOff })
		}, CountsAgree},
		"a rounded counter":  {func(r *run) { r.scrape(more, func(r *enginemetrics.Reading, _ int) { r.Rounding = 10_000 }) }, CountsAgree},
		"other traffic":      {func(r *run) { r.scrape(more) }, EngineCountedMore},
		"our own estimates":  {func(r *run) { r.scrape(more).records[0].Output.Source = Estimate }, CountsNotCompared},
		"no final scrape":    {func(r *run) { r.scrapes = r.scrape().scrapes[:150] }, ""},
		"no baseline":        {func(r *run) { r.scrape().scrapes[0].State = enginemetrics.Down }, ""},
		"a restart":          {func(r *run) { r.scrape().scrapes[7].Restarted = true }, ""},
		"no counter":         {func(r *run) { r.scrape(func(r *enginemetrics.Reading, _ int) { clear(r.Increases) }) }, ""},
		"an earlier warm-up": {func(r *run) { r.scrape(counting(enginemetrics.OutputTokens, 50)).stage.ScrapedFrom = 100 * second }, CountsAgree},
	} {
		r := steadyRun()
		test.set(r)
		var got Agreement
		if check := r.summary().Engine.Tokens; check != nil {
			got = check.Result
		}
		same(t, name, got, test.want)
	}
}

func TestSplit(t *testing.T) {
	serverTimes := func(times ServerTimes) func(*run) {
		return func(r *run) { r.each(func(r *Record) { r.Server = times }) }
	}
	twoStreams := func(r *run, times ServerTimes) {
		r.each(func(r *Record) { r.Server, r.End = times, second })
		r.records, r.stage.Concurrency = append(r.records, r.records...), 2
	}
	wholeMS := steadyRun().records[0].End.Milliseconds()
	queue, prefill, ttft := timing(enginemetrics.QueueTime, 1, 50), timing(enginemetrics.PrefillTime, 1, 120), timing(enginemetrics.TTFT, 1, 180)
	for name, test := range map[string]struct {
		set  func(*run)
		want *Split
	}{
		"nothing known": {func(r *run) { r.scrape() }, nil},
		"by metrics": {func(r *run) { r.scrape(queue, prefill, ttft) },
			&Split{Source: "metrics", TTFT: 200, Queue: new(50.0), Prefill: new(120.0), Inside: new(10.0), Outside: new(20.0)}},
		"by responses": {serverTimes(ServerTimes{Queue: new(10 * ms), Prefill: new(150 * ms)}),
			&Split{Source: "responses", TTFT: 200, Queue: new(10.0), Prefill: new(150.0), Outside: new(40.0)}},
		"a step under way is not outside": {func(r *run) { twoStreams(r, ServerTimes{Queue: new(0 * ms), Prefill: new(130 * ms)}) },
			&Split{Source: "responses", TTFT: 200, Queue: new(0.0), Prefill: new(130.0), Unexplained: new(70.0)}},
		"the engine's own TTFT places it": {func(r *run) {
			twoStreams(r, ServerTimes{Queue: new(0 * ms), Prefill: new(130 * ms)})
			r.scrape(counting(enginemetrics.OutputTokens, 200), timing(enginemetrics.QueueTime, 2, 0), timing(enginemetrics.PrefillTime, 2, 130), timing(enginemetrics.TTFT, 2, 195))
		}, &Split{Source: "metrics", TTFT: 200, Queue: new(0.0), Prefill: new(130.0), Inside: new(65.0), Outside: new(5.0)}},
		"nor what the engine holds back from others too": {func(r *run) {
			serverTimes(ServerTimes{Queue: new(0 * ms), Prefill: new(30 * ms)})(r)
			r.scrape(timing(enginemetrics.QueueTime, 3, 0), timing(enginemetrics.PrefillTime, 3, 30), timing(enginemetrics.TTFT, 3, 190))
		}, &Split{Source: "responses", TTFT: 200, Queue: new(0.0), Prefill: new(30.0), Outside: new(10.0), Unexplained: new(160.0)}},
		"what no step explains is outside": {func(r *run) { twoStreams(r, ServerTimes{Queue: new(0 * ms), Prefill: new(30 * ms)}) },
			&Split{Source: "responses", TTFT: 200, Queue: new(0.0), Prefill: new(30.0), Outside: new(140.0), Unexplained: new(30.0)}},
		"the load that was held after the window": {func(r *run) {
			r.scrape(ttft).stage.Holds = true
			after := r.scrapes[200]
			after.Phase, after.Models = AfterWindow, reading(enginemetrics.Subject{Name: "m"}, 0, timing(enginemetrics.TTFT, 50, 100))
			r.scrapes = append(r.scrapes, after)
		}, &Split{Source: "metrics", TTFT: 200, Approximate: true, Inside: new(180.0), Outside: new(20.0)}},
		"earlier requests of a growing queue": {func(r *run) { r.scrape(timing(enginemetrics.TTFT, 1.05, 150)).stage.Overloaded = true }, nil},
		"an unknown queue is not outside": {serverTimes(ServerTimes{Prefill: new(150 * ms)}),
			&Split{Source: "responses", TTFT: 200, Prefill: new(150.0), Unexplained: new(50.0)}},
		"a histogram of batches": {func(r *run) { r.scrape(queue, timing(enginemetrics.PrefillTime, 0.25, 120)) },
			&Split{Source: "metrics", TTFT: 200, Queue: new(50.0), Unexplained: new(150.0)}},
		"nearly our requests": {func(r *run) { r.scrape(timing(enginemetrics.TTFT, 1.05, 180)) },
			&Split{Source: "metrics", TTFT: 200, Approximate: true, Inside: new(180.0), Outside: new(20.0)}},
		"a rest that other requests could make": {func(r *run) { r.scrape(timing(enginemetrics.TTFT, 1.09, 170)).records[0].FirstOutput = new(400 * ms) },
			&Split{Source: "metrics", TTFT: 201, Approximate: true, Inside: new(170.0), Unexplained: new(31.0)}},
		"a delay on the way makes the end late too": {func(r *run) { r.scrape(ttft, timing(enginemetrics.E2E, 1, wholeMS-20)) },
			&Split{Source: "metrics", TTFT: 200, Inside: new(180.0), Outside: new(20.0)}},
		"tokens held back do not": {func(r *run) { r.scrape(ttft, timing(enginemetrics.E2E, 1, wholeMS)) },
			&Split{Source: "metrics", TTFT: 200, Inside: new(180.0), Unexplained: new(20.0)}},
		"tokens that were made before the first output": {func(r *run) {
			r.scrape(ttft).each(func(r *Record) { r.Span = TokenSpan{Mark{*r.FirstOutput, 3}, Mark{r.End, r.Output.N}, ByUsage} })
		}, &Split{Source: "metrics", TTFT: 200, Inside: new(180.0), Unexplained: new(20.0)}},
		"tokens that may have been": {func(r *run) { r.scrape(ttft).each(func(r *Record) { r.Span.Basis = Unplaced }) },
			&Split{Source: "metrics", TTFT: 200, Inside: new(180.0), Unexplained: new(20.0)}},
		"others' requests":      {func(r *run) { r.scrape(ttft, counting(enginemetrics.OutputTokens, 300)) }, nil},
		"parts above the whole": {func(r *run) { r.scrape(timing(enginemetrics.TTFT, 1, 220)) }, nil},
	} {
		r := steadyRun()
		test.set(r)
		same(t, name, r.summary().Split, test.want)
	}
}

func TestTokensPerJoule(t *testing.T) {
	// A GPU draws 250 W, and its counter is refreshed every so many seconds.
	exporter := func(r *run, url string, period int, gpus ...enginemetrics.Subject) {
		r.follow(url, func(second int) (sample enginemetrics.Sample) {
			var joules float64
			if second%period == 7%period {
				joules = 250 * float64(period)
			}
			for _, gpu := range gpus {
				sample.GPUs = append(sample.GPUs, reading(gpu, second, counting(enginemetrics.GPUEnergy, joules), showing(enginemetrics.GPUPower, 250))...)
			}
			return sample
		})
	}
	first, other := enginemetrics.Subject{Name: "GPU-a", Role: "0"}, enginemetrics.Subject{Name: "GPU-b", Role: "1"}
	for name, test := range map[string]struct {
		set   func(*run)
		watts float64
		known bool
	}{
		"refreshed often":    {func(r *run) { exporter(r, "dcgm", 1, first) }, 250, true},
		"twice a minute":     {func(r *run) { exporter(r, "dcgm", 30, first, other) }, 500, true},
		"too seldom to time": {func(r *run) { exporter(r, "dcgm", 100, first) }, 250, false},
		"one card on two pages": {func(r *run) {
			exporter(r, "dcgm", 30, first)
			exporter(r, "triton", 2, enginemetrics.Subject{Name: "GPU-a"})
		}, 250, true},
		"chosen by index":        {func(r *run) { exporter(r, "dcgm", 1, first, other); r.stage.GPUs = []string{"1"} }, 250, true},
		"shared with other work": {func(r *run) { exporter(r.scrape(counting(enginemetrics.OutputTokens, 200)), "dcgm", 1, first) }, 250, false},
	} {
		r := steadyRun()
		test.set(r)
		s := r.summary()
		var want *float64
		if test.known {
			want = new(*s.OutputTokensPerSecond / test.watts)
		}
		same(t, name, s.Engine.GPUs.Power, &test.watts)
		same(t, name, s.Engine.GPUs.TokensPerJoule, want)
	}
}
