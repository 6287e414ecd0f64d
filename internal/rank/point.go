package rank

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/stats"
)

// The least that a figure is taken to be off by, either way, as a share.
const (
	// leastOfUnknown is for a figure that has no interval of its own.
	leastOfUnknown   = 0.1
	leastOfEstimates = 0.25
)

// A Figure is a value with the interval that holds what an endless run would give. NaN is unknown.
type Figure struct{ Value, Low, High float64 }

// Known reports whether there is a value.
func (f Figure) Known() bool { return !math.IsNaN(f.Value) && !math.IsInf(f.Value, 0) }

func (f Figure) times(factor float64) Figure {
	return Figure{f.Value * factor, f.Low * factor, f.High * factor}
}

// widened reaches at least the given share to either side.
func (f Figure) widened(share float64) Figure {
	return Figure{f.Value, min(f.Low, f.Value/(1+share)), max(f.High, f.Value*(1+share))}
}

// above reports whether a figure is the larger by more than the noise of both.
func (f Figure) above(other Figure) bool { return f.Low > other.High }

// A Load is a number of streams, or a rate of arrivals with an optional cap.
type Load struct {
	Concurrency int
	Rate        float64
	// Arrival names the spacing of a rate's requests, and Burstiness shapes that of gamma.
	Arrival    string
	Burstiness float64
}

func loadOf(run *Run, s *meter.Summary) Load {
	asked := s.Load.Asked
	load := Load{Concurrency: *cmp.Or(asked.Concurrency, new(0)), Rate: *cmp.Or(asked.Rate, new(0.0)), Arrival: asked.Arrival}
	if load.Arrival == "gamma" {
		load.Burstiness = gjson.GetBytes(run.Plan, "burstiness").Float()
	}
	return load
}

// crowding is higher where requests come in larger crowds, which makes objectives harder to meet.
func (l Load) crowding() float64 {
	if l.Rate == 0 || l.Arrival == "constant" {
		return 0
	}
	return 1 / cmp.Or(l.Burstiness, 1)
}

// A stage is one of a run's.
type stage struct {
	run   *Run
	index int
}

func (s stage) summary() *meter.Summary { return &s.run.Stages[s.index] }

// A Point is one load of a Curve, with its repeats.
type Point struct {
	Curve *Curve
	Load  Load
	// Throughput is in output tokens a second. Score is that for a GPU, or in millions of tokens for a unit of cost.
	Throughput, Score Figure
	PerGPU            Figure
	// CostPerMillion is of output tokens. It is NaN where there is no cost.
	CostPerMillion float64
	// Standing is Undecided with no objectives, and for figures that meet them and cannot be trusted.
	Standing    meter.Standing
	Trustworthy bool
	// Flaw is the code of what makes it untrustworthy.
	Flaw string
	// Overloaded makes its latencies lower bounds, and Estimated says that its tokens were not counted.
	Overloaded, Estimated bool
	// Failing says that the server, and not the measurement, is what went wrong.
	Failing bool
	// Capacity is set for the load that a search settled on.
	Capacity *meter.Capacity
	// Sent and Failed count the requests of every repeat.
	Sent, Failed int

	stages   []stage // those that the figures are of
	inFlight float64
}

// Repeats is how many stages the figures are the mean of.
func (p *Point) Repeats() int { return len(p.stages) }

func (p *Point) measure(r *Ranking) {
	for _, s := range p.stages {
		requests := s.summary().Requests
		p.Sent, p.Failed = p.Sent+requests.Sent, p.Failed+requests.Failed
	}
	p.chooseStages(r.Goal)
	p.Trustworthy = true
	for _, s := range p.stages {
		p.note(s.summary())
	}
	p.Throughput = p.mean(func(s *meter.Summary) (float64, string) {
		return *cmp.Or(s.OutputTokensPerSecond, new(math.NaN())), "output_tokens_per_s"
	})
	if len(r.Objectives) > 0 {
		p.judge(r.Goal)
	}
	const million, secondsPerHour = 1e6, 3600
	setup := p.Curve.Setup
	p.PerGPU = p.Throughput.times(1 / r.gpus(setup))
	perCost := p.Throughput.times(secondsPerHour / million / cmp.Or(setup.CostPerHour, math.NaN()))
	p.Score, p.CostPerMillion = p.PerGPU, 1/perCost.Value
	if r.Basis == PerCost {
		p.Score = perCost
	}
}

// chooseStages lets a search's own probe stand for its capacity. Elsewhere it drops the repeats that were
// badly measured, if others are left. Those in which the server failed stay, so that they spoil the point.
func (p *Point) chooseStages(goal Goal) {
	kept := slices.DeleteFunc(slices.Clone(p.stages), func(s stage) bool {
		if c := s.run.Capacity; c != nil && s.run.goal().equal(goal) && s.isAtCapacity() {
			return s.index != *c.Stage
		}
		return !s.summary().Verdict.Trustworthy && !isFailing(s.summary())
	})
	if len(kept) > 0 {
		p.stages = kept
	}
}

func (s stage) isAtCapacity() bool {
	probe, c := s.summary().Probe, s.run.Capacity
	return probe != nil && c.Low != nil && probe.Load == *c.Low
}

// isFailing goes by the share of failures that a verdict allows.
func isFailing(s *meter.Summary) bool {
	failed := s.Requests.Failed - s.Requests.Failures[meter.ClientError]
	return 100*failed > s.Requests.Sent || s.AnswersWrongly() || s.Ended == meter.Hopeless || s.Ended == meter.Stalled
}

func (p *Point) note(s *meter.Summary) {
	p.Overloaded, p.Failing = p.Overloaded || s.Overloaded(), p.Failing || isFailing(s)
	if d := s.Metrics[meter.OutputTokens]; d != nil {
		p.Estimated = p.Estimated || d.Source == meter.Estimate || d.Source == meter.Mixed && s.RatesEstimated
	}
	p.inFlight += *cmp.Or(s.Load.Achieved.Concurrency, new(0.0)) / float64(len(p.stages))
	if !s.Verdict.Trustworthy {
		p.Trustworthy = false
		if len(s.Verdict.Findings) > 0 {
			p.Flaw = s.Verdict.Findings[0].Code
		}
	}
}

// judge asks that every repeat met the objectives, as bench does.
func (p *Point) judge(goal Goal) {
	counts := map[meter.Standing]int{}
	for _, s := range p.stages {
		standing := s.run.Standings[s.index]
		if s.run.Capacity != nil {
			standing = p.judgeProbe(s, goal)
		}
		counts[standing]++
	}
	switch missed := counts[meter.Missed] + counts[meter.NearlyMet]; {
	case p.Overloaded, p.Failing && missed > 0, counts[meter.Missed] > 0 && counts[meter.Met] == 0:
		p.Standing = meter.Missed
	case missed > 0:
		p.Standing = meter.NearlyMet
	case counts[meter.Undecided] == 0 && p.Trustworthy:
		p.Standing = meter.Met
	}
}

// judgeProbe keeps a lucky probe from passing for a capacity. A search has weighed all of its probes under
// its own objectives. Under others, a pass counts only below every load that missed.
func (p *Point) judgeProbe(s stage, goal Goal) meter.Standing {
	run, c, probe, standing := s.run, s.run.Capacity, s.summary().Probe, s.run.Standings[s.index]
	switch {
	case probe == nil:
		return meter.Undecided
	case probe.Limit == "client":
		p.Trustworthy, p.Flaw = false, meter.ClientLimit
		return meter.Undecided
	case probe.Limit == "queue":
		return meter.Missed
	case standing != meter.Met:
		return standing
	case !run.goal().equal(goal):
		for i := range run.Stages {
			lighter, missed := run.Stages[i].Probe, run.Standings[i] == meter.Missed || run.Standings[i] == meter.NearlyMet
			if lighter != nil && lighter.Load < probe.Load && missed && run.Stages[i].Verdict.Trustworthy {
				return meter.NearlyMet
			}
		}
	case c.Low == nil || probe.Load > *c.Low:
		return meter.NearlyMet
	case s.index == *c.Stage:
		p.standFor(c)
	}
	return standing
}

// standFor gives the point the range of its search, since throughput grows at most as the load does.
func (p *Point) standFor(c *meter.Capacity) {
	p.Capacity = c
	if c.Result == meter.Unconfirmed {
		p.Trustworthy, p.Flaw = false, meter.Unconfirmed
	}
	p.Throughput = p.Throughput.widened(*cmp.Or(c.Uncertainty, new(0.0)))
	if c.Result == meter.Found && c.High != nil && (c.Unit == meter.ByRate || *c.High > *c.Low+1) {
		p.Throughput.High = max(p.Throughput.High, p.Throughput.Value**c.High / *c.Low)
	}
}

// At returns the point's place on an axis.
func (p *Point) At(axis Axis) Figure {
	f := p.mean(axis.latency)
	if axis.Speed {
		return Figure{1000 / f.Value, 1000 / f.High, 1000 / f.Low}
	}
	return f
}

// mean is over the repeats, whose differences then tell the noise. It takes a figure with the name of its interval.
func (p *Point) mean(of func(*meter.Summary) (float64, string)) Figure {
	const risk = 0.05
	var own Figure
	var units []stats.Unit
	foreign := false
	for _, s := range p.stages {
		value, name := of(s.summary())
		f := Figure{value, value, value}.widened(leastOfUnknown)
		if interval, has := s.summary().Intervals[name]; has {
			f = Figure{value, interval.Low, interval.High}
		}
		own = Figure{own.Value + f.Value, own.Low + f.Low, own.High + f.High}
		units = append(units, stats.Unit{Total: value, Weight: 1})
		foreign = foreign || s.run.Tool != ""
	}
	own = own.times(1 / float64(len(p.stages))).widened(stats.Drift)
	if p.Estimated {
		return own.widened(leastOfEstimates)
	}
	noise := stats.MeanNoise(units)
	if noise == nil || !own.Known() || p.Curve.Setup.Predicted() { // a model makes the same error each time
		return own
	}
	reach, _ := noise.Reach(stats.StudentT(risk, noise.Freedom))
	// Two repeats may agree by chance, and the ramp that is in another tool's figures is in all of its repeats.
	if len(units) > 2 && !foreign {
		own.Low, own.High = own.Value, own.Value
	}
	return own.widened(max(math.Expm1(reach), stats.Resolution))
}

// counts reports whether a point may win. With no objectives the question is the most that a server
// can do, which an overloaded one shows.
func (p *Point) counts(judged bool) bool {
	return p.Trustworthy && p.Throughput.Value > 0 && (!judged || p.Standing == meter.Met)
}

// beats is for a heavier load of the same curve. A search's capacity gives way to no lighter probe that
// chance sent more requests.
func (p *Point) beats(lighter *Point) bool {
	return p.Throughput.Value > lighter.Throughput.Value || p.Capacity != nil && lighter.stages[0].run.Capacity == p.Capacity
}

// compareLoad goes by what was asked where that is alike in kind, and else by the requests in flight.
func (p *Point) compareLoad(other *Point) int {
	if (p.Load.Rate == 0) != (other.Load.Rate == 0) {
		return cmp.Compare(p.inFlight, other.inFlight)
	}
	return cmp.Or(cmp.Compare(p.Load.Rate, other.Load.Rate), cmp.Compare(p.Load.Concurrency, other.Load.Concurrency))
}
