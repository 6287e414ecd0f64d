package search

import (
	"cmp"
	"math"
	"slices"
	"time"

	"tokenmeter/internal/stats"
)

// The best of many noisy trials owes a part of its lead to chance, so the search's figures decide nothing.
// The finalists are measured again in rounds. In each they are started afresh, and meet the same new requests.

const (
	// MostFinalists are the best, the runner-up and the starting point.
	MostFinalists = 3
	// LeastRounds give an interval that is of use.
	LeastRounds = 3
	// MostRounds end a confirmation, unless a large lead is still in doubt. Then overtime does, however noisy the server is.
	MostRounds, overtime = 6, 10
	// risk is half of an interval's 5%, since the starting point has two rivals.
	risk = 0.025
)

// A Gain is by how much one point is better than another, as a share, with its 95% interval.
type Gain struct {
	Value  float64 `json:"value"`
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	Rounds int     `json:"rounds"`
}

// Shown reports whether the gain is beyond the noise, and large enough to change a setting for.
func (g *Gain) Shown() bool { return g != nil && g.Low > 0 && 1+g.Value >= worthwhile }

// precise goes by the noise and not by whether a gain is shown, since stopping at the first success would invent gains.
func (g *Gain) precise() bool {
	const enough, large = 0.03, 0.06
	if g == nil || g.Rounds < LeastRounds {
		return false
	}
	effect := math.Log1p(g.Value)
	inDoubt := math.Abs(effect) > large && g.Low <= 0 && g.High >= 0
	return g.Rounds >= overtime || g.Rounds >= MostRounds && !inDoubt || math.Log1p(g.High)-effect <= max(enough, math.Abs(effect)/2)
}

// A contest is the confirmation so far.
type contest struct {
	*history
	// finalists may win. They come in the order of how much they change.
	finalists []Point
}

func (h *history) contest() contest {
	c := contest{history: h}
	ranked := keep(h.searched, func(t *Trial) bool { return (h.score(t) > 0 || t.Dropped()) && h.barred(t.Point) == "" })
	if len(ranked) > 0 {
		// Where several are level, a tie would go to the one that changes least, so that is the runner-up.
		first, rest := ranked[0], ranked[1:]
		c.add(first.Point)
		plainer := keep(rest, func(t *Trial) bool {
			return h.merits[t] >= level*h.merits[first] && h.byChange(t.Point, first.Point) < 0 && !t.Point.Is(h.Start())
		})
		if len(plainer) > 0 {
			c.add(slices.MinFunc(plainer, func(a, b *Trial) int { return h.byChange(a.Point, b.Point) }).Point)
		} else if len(rest) > 0 {
			c.add(rest[0].Point)
		}
		// The starting point gets a second chance, whatever became of it in the search.
		if h.barred(h.Start()) == "" {
			c.add(h.Start())
		}
	}
	slices.SortStableFunc(c.finalists, h.byChange)
	return c
}

func (c *contest) add(point Point) {
	if !slices.ContainsFunc(c.finalists, point.Is) {
		c.finalists = append(c.finalists, point)
	}
}

// barred says why a point cannot win, if anything does beside its score in the search.
func (h *history) barred(point Point) string {
	if t := h.searchOf(point); t != nil && h.unfair(t) != "" {
		return h.unfair(t)
	}
	for _, t := range h.again {
		switch {
		case !t.Point.Is(point):
		case t.Fault != "":
			return "it failed when it was started again"
		case t.Phase == Confirming && h.score(t) == 0:
			return "it did not meet the objectives when it was started again"
		}
	}
	return ""
}

// rounds returns a point's trials, from the first round on.
func (h *history) rounds(point Point) []*Trial {
	return keep(h.later, func(t *Trial) bool { return t.Phase == Confirming && t.Point.Is(point) })
}

// gain is that of a over b. It is nil until both have had two rounds.
func (h *history) gain(a, b Point) *Gain {
	ofA, ofB := h.rounds(a), h.rounds(b)
	var ratios []stats.Unit
	var logs float64
	for i := range min(len(ofA), len(ofB)) {
		ratio := h.score(ofA[i]) / h.score(ofB[i])
		ratios, logs = append(ratios, stats.Unit{Total: ratio, Weight: 1}), logs+math.Log(ratio)
	}
	noise := stats.MeanNoise(ratios)
	if noise == nil {
		return nil
	}
	effect := logs / float64(len(ratios))
	reach, _ := noise.Reach(stats.StudentT(risk, noise.Freedom))
	reach = max(reach, stats.Resolution)
	return &Gain{math.Expm1(effect), math.Expm1(effect - reach), math.Expm1(effect + reach), len(ratios)}
}

// ahead returns the finalist that has done best, whatever the noise.
func (c contest) ahead() Point {
	return slices.MaxFunc(c.finalists, func(a, b Point) int {
		if g := c.gain(a, b); g != nil {
			return cmp.Compare(g.Value, 0)
		}
		return cmp.Compare(c.merits[c.searchOf(a)], c.merits[c.searchOf(b)])
	})
}

// winner is the finalist that changes least, of those that no other is shown to beat. It must itself beat a starting point that loses.
func (c contest) winner() Point {
	beaten := func(point Point) bool {
		return slices.ContainsFunc(c.finalists, func(rival Point) bool { return c.gain(rival, point).Shown() })
	}
	startLoses := slices.ContainsFunc(c.finalists, c.Start().Is) && beaten(c.Start())
	unbeaten := keep(c.finalists, func(point Point) bool { return !beaten(point) && (!startLoses || c.gain(point, c.Start()).Shown()) })
	if len(unbeaten) == 0 { // their gains are over different numbers of rounds
		return c.ahead()
	}
	c.finalists = keep(unbeaten, func(point Point) bool { return c.byChange(point, unbeaten[0]) == 0 })
	return c.ahead()
}

// open returns the finalists that need another round, which are those whose distance from the one ahead is not yet clear.
// A winner also needs one if its answers have not been checked.
func (c contest) open() (points []Point) {
	if len(c.finalists) == 0 {
		return nil
	}
	ahead := c.ahead()
	if len(c.rounds(ahead)) < LeastRounds {
		points = append(points, ahead)
	}
	for _, point := range c.finalists {
		if point.Is(ahead) || c.gain(ahead, point).precise() {
			continue
		}
		// A round is run by both or by neither.
		own, leaders := len(c.rounds(point)), len(c.rounds(ahead))
		if own <= leaders || own < LeastRounds {
			points = append(points, point)
		}
		if leaders <= own {
			points = append(points, ahead)
		}
	}
	if len(points) == 0 && c.checksOf(c.winner()) == nil {
		return []Point{c.winner()}
	}
	return keep(c.finalists, func(point Point) bool { return slices.ContainsFunc(points, point.Is) })
}

func (c contest) startsLeft() (starts int) {
	for _, point := range c.open() {
		starts += max(LeastRounds-len(c.rounds(point)), 1)
	}
	return starts
}

func (c contest) next() (Order, bool) {
	open := c.open()
	if len(open) == 0 {
		return Order{}, false
	}
	fewest := func(a, b Point) int { return cmp.Compare(len(c.rounds(a)), len(c.rounds(b))) }
	round := len(c.rounds(slices.MinFunc(open, fewest))) + 1
	// Rounds beyond the least leave time for the winner's capacity.
	if needed := c.usualTrial() * time.Duration(len(open)+c.sizingTrials()); round > LeastRounds && c.Budget > 0 && Spent(c.all)+needed > c.Budget {
		return Order{}, false
	}
	// In the order ABC CBA, a machine that drifts favours none.
	if round%2 == 0 {
		slices.Reverse(open)
	}
	point := slices.MinFunc(open, fewest)
	return Order{Phase: Confirming, Point: point, Round: round, From: c.likelyLoad(point, round), Rough: c.isFarBehind(point)}, true
}

func (c contest) isFarBehind(point Point) bool {
	const far = 0.7
	t := c.searchOf(point)
	return !c.Latency && t != nil && c.leader() != nil && c.merits[t] > 0 && c.merits[t] < far*c.merits[c.leader()]
}

// likelyLoad is where a finalist's probes begin. Near rivals begin at one load: each probe takes a dataset's next rows,
// so equal servers that began apart could end apart, and would do so in every round.
func (c contest) likelyLoad(point Point, round int) float64 {
	usual := func(point Point) float64 {
		if earlier := c.rounds(point)[:min(round-1, len(c.rounds(point)))]; len(earlier) > 0 {
			return c.typical(earlier)
		}
		if t := c.searchOf(point); t != nil && (c.score(t) > 0 || t.Dropped()) {
			return c.merit(t) * c.price(point)
		}
		return 0
	}
	if c.Latency {
		return 0
	}
	const near = 1.5
	load := usual(point)
	for _, t := range c.later {
		if t.Round != round || c.Figure(t) == 0 || usual(t.Point) == 0 {
			continue
		}
		ratio := usual(point) / usual(t.Point)
		if ratio < near && ratio > 1/near {
			return t.From
		}
		load = ratio * c.Figure(t) // which allows for how hard the round's requests are
	}
	return load
}

// typical is the geometric mean of the trials' figures.
func (p *Plan) typical(trials []*Trial) float64 {
	var logs float64
	for _, t := range trials {
		logs += math.Log(p.Figure(t))
	}
	return math.Exp(logs / float64(len(trials)))
}

func (c contest) sizing(point Point) *Trial {
	if i := slices.IndexFunc(c.later, func(t *Trial) bool { return t.Phase == Sizing && t.Point.Is(point) }); i >= 0 {
		return c.later[i]
	}
	return nil
}

// capacityOrder is needed because a short probe seldom meets the crowds that a long run does, and so flatters every setting.
func (c contest) capacityOrder() (Order, bool) {
	if c.Latency || len(c.finalists) == 0 {
		return Order{}, false
	}
	winner := c.choice()
	return Order{Phase: Sizing, Point: winner, From: c.round(c.typical(c.rounds(winner)))}, c.sizing(winner) == nil
}

// choice is the winner or, while the rounds leave that open, the one ahead.
func (c contest) choice() Point {
	if len(c.open()) > 0 {
		return c.ahead()
	}
	return c.winner()
}

// A Decision is what the trials show.
type Decision struct {
	// Best is nil if no point met the objectives.
	Best Point
	// Ended says that the rounds came to their end.
	Ended bool
	// Figure is the best's over its rounds or, with none, in the search.
	Figure float64
	// Rivals are the other finalists.
	Rivals []Rival
	// Barred are the points that were fast enough to count, and do not.
	Barred []Bar
	// Unfinished says that the search ended with a point still worth trying, and OutOfTime that the budget ended it.
	Unfinished, OutOfTime bool
}

// A Rival is a finalist that did not win. Gain is the best's over it, or nil.
type Rival struct {
	Point Point
	Gain  *Gain
}

// A Bar keeps a point from winning.
type Bar struct {
	Point  Point
	Reason string
}

// Decide says who has won, or who is ahead so far.
func (p *Plan) Decide(trials []Trial) (d Decision) {
	h := p.recall(trials)
	for _, t := range h.searched {
		if reason := h.barred(t.Point); reason != "" && (h.score(t) > 0 || t.Dropped()) {
			d.Barred = append(d.Barred, Bar{t.Point, reason})
		}
	}
	d.OutOfTime = h.propose() != nil && !h.maySearch()
	d.Unfinished = !p.Grid && h.propose() == nil && h.leader() != nil && h.promising(hopeOfTrying) != nil
	c := h.contest()
	if len(c.finalists) == 0 {
		return d
	}
	figure := func(point Point) float64 {
		if rounds := c.rounds(point); len(rounds) > 0 {
			return p.typical(rounds)
		}
		return p.Figure(c.searchOf(point))
	}
	d.Best, d.Ended = c.choice(), len(c.open()) == 0
	if d.Figure = figure(d.Best); d.Figure == 0 {
		d.Best, d.Ended = nil, false
		return d
	}
	for _, point := range c.finalists {
		if !point.Is(d.Best) {
			d.Rivals = append(d.Rivals, Rival{point, c.gain(d.Best, point)})
		}
	}
	return d
}
