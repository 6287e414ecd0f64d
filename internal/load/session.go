package load

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/workload"
)

// A session plays a script. Each of its branches that is under way has a goroutine, which ends when
// no turn waits for it alone. Nothing ever blocks on a join, so a branch that stops hangs no other.
type session struct {
	*pass
	script *workload.Script
	// claim is the job of its first turn. The pass's mu guards its spare.
	claim    job
	pace     pacer
	joined   bool // it began in mid-life
	branches sync.WaitGroup
}

// converse plays a job's session, and reports whether its first turn was sent.
func (p *pass) converse(ctx context.Context, j job, pace pacer) bool {
	script, err := p.prompts.script(j.index)
	s := &session{pass: p, script: script, claim: j, pace: pace}
	defer func() { p.unclaim(s.claim) }()
	if err != nil {
		s.recordUnsendable(j, err)
		return true
	}
	script.CountRepeats(int(p.warmups.Load()))
	next, sent := s.send(ctx, &j, pace, func() {
		p.enter()
		s.fork(ctx, script.Start(time.Now(), j.turns))
	})
	if !sent {
		return false
	}
	if p.plan.Midlife {
		p.leave(true)
	} else {
		defer p.leave(true)
	}
	s.follow(ctx, next)
	s.branches.Wait()
	return true
}

func (s *session) fork(ctx context.Context, steps []workload.Step) {
	for _, step := range steps {
		s.branches.Go(func() { s.follow(ctx, []workload.Step{step}) })
	}
}

// follow sends the first of steps and whatever comes of it, and forks the others.
func (s *session) follow(ctx context.Context, steps []workload.Step) {
	for len(steps) > 0 {
		s.fork(ctx, steps[1:])
		steps = s.take(ctx, steps[0])
	}
}

// take sends a later turn when it is due, and returns the steps that it leads to.
func (s *session) take(ctx context.Context, step workload.Step) (next []workload.Step) {
	due := step.Due
	if s.plan.Replays() {
		due = later(due, s.begins.Add(step.At))
	}
	lengths := s.script.Lengths(step.Turn)
	if !s.think(ctx, due, workload.LongPause, s.solvent.Done()) {
		return nil
	}
	var sent bool
	if s.plan.Midlife {
		s.enter()
		defer func() { s.leave(sent) }()
	}
	if !s.think(ctx, due, s.ahead, nil) {
		return nil
	}
	j, ok := s.claimTurn(&s.claim, step.Turn, due, lengths)
	if !ok {
		s.think(ctx, due, 0, s.solvent.Done()) // it may have been made ready just before the window shut
		return nil
	}
	next, sent = s.send(ctx, &j, s.pace.following(due), nil)
	return next
}

// think waits until so long before a turn is due, and reports false if ctx ended or pointless closed first. If the window
// shuts, the session keeps its stream until then, since a fresh one in its place would add load.
func (s *session) think(ctx context.Context, due time.Time, before time.Duration, pointless <-chan struct{}) bool {
	if !time.Now().Before(due.Add(-before)) || !s.mayClaimTurn(&s.claim, due) {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(time.Until(due.Add(-before)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.admitting.Done():
	case <-ctx.Done():
	case <-pointless:
		return false
	}
	return ctx.Err() == nil
}
