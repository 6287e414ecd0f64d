package top

import (
	"math"
	"time"
)

// historyLength is enough for a graph in braille across a wide terminal.
const historyLength = 400

// A trace is a figure whose past is kept.
type trace int

const (
	traceRunning trace = iota
	traceWaiting
	traceKVCache
	traceInput
	traceOutput
	traceTTFT
	traceGPUUse
	traceGPUPower
	traceITL
	traceQueue
	traceE2E
	traceCacheHits
	tracePreemptions
	tracePrefill
	traceDecode
	traces
)

// A point holds a row's figures over the time between two scrapes, with NaN for a missing one.
type point struct {
	from, to time.Time
	values   [traces]float32
}

// A history is a row's points, oldest first. A time that none covers is a gap. Points are
// only ever appended, so a row can share them with the one that follows it.
type history []point

func (h history) with(from time.Time, r *Row) history {
	p := point{from: from, to: r.At}
	for t, value := range [traces]*float64{
		traceRunning: r.Running, traceWaiting: r.Waiting, traceKVCache: r.KVCacheUsage,
		traceInput: r.InputRate, traceOutput: r.OutputRate, traceTTFT: r.TTFTMean,
		traceGPUUse: r.gpus().Utilization, traceGPUPower: r.gpus().Power,
		traceITL: mean(r.ITL), traceQueue: mean(r.Queue), traceE2E: mean(r.E2E),
		traceCacheHits: r.CacheHitRate, tracePreemptions: r.Preemptions,
		tracePrefill: r.PrefillSpeed, traceDecode: r.DecodeSpeed,
	} {
		p.values[t] = float32(math.NaN())
		if value != nil {
			p.values[t] = float32(*value)
		}
	}
	return append(h[max(0, len(h)+1-historyLength):], p)
}

// values returns a trace over the n steps that lead up to end, with NaN in the gaps.
func (h history) values(t trace, end time.Time, step time.Duration, n int) []float64 {
	values := make([]float64, n)
	at := end.Add(-step / 2)
	for i := n - 1; i >= 0; i-- {
		for len(h) > 0 && at.Before(h[len(h)-1].from) {
			h = h[:len(h)-1]
		}
		values[i] = math.NaN()
		if len(h) > 0 && !at.After(h[len(h)-1].to) {
			values[i] = float64(h[len(h)-1].values[t])
		}
		at = at.Add(-step)
	}
	return values
}
