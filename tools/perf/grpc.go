//go:build linux

package main

import (
	"context"
	"math"
	"slices"
)

// A contender is one way to reach sim, and what its rounds showed.
type contender struct {
	scheme string
	best   float64   // µs of CPU an event
	errs   []float64 // of TTFT, in milliseconds
}

// measureGRPC sets the cost and the timing error of Triton's gRPC stream beside those
// of the HTTP route and the bare loop. They take turns, and each keeps its cheapest
// round. The errors are of all rounds.
func measureGRPC(ctx context.Context, l *lab) error {
	s := fastStreams()
	s.streams = 256
	grpc, http := &contender{scheme: "grpc", best: math.Inf(1)}, &contender{scheme: "http", best: math.Inf(1)}
	bare := math.Inf(1)
	for round := 1; round <= rounds; round++ {
		for _, c := range []*contender{grpc, http} {
			cost, events, err := c.run(ctx, l, s)
			if err != nil {
				return err
			}
			l.note("round %d: %s %.2f µs an event (%d events)", round, c.scheme, cost, events)
		}
		cost, events, err := l.drainCost(ctx, s.streams)
		if err != nil {
			return err
		}
		l.note("round %d: bare loop %.2f µs an event (%d events)", round, cost, events)
		bare = min(bare, cost)
	}

	for _, c := range []*contender{grpc, http} {
		slices.Sort(c.errs)
		l.note("error of TTFT over %s at %d streams: %s", c.scheme, s.streams, describeErrors(c.errs))
	}
	l.note("CPU per event over grpc at %d streams: %.2f µs, %.2f times http's and %.2f times the bare loop's",
		s.streams, grpc.best, grpc.best/http.best, grpc.best/bare)
	return nil
}

func (c *contender) run(ctx context.Context, l *lab, s scenario) (cost float64, events int, err error) {
	result, log, err := l.benchSimOver(ctx, c.scheme, s.simFlags(), s.benchFlags())
	if err != nil {
		return 0, 0, err
	}
	errs, err := ttftErrors(result.dir, log)
	if err != nil {
		return 0, 0, err
	}
	cost, events, err = microsPerEvent(result.cpu, log)
	c.best, c.errs = min(c.best, cost), append(c.errs, errs...)
	return cost, events, err
}
