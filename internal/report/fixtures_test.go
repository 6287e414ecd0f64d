package report

import (
	"iter"
	"math/rand/v2"
	"testing"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// A scenario is a stage as a run folder would hold it.
type scenario struct {
	target  runfolder.Server
	stage   meter.Stage
	records []*meter.Record
	scrapes []*meter.Observation
	reason  meter.Reason
}

// healthy returns a closed loop of eight streams against a server that counts its tokens.
func healthy(requests int) scenario {
	const streams, input, output = 8, 256, 128
	s := scenario{
		target: runfolder.Server{URL: "http://127.0.0.1:8080", Engine: "llama.cpp", EngineVersion: "b6500"},
		stage: meter.Stage{
			Model: "qwen2.5-7b-instruct", Protocol: "openai-chat", Stream: true,
			Concurrency: streams, ForcedLength: true, TemplateTokens: 12,
		},
		reason: meter.EndedByCount,
	}
	random := rand.New(rand.NewPCG(1, 2))
	between := func(low, high meter.Micros) meter.Micros { return low + meter.Micros(random.Int64N(int64(high-low))) }
	var free [streams]meter.Micros
	for i := range requests {
		first := between(38_000, 125_000)
		r := &meter.Record{
			Index: i, Outcome: meter.OK, Status: 200, ResponseID: "chatcmpl-1", FinishReason: "length",
			Start: free[i%streams], FirstOutput: &first, FirstAnswer: &first, End: first,
			Streamed: true, Timing: meter.KernelTiming,
			Asked:  meter.Lengths{Input: input, Output: output},
			Input:  meter.Count{N: input, Source: meter.Server},
			Cached: meter.Count{N: 12, Source: meter.Server},
			Output: meter.Count{N: output, Source: meter.Server},
		}
		pace := between(8_000, 11_000)
		for range output - 1 {
			gap := between(pace, pace+4_000)
			r.Gaps, r.End = append(r.Gaps, gap), r.End+gap
		}
		r.Server = meter.ServerTimes{Prefill: new(first - 3_000), Decode: new(r.End - first)}
		if i < streams {
			r.Connect = new(between(150, 600))
		}
		free[i%streams] += r.End
		s.records = append(s.records, r)
	}
	return s
}

// scraped has an engine with a queue, and its GPU.
func scraped() scenario {
	type values = map[enginemetrics.Quantity]float64
	const scrapes = 40
	s := healthy(200)
	for _, r := range s.records {
		r.Server = meter.ServerTimes{}
	}
	for i := range scrapes + 1 {
		o := &meter.Observation{Phase: meter.InWindow, Time: meter.Micros(i) * 1_000_000, Final: i == scrapes}
		o.Scrape = enginemetrics.Scrape{URL: s.target.URL + "/metrics", State: enginemetrics.Up, Sample: enginemetrics.Sample{
			Engine: "vLLM", Seconds: 1,
			Models: []enginemetrics.Reading{{
				Gauges:    values{enginemetrics.Running: 6, enginemetrics.Waiting: float64(i % 4), enginemetrics.KVCacheUsage: 0.4, enginemetrics.KVCacheFullest: 0.6},
				Increases: values{enginemetrics.OutputTokens: 5 * 128, enginemetrics.InputTokens: 5 * 256, enginemetrics.Preemptions: 0},
				Timings: map[enginemetrics.Quantity]enginemetrics.Histogram{
					enginemetrics.TTFT: {Count: 5, Sum: 0.38}, enginemetrics.QueueTime: {Count: 5, Sum: 0.2}, enginemetrics.PrefillTime: {Count: 5, Sum: 0.17},
				},
			}},
			GPUs: []enginemetrics.Reading{{
				Gauges:    values{enginemetrics.GPUPower: 310, enginemetrics.GPUUtilization: 0.93, enginemetrics.GPUMemoryUsed: 72 << 30, enginemetrics.GPUMemoryTotal: 80 << 30},
				Increases: values{enginemetrics.GPUEnergy: 310},
			}},
		}}
		if i == 0 {
			o.Phase = meter.Baseline
		}
		s.scrapes = append(s.scrapes, o)
	}
	return s
}

func withObjectives(t *testing.T) scenario {
	t.Helper()
	objectives, err := meter.ParseObjectives("ttft<120ms,tpot<50ms")
	if err != nil {
		t.Fatal(err)
	}
	s := healthy(200)
	s.target = runfolder.Server{URL: "http://127.0.0.1:40123", Engine: "tokenmeter-sim", Simulated: true}
	s.stage.Rate, s.stage.Arrival, s.stage.Concurrency = 10, "constant", 64
	s.stage.Objectives, s.stage.Share = objectives, 0.99
	s.stage.Duration, s.reason = 20_000_000, meter.EndedByDuration
	for i, r := range s.records {
		r.Wait = &meter.Wait{Late: meter.Micros(40 + i%7*20)}
		r.Start, r.Server = meter.Micros(i)*100_000+r.Wait.Total(), meter.ServerTimes{}
	}
	return s
}

func unstreamed() scenario {
	s := healthy(104)
	s.stage.Stream = false
	for _, r := range s.records {
		r.Streamed, r.FirstOutput, r.FirstAnswer, r.Gaps = false, nil, nil, nil
		r.Server, r.Cached, r.Connect = meter.ServerTimes{}, meter.Count{}, nil
	}
	return s
}

func fail(r *meter.Record, outcome meter.Outcome, status int, message string) {
	*r = meter.Record{Index: r.Index, Start: r.Start, End: 2_000, Asked: r.Asked, Outcome: outcome, Status: status, Error: message}
}

func failing() scenario {
	s := healthy(10)
	for _, r := range s.records[:5] {
		fail(r, meter.HTTP, 503, "503 Service Unavailable: no slot is free")
	}
	fail(s.records[5], meter.Malformed, 200, "an event is not JSON: {oops")
	s.records[9].Resent = true
	return s
}

func allFailed() scenario {
	s := healthy(8)
	s.reason = meter.ServerFailing
	for _, r := range s.records {
		fail(r, meter.Connect, 0, "dial tcp 127.0.0.1:8080: connection refused")
	}
	return s
}

func uncounted() scenario {
	s := healthy(104)
	s.target, s.stage.ForcedLength = runfolder.Server{URL: "https://llm.example.com/v1"}, false
	for _, r := range s.records {
		r.Input.Source, r.Output.Source = meter.Estimate, meter.Estimate
		r.Server, r.Cached, r.Timing = meter.ServerTimes{}, meter.Count{}, meter.UserspaceTiming
	}
	return s
}

func interrupted() scenario {
	s := healthy(32)
	s.reason = meter.Interrupted
	for _, r := range s.records[24:] {
		r.Outcome, r.Gaps, r.End = meter.CutOff, r.Gaps[:20], *r.FirstOutput+300_000
		r.Output = meter.Count{N: 21, Source: meter.Estimate}
	}
	return s
}

func reasoning() scenario {
	s := healthy(104)
	for _, r := range s.records {
		r.FirstAnswer, r.ReasoningStreamed = new(*r.FirstOutput+900_000), true
		r.Reasoning = meter.Count{N: 80, Source: meter.Server}
	}
	return s
}

func (s scenario) tally() *meter.Tally {
	tally := meter.NewTally(s.stage)
	for _, r := range s.records {
		tally.Add(r)
	}
	for _, o := range s.scrapes {
		tally.Observe(o)
	}
	return tally
}

func resultOf(stages ...scenario) runfolder.Result {
	var summaries []meter.Summary
	for _, s := range stages {
		summaries = append(summaries, s.tally().Summarize(meter.Ending{Reason: s.reason}))
	}
	return runfolder.NewResult(runfolder.Manifest{Started: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Target: stages[0].target}, summaries...)
}

func sequence(records ...*meter.Record) iter.Seq2[*meter.Record, error] {
	return func(yield func(*meter.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}
}
