package compat

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"tokenmeter/internal/meter"
)

// A vllmRow is a request in the arrays of vLLM's file.
type vllmRow struct {
	request
	record *meter.Record // only for a detailed file
}

// arrays returns a list for each figure, with an entry for each request. Times are in seconds.
func (v VLLM) arrays(r *Run, rows []vllmRow) (file object) {
	column := func(key string, of func(*vllmRow) any) {
		values := make([]any, len(rows))
		for i := range rows {
			values[i] = of(&rows[i])
		}
		file.set(key, values)
	}
	// A failure's short time must not pass for a fast answer.
	timeOf := func(of measure) func(*vllmRow) any {
		return func(row *vllmRow) any {
			if !row.ok {
				return nil
			}
			return seconds(of(&row.request))
		}
	}
	column("latencies", timeOf(latency))
	column("queue_times", func(row *vllmRow) any { return seconds(r.queueTime(&row.request)) })
	if !v.Detailed {
		return file
	}
	column("input_lens", func(row *vllmRow) any { return cmp.Or(tokens(row.input), unlessZero(float64(row.record.Asked.Input))) })
	column("output_lens", func(row *vllmRow) any {
		if !row.ok {
			return 0 // so that they add up to the total
		}
		return tokens(row.output)
	})
	column("ttfts", timeOf(ttft))
	column("itls", func(row *vllmRow) any {
		gaps := make([]float64, len(row.record.Gaps))
		for i, gap := range row.record.Gaps {
			gaps[i] = gap.Seconds()
		}
		return gaps
	})
	column("start_times", func(row *vllmRow) any { return row.start.Seconds() })
	column("generated_texts", func(row *vllmRow) any { return row.record.Answer })
	column("errors", func(row *vllmRow) any {
		if row.ok {
			return ""
		}
		return cmp.Or(row.record.Error, string(row.record.Outcome))
	})
	if slices.ContainsFunc(rows, func(row vllmRow) bool { return cmp.Or(row.record.Server.Queue, row.record.Server.Prefill) != nil }) {
		column("server_queue_times", func(row *vllmRow) any { return seconds(milliseconds(row.record.Server.Queue)) })
		column("server_ttfts", func(row *vllmRow) any { return seconds(milliseconds(row.record.Server.Prefill)) })
	}
	return file
}

// secondCounts hold vLLM's peaks, by whole seconds from the first success's start. It counts
// events as tokens, and a request in every second that it touches.
type secondCounts struct {
	origin  meter.Micros
	events  map[int64]int
	changes map[int64]int // in the number of requests
}

func newSecondCounts(r *Run) secondCounts {
	c := secondCounts{events: map[int64]int{}, changes: map[int64]int{}}
	for q := range r.successes() {
		c.origin = q.start
		break
	}
	return c
}

func (c secondCounts) add(q *request, gaps []meter.Micros) {
	second := func(sinceStart meter.Micros) int64 {
		return int64((q.start + sinceStart - c.origin).Duration() / time.Second)
	}
	c.changes[second(0)]++
	c.changes[second(q.latency)+1]--
	if q.firstOutput == nil {
		return
	}
	at := *q.firstOutput
	c.events[second(at)]++
	for _, gap := range gaps {
		at += gap
		c.events[second(at)]++
	}
}

func (c secondCounts) peaks() object {
	var events, requests, running int
	for _, n := range c.events {
		events = max(events, n)
	}
	for _, second := range slices.Sorted(maps.Keys(c.changes)) {
		running += c.changes[second]
		requests = max(requests, running)
	}
	return object{{"max_output_tokens_per_s", unlessZero(events)}, {"max_concurrent_requests", unlessZero(requests)}}
}
