package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"tokenmeter/internal/meter"
)

// An Episode is some of the worst minutes of one model.
type Episode struct {
	Model        string
	Since, Until time.Time
	// StretchSince and StretchUntil bound all the bad minutes in a row, which may be more.
	StretchSince, StretchUntil time.Time
	// ReplaySince is before Since, where requests that were still running then arrived earlier.
	ReplaySince time.Time
	Latencies
	Blame
	// Callers come by role, and then by their input.
	Callers []CallerShare
}

// A Role is what a caller had to do with an episode's delays.
type Role string

// The roles. A caller that has none was running, and was not delayed.
const (
	Caused   Role = "caused"
	Suffered Role = "suffered"
)

// A CallerShare is what one caller sent in an episode, and how it fared.
type CallerShare struct {
	Caller string
	Role   Role
	Latencies
	Input, Output *meter.Distribution
}

// A span is from start up to end, in microseconds.
type span struct{ start, end int64 }

func (s span) holds(at int64) bool      { return at >= s.start && at < s.end }
func (s span) overlaps(other span) bool { return s.start < other.end && other.start < s.end }
func (s span) length() float64          { return float64(s.end - s.start) }

// examine reads the worst minutes of a stretch, and the calm on both sides of it.
func (s *survey) examine(ctx context.Context, st stretch) (Episode, error) {
	worst := span{st.from.start(), st.to.plus(1).start()}
	whole := span{st.first.start(), st.last.plus(1).start()}
	perMinute := int64(s.minutes[st.from].requests)
	margin := min(max(reachRequests/perMinute, 1), reach) * minuteMicros
	lead := span{max(whole.start, worst.start-margin), worst.start}
	var requests []request
	var covered float64
	for _, part := range []span{{whole.start - margin, whole.start}, {lead.start, worst.end}, {whole.end, whole.end + margin}} {
		read := len(requests)
		filter := Filter{Since: time.UnixMicro(part.start), Until: time.UnixMicro(part.end), Models: []string{st.from.model}}
		err := s.reader.each(ctx, selection{Filter: filter}, func(r *request) error {
			requests = append(requests, *r)
			return nil
		})
		if err != nil {
			return Episode{}, err
		}
		if len(requests) > read {
			covered += span{requests[read].time, requests[len(requests)-1].time}.length()
		}
	}
	// The survey's sample may have missed a rare size.
	near := samples{}
	for i := range requests {
		near.add(&requests[i])
	}
	usual := s.usual.lowered(near)
	visits := make([]visit, len(requests))
	for i := range requests {
		visits[i] = newVisit(&requests[i], usual)
	}
	e := Episode{
		Model: st.from.model, Since: s.local(worst.start), Until: s.local(worst.end),
		StretchSince: s.local(whole.start), StretchUntil: s.local(whole.end),
		Blame: newScene(visits, lead, worst, covered).blame(),
	}
	e.describe(visits, worst)
	return e, nil
}

// describe takes the requests that arrived in the worst minutes, and the culprit's that were still running then.
func (e *Episode) describe(visits []visit, worst span) {
	type share struct {
		latencies
		input, output meter.Pool
	}
	var all latencies
	shares := map[string]*share{}
	replayFrom := worst.start
	for i := range visits {
		v := &visits[i]
		running := v.life.overlaps(worst)
		if running {
			replayFrom = min(replayFrom, v.time)
		}
		switch {
		case worst.holds(v.time):
			all.add(v.request, v.lost())
		case !running || !e.blames(v.caller):
			continue
		}
		if shares[v.caller] == nil {
			shares[v.caller] = new(share)
		}
		own := shares[v.caller]
		own.add(v.request, v.lost())
		addTime(&own.input, float64(v.input))
		addTime(&own.output, float64(v.output))
	}
	e.Latencies = all.result()
	e.ReplaySince = time.UnixMicro(replayFrom).Truncate(time.Second).In(e.Since.Location())
	for _, caller := range slices.Sorted(maps.Keys(shares)) {
		own := shares[caller]
		c := CallerShare{Caller: caller, Latencies: own.result(), Input: own.input.Distribution(), Output: own.output.Distribution()}
		switch {
		case e.blames(caller):
			c.Role = Caused
		case c.Delayed > 0:
			c.Role = Suffered
		}
		e.Callers = append(e.Callers, c)
	}
	order := map[Role]int{Caused: 2, Suffered: 1}
	slices.SortStableFunc(e.Callers, func(a, b CallerShare) int {
		return cmp.Or(cmp.Compare(order[b.Role], order[a.Role]), cmp.Compare(b.input(), a.input()))
	})
}

func (c *CallerShare) input() float64 {
	if c.Input == nil {
		return 0
	}
	return c.Input.Mean * float64(c.Input.Count)
}
