package load

import (
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// A job is a conversation that has its place in the pass, at one of its turns.
type job struct {
	index       int
	turn, turns int
	// spare is how many turns after this one already count towards the plan's requests.
	spare  int
	warmup bool
	// others says that it is another shard's to send.
	others bool
	asked  meter.Lengths
}

func asked(l workload.Lengths) meter.Lengths {
	return meter.Lengths{Input: l.Input, Output: l.Output, InputEstimated: l.InputEstimated}
}

// claim gives the next job, for a conversation that is due at the given time, unless the
// pass is over. It claims all the turns at once, so that a run by count sends the same
// requests however they interleave.
func (p *pass) claim(due time.Time) (job, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	counted := !due.Before(p.opens)
	switch {
	case p.reason != "":
		return job{}, false
	case counted && p.room() == 0:
		p.reason = meter.EndedByCount
		return job{}, false
	case p.closed(due):
		p.reason = meter.EndedByDuration
		return job{}, false
	}

	// A trace keeps its order through the warm-up.
	j := job{index: p.begun, warmup: !counted || !p.measured}
	if j.warmup && !p.plan.Replays() {
		j.index = -int(p.warmups.Add(1))
	}
	var first workload.Lengths
	j.turns, first = p.Workload.Outline(p.stage.Index, j.index)
	j.asked, j.others = asked(first), !p.owns(j.index)
	if !j.others && !p.Budget.reserve(j.asked) {
		p.reason = meter.EndedByBudget
		return job{}, false
	}
	if j.index >= 0 {
		p.begun++
	}
	if counted {
		j.turns = min(j.turns, p.room())
		j.spare, p.claimed = j.turns-1, p.claimed+j.turns
	}
	return j, true
}

// room returns how many more requests the plan has. The caller holds mu.
func (p *pass) room() int {
	const plenty = 1 << 30
	if p.plan.Requests == 0 {
		return plenty
	}
	return p.plan.Requests - p.claimed
}

// claimTurn moves a job to its next turn, unless that cannot be sent. A conversation that
// began in the warm-up is measured from the turn that falls in the window.
func (p *pass) claimTurn(j *job, due time.Time, lengths workload.Lengths) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	counted := !due.Before(p.opens)
	switch {
	case p.closed(due):
		if p.reason == meter.EndedByCount {
			p.reason = meter.EndedByDuration
		}
		return false
	case counted && j.spare == 0 && p.room() == 0:
		return false
	case !p.Budget.reserve(asked(lengths)):
		p.reason = meter.EndedByBudget
		return false
	case j.spare > 0:
		j.spare--
	case counted:
		p.claimed++
	}
	j.turn, j.asked, j.warmup = j.turn+1, asked(lengths), !counted || !p.measured
	return true
}

// unclaim gives back the turns of a conversation that ended early.
func (p *pass) unclaim(j job) {
	if j.spare > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.claimed -= j.spare
		if p.reason == meter.EndedByCount && p.plan.Rate == 0 {
			p.reason = "" // its stream goes on to claim them
		}
	}
}
