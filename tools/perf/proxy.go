//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"tokenmeter/test/testbed"
)

const (
	// addedTarget is the most that our median delay may be, as a multiple of a plain proxy's.
	addedTarget = 1.5
	// callerKey goes to every proxy, since LiteLLM wants one.
	callerKey = "sk-4f1c9a7be2d05836a1c47e90b3d2f685"
)

// A front is a kind of proxy. Each runs alone on the server's core, while sim shares the
// client's. That sharing adds no error: sim logs when it really wrote, and the client's times
// are the kernel's.
type front struct {
	name  string
	start func(ctx context.Context, upstream string) (*testbed.Server, error)
}

func onServerCore(command ...string) []string {
	return append([]string{"taskset", "-c", serverCore}, command...)
}

func plainFront() front {
	return front{"plain proxy", func(ctx context.Context, upstream string) (*testbed.Server, error) {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		command := onServerCore(self, plainProxyCommand, upstream)
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = []string{} // like the others, it takes no setting such as GOGC from the user
		return testbed.Start(ctx, cmd, serverURL)
	}}
}

func (l *lab) ourFront(ledger string) front {
	return front{"tokenmeter", func(ctx context.Context, upstream string) (*testbed.Server, error) {
		proxy, err := testbed.StartProxy(ctx, onServerCore(l.tokenmeter), upstream, ledger)
		if err != nil {
			return nil, err
		}
		return proxy.Server, nil
	}}
}

// measureProxy sets the delay and the memory that our proxy adds against those of a plain one.
func measureProxy(ctx context.Context, l *lab) error {
	if err := l.checkAddedDelay(ctx, proxiedStreams(), rounds, contest{streams: 64, requests: 256}, contest{streams: 256, requests: 1024}); err != nil {
		return err
	}
	return l.measureOpenStreams(ctx, []front{plainFront(), l.ourFront(l.newPath())}, 1000)
}

func (l *lab) checkAddedDelay(ctx context.Context, s scenario, rounds int, loads ...contest) error {
	ledger := l.newPath()
	contests, err := l.holdContests(ctx, []front{plainFront(), l.ourFront(ledger)}, s, rounds, loads)
	if err != nil {
		return err
	}
	requests := 0
	for _, c := range contests {
		c.report(l)
		direct, plain, ours := c.paths[0], c.paths[1], c.paths[2]
		// A steady delay moves both ends of a gap, so the median added to gaps is about zero for
		// any proxy, and has no ratio. The last token's delay shows one that falls behind.
		l.check(fmt.Sprintf("median added TTFT at %d streams, against a plain proxy", c.streams),
			added(ours.first, direct.first, 0.5)/added(plain.first, direct.first, 0.5), addedTarget, " times")
		l.check(fmt.Sprintf("median added to the last token at %d streams, against a plain proxy", c.streams),
			added(ours.last, direct.last, 0.5)/added(plain.last, direct.last, 0.5), addedTarget, " times")
		requests += len(ours.first)
	}
	return checkMetered(ctx, l, ledger, requests)
}

// checkMetered is needed because a proxy that did not meter would look fast and small.
func checkMetered(ctx context.Context, l *lab, ledger string, requests int) error {
	rows, err := testbed.ReadLedger(ctx, ledger)
	if err != nil {
		return err
	}
	lacking := max(requests-len(rows), 0)
	for _, row := range rows {
		if row.Outcome != "ok" || row.Input.Source != "server" || row.Output.Source != "server" {
			lacking++
		}
	}
	l.check(fmt.Sprintf("of %d requests, those with no row of the server's counts", max(requests, len(rows))), float64(lacking), 0, "")
	return nil
}

// measureLiteLLM takes the same figures of LiteLLM's proxy, in one round, since it is slow.
func measureLiteLLM(ctx context.Context, l *lab) error {
	fronts := []front{{"LiteLLM", func(ctx context.Context, upstream string) (*testbed.Server, error) {
		return testbed.StartLiteLLM(ctx, onServerCore(), upstream, "sim", callerKey)
	}}}
	// The larger loads are more than it can serve on one core, so they show its queue. The
	// smallest shows its own delay.
	loads := []contest{{streams: 4, requests: 20}, {streams: 64, requests: 64}, {streams: 256, requests: 256}}
	contests, err := l.holdContests(ctx, fronts, proxiedStreams(), 1, loads)
	if err != nil {
		return err
	}
	for _, c := range contests {
		c.report(l)
	}
	return l.measureOpenStreams(ctx, fronts, 250)
}
