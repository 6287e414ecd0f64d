//go:build linux

package main

import (
	"context"
	"math"
	"os"
	"strconv"
	"time"

	"tokenmeter/internal/sim"
)

const rounds = 3

// measureCPU sets all the CPU time of a run of bench against that of a loop which
// only drains the same streams. They take turns, and each keeps its best round.
func measureCPU(ctx context.Context, l *lab) error {
	s := fastStreams()
	ours, bare := math.Inf(1), math.Inf(1)
	for round := range rounds {
		result, log, err := l.benchSim(ctx, s.simFlags(), s.benchFlags())
		if err != nil {
			return err
		}
		benchCost, benchEvents, err := microsPerEvent(result.cpu, log)
		if err != nil {
			return err
		}

		drainCost, drainEvents, err := l.drainCost(ctx, s.streams)
		if err != nil {
			return err
		}
		l.note("round %d: tokenmeter %.2f µs an event (%d events), bare loop %.2f µs (%d events)",
			round+1, benchCost, benchEvents, drainCost, drainEvents)
		ours, bare = min(ours, benchCost), min(bare, drainCost)
	}
	l.check("CPU per event at 1024 streams, against a bare epoll loop", ours/bare, 1.3, " times")
	return nil
}

// drainCost runs the bare loop on so many fastStreams, and returns its µs an event.
func (l *lab) drainCost(ctx context.Context, streams int) (cost float64, events int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, 0, err
	}
	var drained usage
	log, err := l.withSim(ctx, fastStreams().simFlags(), func(url string) (err error) {
		drained, err = runClient(ctx, nil, self, drainCommand, url, strconv.Itoa(streams))
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return microsPerEvent(drained.cpu, log)
}

// microsPerEvent divides by the events that the server says it sent.
func microsPerEvent(cpu time.Duration, log string) (cost float64, events int, err error) {
	err = readLog(log, func(t sim.Timing) { events += t.Events })
	return float64(cpu.Microseconds()) / float64(events), events, err
}
