// Package rank says which of many set-ups gives the most within some objectives, and how sure
// that is. The figures are meter's. It does no I/O, and leaves the words to report.
package rank

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tokenmeter/internal/meter"
)

// A Run is one run folder, or one result of another tool.
type Run struct {
	// Path is as the user gave it.
	Path string
	// Name is the one that the user gave, if any, and Folder stands in for it.
	Name, Folder string
	Labels       map[string]string
	Started      time.Time
	Engine       string
	// Side tells apart two runs that took turns, and so were given one name.
	Side      string
	Simulated bool
	// Routing is set for a prediction, and only then.
	Routing string
	// GPUCount and CostPerHour are zero where they are not known.
	GPUCount    int
	CostPerHour float64
	// Tool names the other tool that wrote it, if one did. It then has no Plan.
	Tool string
	// Caveats say where that tool's figures are not defined as ours are.
	Caveats []string
	Plan    json.RawMessage
	Stages  []meter.Summary
	// Standings has each stage's, under the ranking's objectives, if there are any.
	Standings []meter.Standing
	// Capacity is set for a search.
	Capacity *meter.Capacity
}

// Predicted reports whether its figures come from a model.
func (r *Run) Predicted() bool { return r.Routing != "" }

// A Basis is what output tokens are divided by, to set large and small servers side by side.
type Basis string

// The bases.
const (
	PerGPU  Basis = "gpu"
	PerCost Basis = "cost"
)

// A Goal is what a load must meet to count.
type Goal struct {
	Objectives meter.Objectives
	// Share is that of the requests which must meet them.
	Share float64
}

// Options say what to rank by.
type Options struct {
	Goal
	// Basis is chosen from the runs if it is empty, and so is the Axis if it is zero.
	Basis Basis
	Axis  Axis
	// Trend is a label whose history is wanted, in place of a winner.
	Trend string
}

// A Ranking is what several runs show together. Its text may come from anyone.
type Ranking struct {
	Options
	Setups []*Setup
	// Panels has one for each workload.
	Panels []*Panel
	// GPUsAssumed says that no run has a count of GPUs, so each was taken to have one.
	GPUsAssumed bool
}

// A Panel holds the curves of one workload. Nothing is compared across panels.
type Panel struct {
	Workload Workload
	// Curves are in the order of their ranks.
	Curves []*Curve
	Decision
	// Histories stand in for the Decision in a trend.
	Histories []*History
}

// New ranks the runs, of which there must be one or more.
func New(runs []*Run, options Options) (*Ranking, error) {
	setups, err := newSetups(runs, options.Trend)
	if err != nil {
		return nil, err
	}
	r := &Ranking{Options: options, Setups: setups}
	r.GPUsAssumed = !slices.ContainsFunc(setups, func(s *Setup) bool { return s.GPUCount > 0 })
	if err := r.chooseBasis(); err != nil {
		return nil, err
	}
	for _, setup := range setups {
		r.addCurves(setup)
	}
	if !r.anyPoint(func(p *Point) bool { return p.Throughput.Known() }) {
		return nil, errors.New("no run has a rate of output tokens, which is what rank goes by; for embeddings, use compare")
	}
	if r.Axis == (Axis{}) {
		r.Axis = r.usualAxis()
	}
	for _, panel := range r.Panels {
		if r.Trend != "" {
			panel.Histories = newHistories(panel.Curves, r.Trend)
		} else {
			panel.decide(len(r.Objectives) > 0)
		}
	}
	return r, nil
}

// Best returns the set-up that is the best in every panel, or nil.
func (r *Ranking) Best() *Setup {
	var best *Setup
	for _, panel := range r.Panels {
		if panel.Outcome != Won || best != nil && best != panel.Curves[0].Setup {
			return nil
		}
		best = panel.Curves[0].Setup
	}
	return best
}

func (r *Ranking) anyPoint(is func(*Point) bool) bool {
	return slices.ContainsFunc(r.Panels, func(p *Panel) bool { return slices.ContainsFunc(p.Points(), is) })
}

// usualAxis is a user's speed, unless that hardly changes and the wait for the first token does, as when a full
// batch makes a queue. For answers that were not streamed it is the whole time.
func (r *Ranking) usualAxis() Axis {
	const hardly, plainly = 1.1, 1.5
	switch speed := r.spread(UserSpeed()); {
	case speed == 0:
		return Median(meter.E2E)
	case speed < hardly && r.spread(Median(meter.TTFT)) >= plainly && r.Trend == "":
		return Median(meter.TTFT)
	}
	return UserSpeed()
}

// spread is how many times its least value the greatest on an axis is, in the panel where that is most. It is zero with no value.
func (r *Ranking) spread(axis Axis) (times float64) {
	for _, panel := range r.Panels {
		least, most := math.Inf(1), 0.0
		for _, p := range panel.Points() {
			if f := p.At(axis); f.Known() && f.Value > 0 {
				least, most = min(least, f.Value), max(most, f.Value)
			}
		}
		times = max(times, most/least)
	}
	return times
}

// chooseBasis goes by cost where every set-up has one, and the count of GPUs would give another order.
func (r *Ranking) chooseBasis() error {
	unpriced := slices.IndexFunc(r.Setups, func(s *Setup) bool { return s.CostPerHour == 0 })
	if r.Basis == PerCost && unpriced >= 0 {
		return fmt.Errorf("%s has no cost: give it one with --cost-per-hour NAME=NUMBER", r.Setups[unpriced].Name)
	}
	if r.Basis != "" {
		return nil
	}
	r.Basis = PerGPU
	const samePrice = 1e-6
	price := func(s *Setup) float64 { return s.CostPerHour / r.gpus(s) }
	first := price(r.Setups[0])
	same := func(s *Setup) bool { return price(s) <= first*(1+samePrice) && price(s) >= first*(1-samePrice) }
	if unpriced < 0 && r.Trend == "" && slices.ContainsFunc(r.Setups, func(s *Setup) bool { return !same(s) }) {
		r.Basis = PerCost
	}
	return nil
}

// StoredGoal returns the objectives that the runs were made with. Those that have any must agree.
func StoredGoal(runs []*Run) (goal Goal, err error) {
	var first *Run
	for _, run := range runs {
		own := run.goal()
		switch {
		case len(own.Objectives) == 0:
		case first == nil:
			first, goal = run, own
		case !own.equal(goal):
			return Goal{}, fmt.Errorf("the runs were made with different objectives: %s has %s, and %s has %s",
				first.Path, goal, run.Path, own)
		}
	}
	return goal, nil
}

func (r *Run) goal() Goal {
	for i := range r.Stages {
		if s := &r.Stages[i]; s.Objectives != nil {
			return Goal{s.JudgedBy(), s.Objectives.ShareNeeded}
		}
	}
	return Goal{}
}

func (g Goal) equal(other Goal) bool {
	return g.Objectives.Equal(other.Objectives) && g.Share == other.Share
}

func (g Goal) String() string {
	return fmt.Sprintf("%s for %.6g%% of requests", g.Objectives, 100*g.Share)
}
