package meter

import (
	"cmp"
	"math/bits"
	"slices"
)

// Sessions holds the figures of a stage whose requests are the calls of conversations or agents.
type Sessions struct {
	// InProgress is the mean number under way in the window, those that pause included.
	InProgress *float64 `json:"in_progress"`
	// Started and Finished count those whose first call, and whose final answer, came in the window. Joined
	// counts those that began in mid-life.
	Started  int `json:"started"`
	Finished int `json:"finished"`
	Joined   int `json:"joined"`
	// SubAgentCalls are among the measured requests. DroppedCalls were never sent, because one of those failed.
	SubAgentCalls int `json:"sub_agent_calls"`
	DroppedCalls  int `json:"dropped_calls"`

	FinalAnswer FinalAnswer    `json:"final_answer_s"`
	Cache       SessionCache   `json:"cache"`
	ByContext   []ContextGroup `json:"by_context"`
}

// FinalAnswer is the time from a session's start to the end of its final answer, in seconds, with its pauses.
type FinalAnswer struct {
	P50 *float64 `json:"p50"`
	P90 *float64 `json:"p90"`
	// Withheld says why one of them is nil.
	Withheld string `json:"withheld,omitzero"`
}

// A ContextGroup holds the calls whose prompts had at least From tokens, and under Until.
type ContextGroup struct {
	From        int           `json:"from_tokens"`
	Until       int           `json:"until_tokens"`
	InputTokens *Distribution `json:"input_tokens"`
	TTFT        *Distribution `json:"ttft_ms"`
	DecodeSpeed *Distribution `json:"decode_tokens_per_s"`
	CachedShare *float64      `json:"cached_share"`
}

// A call is what is kept of each request of a session. Records come in any order, and those of the warm-up say
// which sessions were under way, so the sessions are put together only at the end.
type call struct {
	// read is when its prompt had been read.
	start, read, end           Micros
	session, agent, turn       int32
	input, output              int32
	cached, repeated           int32 // the first is absent if the server did not say
	dropped                    int32
	replica                    uint16
	measured, ok, final, joins bool
	// stops says that it failed or was cancelled, which ends its branch.
	stops bool
	// standsIn says that it only primed the cache for sessions that had ended.
	standsIn bool
}

type calls struct {
	all      []call
	replicas map[string]uint16
	// marked is false of a stored run whose records do not say how its sessions went.
	marked bool
}

func (c *calls) add(r *Record, stage *Stage) {
	// A warm-up by count is over, with its sessions, when the load begins.
	if !stage.Conversations || r.Turn == 0 || r.Warmup && r.Start+r.End <= stage.Began {
		return
	}
	c.marked = c.marked || r.Final || r.Joined || r.Paused > 0 || r.Dropped > 0
	if c.replicas == nil {
		c.replicas = map[string]uint16{"": 0}
	}
	if _, known := c.replicas[r.Replica]; !known && len(c.replicas) <= MaxReplicas {
		c.replicas[r.Replica] = uint16(len(c.replicas))
	}
	var plan cachePlan
	plan.add(r, stage)
	c.all = append(c.all, call{
		start: r.Start, read: r.Start + *cmp.Or(r.FirstOutput, &r.End), end: r.Start + r.End,
		session: int32(r.Index), agent: int32(r.Agent), turn: int32(r.Turn),
		input: int32(r.Input.N), output: int32(r.Output.N), cached: int32(countOrAbsent(r.Cached)), repeated: int32(plan.planned),
		dropped: int32(r.Dropped), replica: c.replicas[r.Replica],
		measured: !r.Warmup, ok: r.Outcome == OK, final: r.Final, joins: r.Joined, stops: r.Outcome.Failed() || r.Cancelled,
		standsIn: r.Primer && !r.Joined,
	})
}

// reopen takes every call so far to be of the warm-up.
func (c *calls) reopen() calls {
	for i := range c.all {
		c.all[i].measured = false
	}
	return *c
}

// A life is what was seen of one session.
type life struct {
	Period
	// started says that its first call was measured, and answered is when its final answer ended, if it has.
	started, joined, over bool
	answered              Micros
}

// lives returns the sessions. One that is not known to be over lasts until the load did.
func (c *calls) lives(loadEnds Micros) (lives []life) {
	slices.SortFunc(c.all, func(a, b call) int {
		return cmp.Or(cmp.Compare(a.session, b.session), cmp.Compare(a.agent, b.agent), cmp.Compare(a.start, b.start), cmp.Compare(a.turn, b.turn))
	})
	for i, next := range c.all {
		if next.standsIn {
			continue
		}
		if len(lives) == 0 || next.session != c.all[i-1].session {
			lives = append(lives, life{Period: Period{Never, 0}, answered: Never})
		}
		l := &lives[len(lives)-1]
		l.Period = Period{min(l.From, next.start), max(l.Until, next.end)}
		l.joined, l.started = l.joined || next.joins, l.started || next.turn == 1 && next.measured && !next.joins
		l.over = l.over || next.stops && next.agent == 0 || next.final && (next.ok || next.stops)
		if next.final && next.ok {
			l.answered = next.end
		}
	}
	for i := range lives {
		if l := &lives[i]; !l.over {
			l.Until = max(l.Until, loadEnds)
		}
	}
	return lives
}

func (e evidence) sessions() *Sessions {
	if !e.calls.marked {
		return nil
	}
	// A count cuts sessions short, so there nothing is known of one past its last call.
	window, loadEnds := e.course.window, Micros(0)
	if e.ending.Reason != EndedByCount && e.ending.Reason != EndedByBudget {
		loadEnds = window.Until
	}
	lives := e.calls.lives(loadEnds)
	s := &Sessions{FinalAnswer: timeToFinalAnswer(lives, window), Cache: e.sessionCache(), ByContext: e.byContext()}
	var lived Micros
	for _, l := range lives {
		lived += e.course.rated.overlap(l.Period)
		s.Started, s.Finished, s.Joined = s.Started+oneIf(l.started), s.Finished+oneIf(window.contains(l.answered)), s.Joined+oneIf(l.joined)
	}
	s.InProgress = ratio(lived.Seconds(), e.summary.Window)
	for _, c := range e.calls.all {
		if c.measured {
			s.SubAgentCalls, s.DroppedCalls = s.SubAgentCalls+oneIf(c.agent != 0), s.DroppedCalls+int(c.dropped)
		}
	}
	return s
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// timeToFinalAnswer is Kaplan and Meier's estimate from the sessions that started in the window. One that has
// not finished shows that it takes longer than it has so far. Leaving it out would favour the short ones.
func timeToFinalAnswer(lives []life, window Period) (f FinalAnswer) {
	// Past the age that only a few sessions have reached, one of them would decide the figure.
	const leastWatched, leastForTail = 5, 10
	type watch struct {
		age      Micros
		finished bool
	}
	var watched []watch
	for _, l := range lives {
		if l.started {
			watched = append(watched, watch{max(min(l.answered, l.Until, window.Until)-l.From, 0), l.answered <= window.Until})
		}
	}
	slices.SortFunc(watched, func(a, b watch) int {
		return cmp.Or(cmp.Compare(a.age, b.age), cmp.Compare(oneIf(b.finished), oneIf(a.finished)))
	})
	const rounding = 1e-9
	unfinished, allSeen := 1.0, true
	for i, w := range watched {
		left := len(watched) - i
		if allSeen = allSeen && w.finished; left < leastWatched && !allSeen || len(watched) < leastWatched {
			break
		}
		unfinished *= 1 - float64(oneIf(w.finished))/float64(left)
		if f.P50 == nil && unfinished <= 0.5+rounding {
			f.P50 = new(w.age.Seconds())
		}
		if unfinished <= 0.1+rounding && len(watched) >= leastForTail {
			f.P90 = new(w.age.Seconds())
			return f
		}
	}
	f.Withheld = "too few sessions were seen to their end"
	if len(watched) < leastWatched || allSeen {
		f.Withheld = "too few sessions started in the window"
	}
	return f
}

// byContext has a group for each doubling of the prompt.
func (e evidence) byContext() []ContextGroup {
	const shortest = 1024
	var buckets [64]samples
	for s := range e.samples.all() {
		if s.input != absent {
			buckets[bits.Len64(uint64(s.input/shortest))].add(s)
		}
	}
	groups := []ContextGroup{}
	for i := range buckets {
		of := func(key Key) *Distribution { return describe(Lookup(key), buckets[i].all(), e.scratch) }
		if buckets[i].count == 0 {
			continue
		}
		g := ContextGroup{From: shortest * (1 << i / 2), Until: shortest << i, InputTokens: of(InputTokens), TTFT: of(TTFT), DecodeSpeed: of(DecodeSpeed)}
		g.CachedShare = cachedShare(of(CachedTokens), g.InputTokens)
		groups = append(groups, g)
	}
	return groups
}
