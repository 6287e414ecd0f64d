package load

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// A long session lives for many minutes, and a loop that began them all together would take several such lives to
// settle. So each stream's first session begins in mid-life, once the server's cache holds what it would have.

// ownWarmup returns a job with an index that no other session has.
func (p *pass) ownWarmup() job {
	j := job{index: -int(p.warmups.Add(1))}
	for !p.owns(j.index) {
		j.index = -int(p.warmups.Add(1))
	}
	return j
}

// meet returns the session that a stream is in the middle of, or nil.
func (p *pass) meet(s *stream) *session {
	j := p.ownWarmup()
	script := p.population.Join(s.number, j.index)
	if script == nil {
		return nil
	}
	j.replica = p.seat(s)
	return &session{pass: p, script: script, claim: j, pace: s.following(time.Time{}), joined: true}
}

type primer struct {
	workload.Primer
	*session
}

// primers returns what a live server would have in its cache, given each stream's session.
func (p *pass) primers(sessions []*session) (primers []primer) {
	// A session that is away for longer than this will not show what became of its history.
	horizon := max(10*time.Minute, p.plan.Warmup+p.plan.Duration)
	var oldest time.Duration
	for _, s := range sessions {
		if s == nil {
			continue
		}
		for _, own := range s.script.Primers() {
			primers = append(primers, primer{own, s})
			if s.script.Rest() < horizon && own.Age > workload.LongPause {
				oldest = max(oldest, own.Age)
			}
		}
	}
	for stream, s := range sessions {
		if s == nil || oldest == 0 {
			continue
		}
		j := p.ownWarmup()
		j.replica = s.claim.replica
		if script, own := p.population.Ended(stream, j.index, oldest); script != nil {
			primers = append(primers, primer{own, &session{pass: p, script: script, claim: j}})
		}
	}
	return primers
}

// prime sends each history with an answer of one token. The oldest go first, so that a cache which cannot hold
// them all evicts those that it would have.
func (p *pass) prime(ctx context.Context, sessions []*session) {
	primers := p.primers(sessions)
	slices.SortStableFunc(primers, func(a, b primer) int { return cmp.Compare(b.Age, a.Age) })

	// Two at a time keep a server busy. More go together for as long as it answers each promptly.
	const most, prompt = 64, 2 * time.Second
	least := 2 * max(len(p.Replicas), 1)
	took := make(chan time.Duration, len(primers))
	var running sync.WaitGroup
	defer running.Wait()
	inFlight, allowed := 0, least
	for _, next := range primers {
		for ; inFlight >= allowed; inFlight-- {
			if <-took < prompt {
				allowed = min(allowed+1, max(most, least))
			} else {
				allowed = max(allowed-1, least)
			}
		}
		j, ok := p.claimPrimer(next.claim, next.Turn, next.script.Lengths(next.Turn))
		if !ok {
			return
		}
		inFlight++
		running.Go(func() {
			next.send(ctx, &j, unpaced{}, nil)
			took <- time.Since(j.due)
		})
	}
}

// claimPrimer pays for a primer, unless the pass is over.
func (p *pass) claimPrimer(j job, turn int, lengths workload.Lengths) (job, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j.turn, j.due, j.asked, j.warmup, j.primer = turn, time.Now(), asked(lengths), true, true
	j.asked.Output = 1
	return j, p.reason == "" && p.admit(&j)
}

// unpaced is the pacer of a request that goes at once.
type unpaced struct{}

func (unpaced) await(context.Context) bool  { return true }
func (unpaced) annotate(*client.Result)     {}
func (u unpaced) following(time.Time) pacer { return u }

// resume plays the rest of a session that a stream met in mid-life.
func (s *session) resume(ctx context.Context, stream int) {
	const period, silver = 2 * time.Second, math.Sqrt2 - 1
	met, rest := time.Now(), s.script.Rest()
	_, lot := math.Modf((float64(stream) + 0.5) * (silver + math.Phi))
	sleeping, stop := until(ctx, s.over)
	defer stop()
	for wake := met.Add(time.Duration(lot * float64(period))); met.Add(rest).Sub(wake) > workload.LongPause; wake = wake.Add(period) {
		if !sleepUntil(sleeping, wake) {
			return
		}
		if lot < s.overslept() {
			met = time.Now().Add(period - rest)
		}
	}
	s.follow(ctx, s.script.Resume(met))
	s.branches.Wait()
}

// overslept returns the share of the sessions met in a long pause that should be at work. They were drawn by the idle
// server's pace, and the slower its answers, the less of a session's life is pauses.
func (p *pass) overslept() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The first few calls say little.
	const priorCalls = 10
	whole := typical(p.Workload.Typical())
	prior := priorCalls * p.stage.Idle.Takes(whole.Output)
	if prior == 0 {
		return 0
	}
	slowdown := float64(p.took+prior) / float64(p.expected+prior)
	return 1 - whole.life(p.stage.Idle, 1).Seconds()/whole.life(p.stage.Idle, slowdown).Seconds()
}

// learnSlowdown compares a call with the idle server's. The caller holds mu.
func (p *pass) learnSlowdown(r *meter.Record) {
	if r.Outcome == meter.OK && !r.Primer {
		p.took, p.expected = p.took+r.End, p.expected+p.stage.Idle.Takes(float64(r.Asked.Output))
	}
}
