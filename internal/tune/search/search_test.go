package search

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// table is a quiet world of one setting with no order, whose values have these capacities.
func table(capacities ...float64) *world {
	w := newWorld(1)
	w.restart, w.Dimensions = 0.002, []Dimension{{Count: len(capacities)}}
	w.behave = func(p Point) (float64, Signs, Fault) {
		if capacities[p[0]] == 0 {
			return 0, Signs{}, DidNotStart
		}
		return capacities[p[0]], Signs{Waits: true}, ""
	}
	return w
}

func sequence(trials []Trial) string {
	var points []string
	for _, t := range trials {
		points = append(points, strings.Trim(fmt.Sprint(t.Point), "[]"))
	}
	return strings.Join(points, ",")
}

func wantBest(t *testing.T, d Decision, best ...int) {
	t.Helper()
	if !d.Best.Is(best) || !d.Ended {
		t.Errorf("got %+v, want %v confirmed", d, best)
	}
}

func TestFinalistsTakeTurnsInFreshStarts(t *testing.T) {
	w := table(10, 20, 19, 5)
	trials, d := w.run(t)
	wantBest(t, d, 1)
	if got := sequence(trials); !strings.HasPrefix(got, "0,1,2,3,"+"0,1,2,2,1,0,0,1,2") || trials[len(trials)-1].Phase != Sizing {
		t.Errorf("the starts were %s", got)
	}
	if poor := trials[3]; !poor.Dropped() || len(poor.Probes) > 2 {
		t.Errorf("a poor setting had %d probes", len(poor.Probes))
	}
	if g := gainOverStart(w, d); !g.Shown() || g.Low > 1 || g.High < 1 {
		t.Errorf("a gain of 100%% is given as %+v", g)
	}
}

func TestLuckInTheSearchWinsNothing(t *testing.T) {
	w := table(10, 13)
	searched := []Trial{w.try(Order{Phase: Searching, Point: Point{0}}, nil)}
	searched = append(searched, w.try(Order{Phase: Searching, Point: Point{1}}, searched))
	_, d := table(10, 10).run(t, searched...)
	wantBest(t, d, 0)
}

func TestALargeLeadInDoubtGetsMoreRounds(t *testing.T) {
	for gain, want := range map[Gain]bool{{0.13, -0.02, 0.3, 6}: false, {0.13, -0.02, 0.3, 10}: true, {0.13, 0.01, 0.27, 7}: true, {0.03, -0.1, 0.18, 6}: true} {
		if gain.precise() != want {
			t.Errorf("%+v ends the rounds: %t", gain, !want)
		}
	}
}

func TestAFinalistFarBehindIsMeasuredRoughly(t *testing.T) {
	probes := []Probe{{Load: 10, Passed: true, Pressure: 0.9}, {Load: 11, Pressure: 1.1}}
	for _, rough := range []bool{false, true} {
		if _, goesOn := new(Plan).NextStep(Order{From: 10, Rough: rough}, probes, 0); goesOn == rough {
			t.Errorf("with Rough %t, a range of 10%% is narrowed: %t", rough, goesOn)
		}
	}
}

// A dataset's later rows may be harder than its first, and are the same in every round.
func TestEqualSettingsThatBeganApartTie(t *testing.T) {
	w := table(1, 1)
	var trials []Trial
	for order, ok := w.Next(nil); ok; order, ok = w.Next(trials) {
		trial := Trial{Order: order, Checks: new(Checks)}
		for step, ok := w.NextStep(order, nil, 0); ok; step, ok = w.NextStep(order, trial.Probes, 0) {
			passed := len(trial.Probes) == 0 || step.Load <= trial.Probes[0].Load
			if order.Phase == Searching {
				step.Load, passed = map[bool]float64{true: 20, false: 20.5}[len(trial.Probes) == 0]*(1+0.2*float64(order.Point[0])), len(trial.Probes) == 0
			}
			trial.Probes = append(trial.Probes, Probe{Load: step.Load, Passed: passed})
		}
		trials = append(trials, trial)
	}
	wantBest(t, w.Decide(trials), 0)
}

func TestTheFirstThatRunsStandsInForTheStartsChecks(t *testing.T) {
	w := table(0, 10, 20)
	w.checks = func(Point) *Checks { return &Checks{Failed: []string{"stop"}} }
	_, d := w.run(t)
	wantBest(t, d, 2)
}

func TestAStandInsFaultIsNoExcuse(t *testing.T) {
	w := table(0, 20, 10)
	w.checks = func(p Point) *Checks {
		return []*Checks{1: {Failed: []string{"leak"}}, 2: {Passed: []string{"leak"}}}[p[0]]
	}
	_, d := w.run(t)
	wantBest(t, d, 2)
}

func TestATieGoesToTheLeastChange(t *testing.T) {
	w := table()
	w.Grid, w.Dimensions = true, []Dimension{{Count: 2}, {Count: 3}}
	w.behave = func(p Point) (float64, Signs, Fault) { return 10 + 10*float64(p[0]) + 0.1*float64(p[1]), Signs{}, "" }
	trials, d := w.run(t)
	if wantBest(t, d, 1, 0); len(inPhase(trials, Searching)) != 6 || slices.ContainsFunc(trials, func(t Trial) bool { return t.Dropped() }) {
		t.Errorf("the grid was %s", sequence(trials))
	}
}

func TestWrongAnswersCannotWin(t *testing.T) {
	for name, c := range map[string]struct {
		start, fastest Checks
		best           int
	}{
		"fails":             {Checks{Passed: []string{"load"}}, Checks{Failed: []string{"load"}}, 2},
		"cannot be asked":   {Checks{Passed: []string{"load"}}, Checks{Blocked: []string{"load"}}, 2},
		"fails like theirs": {Checks{Failed: []string{"stop"}}, Checks{Failed: []string{"stop"}}, 1},
		"neither is asked":  {Checks{Blocked: []string{"load"}}, Checks{Blocked: []string{"load"}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := table(10, 30, 20)
			w.checks = func(p Point) *Checks { return []*Checks{&c.start, &c.fastest, &c.start}[p[0]] }
			_, d := w.run(t)
			if wantBest(t, d, c.best); (len(d.Barred) == 1) != (c.best == 2) {
				t.Errorf("barred: %v", d.Barred)
			}
		})
	}
}

func TestLessWorkCannotWin(t *testing.T) {
	for name, c := range map[string]struct {
		start, rival Probe
		fittedTo     int
		want         string
	}{
		"a shorter context":            {fittedTo: 2048, want: "shortens the workload"},
		"half the answer":              {start: Probe{Passed: true, Answered: 1}, rival: Probe{Answered: 0.5}, want: "50% shorter"},
		"where the start misses":       {start: Probe{Answered: 1}, rival: Probe{Answered: 0.5}, want: "50% shorter"},
		"a little of a held length":    {start: Probe{Passed: true, Answered: 1}, rival: Probe{Answered: 0.95}, want: "5% shorter"},
		"a model that stops by itself": {start: Probe{Passed: true, Answered: 1}, rival: Probe{Answered: 0.9, Stops: true}},
		"cut prompts":                  {start: Probe{Passed: true}, rival: Probe{CutTo: 0.9}, want: "cuts prompts"},
		"prompts that are cut further": {start: Probe{Passed: true, CutTo: 0.8}, rival: Probe{CutTo: 0.4}, want: "cuts prompts"},
		"prompts that are cut alike":   {start: Probe{Passed: true, CutTo: 0.8}, rival: Probe{CutTo: 0.79}},
	} {
		c.start.Load, c.rival.Load, c.rival.Passed = 1, 2, true
		d := table(1, 1).Decide([]Trial{
			{Order: Order{Phase: Searching, Point: Point{0}}, Probes: []Probe{c.start}},
			{Order: Order{Phase: Searching, Point: Point{1}}, Probes: []Probe{c.rival}, FittedTo: c.fittedTo},
		})
		if wins := d.Best.Is(Point{1}); wins != (c.want == "") || !wins && !strings.Contains(d.Barred[0].Reason, c.want) {
			t.Errorf("%s: got %+v, want %q", name, d, c.want)
		}
	}
}

func TestALeaderThatCrashesLaterCannotWin(t *testing.T) {
	for _, fatal := range []int{2, 4, 5} { // its last start is for the capacity
		w, starts := table(10, 30, 20), 0
		behave := w.behave
		w.behave = func(p Point) (float64, Signs, Fault) {
			if starts += p[0] % 2; p[0] == 1 && starts == fatal {
				return 0, Signs{}, Crashed
			}
			return behave(p)
		}
		trials, d := w.run(t)
		if wantBest(t, d, 2); w.recall(trials).checksOf(d.Best) == nil {
			t.Error("the runner-up won unchecked")
		}
	}
}

// failing makes some starts of a world fail, counting from one.
func failing(w *world, fault Fault, starts ...int) *world {
	behave, start := w.behave, 0
	w.behave = func(p Point) (float64, Signs, Fault) {
		if start++; slices.Contains(starts, start) {
			return 0, Signs{}, fault
		}
		return behave(p)
	}
	return w
}

func TestOneFailureToStartAgainDecidesNothing(t *testing.T) {
	_, d := failing(table(10, 10), DidNotStart, 3).run(t)
	wantBest(t, d, 0)
	_, d = failing(table(10, 10), DidNotStart, 3, 4).run(t)
	wantBest(t, d, 1)
}

func TestOneMissAtTheGivenLoadIsMeasuredAgain(t *testing.T) {
	plan, round, missed := Plan{Latency: true}, Order{Phase: Confirming, Round: 1}, Probe{Load: 1, Latency: 9}
	if _, again := plan.NextStep(round, []Probe{missed}, 0); !again {
		t.Error("one miss ends the trial")
	}
	if _, again := plan.NextStep(round, []Probe{missed, missed}, 0); again {
		t.Error("two misses do not")
	}
}

func TestACrashIsRememberedWhenTheSearchGoesOn(t *testing.T) {
	w := failing(table(10, 30, 20), Crashed, 4)
	trials := []Trial{w.try(Order{Phase: Searching, Point: Point{0}}, nil)}
	for _, order := range []Order{{Phase: Searching, Point: Point{1}}, {Phase: Confirming, Point: Point{0}, Round: 1}, {Phase: Confirming, Point: Point{1}, Round: 1}} {
		trials = append(trials, w.try(order, trials))
	}
	_, d := w.run(t, trials...)
	wantBest(t, d, 2)
}

// exactly runs a grid of one setting for a latency, with no noise. A latency of zero is a crash.
func exactly(values int, latency func(Order) float64) Decision {
	plan := Plan{Latency: true, Grid: true, Dimensions: []Dimension{{Count: values, Sizes: make([]float64, values)}}}
	var trials []Trial
	for order, ok := plan.Next(nil); ok; order, ok = plan.Next(trials) {
		trial := Trial{Order: order, Fault: Crashed}
		if ms := latency(order); ms > 0 {
			trial = Trial{Order: order, Probes: []Probe{{Load: 1, Passed: true, Latency: ms}}, Checks: new(Checks)}
		}
		trials = append(trials, trial)
	}
	return plan.Decide(trials)
}

// The leader crashes in its third round, and from then on the machine is faster.
func TestANewFinalistMeetsTheOthersInNewRounds(t *testing.T) {
	speed := 1.0
	wantBest(t, exactly(4, func(order Order) float64 {
		if order.Point[0] == 3 && order.Round == 3 {
			speed = 1.2
			return 0
		}
		return []float64{101, 100, 100, 50}[order.Point[0]] / speed
	}), 0)
}

func TestASlowFirstStartDoesNotMisleadTheSearch(t *testing.T) {
	w, share := table(), 0.5
	w.Dimensions = []Dimension{{Count: 2}, {Count: 2}}
	w.behave = func(p Point) (float64, Signs, Fault) {
		capacity := share * []float64{10, 8.5}[p[0]] * []float64{1, 1.4}[p[1]]
		share = 1
		return capacity, Signs{Waits: true}, ""
	}
	_, d := w.run(t)
	wantBest(t, d, 0, 1)
}

func TestAWinnerMustItselfBeatTheStart(t *testing.T) {
	wantBest(t, exactly(3, func(order Order) float64 {
		erratic := []float64{80, 120}[order.Round%2]
		return []float64{100, erratic, 90}[order.Point[0]]
	}), 2)
}

func TestTheSearchOutlivesItsStartingPoint(t *testing.T) {
	_, d := table(0, 0, 10, 20).run(t)
	wantBest(t, d, 3)
	if trials, d := table(0, 0, 0, 0, 0, 0, 0, 0).run(t); d.Best != nil || len(trials) != mostInVain {
		t.Errorf("got %+v after %d starts", d, len(trials))
	}
}

func TestCapacityIsForThePrice(t *testing.T) {
	w := table(10, 25, 35)
	w.Price = func(p Point) float64 { return math.Exp2(float64(p[0])) }
	_, d := w.run(t)
	wantBest(t, d, 1)
}

func TestOnlyALimitThatBindsIsRaised(t *testing.T) {
	w := table()
	w.Dimensions = []Dimension{
		{Count: 5, Sizes: []float64{8, 16, 32, 64, 128}, Limit: Batch}, {Count: 3, Sizes: []float64{1e4, 1e5, 1e6}, Limit: KVCache},
	}
	w.behave = func(p Point) (float64, Signs, Fault) {
		if p[0] == 0 {
			return 8, Signs{Waits: true, Binds: Batch, Running: 8, Cache: 0.2}, ""
		}
		return 12, Signs{Waits: true, Running: 12, Cache: 0.3}, ""
	}
	if trials, _ := w.run(t); sequence(inPhase(trials, Searching)) != "0 0,2 0" {
		t.Errorf("it tried %s", sequence(inPhase(trials, Searching)))
	}
}

func TestTheBudgetLeavesRoomToConfirm(t *testing.T) {
	w := table(10, 12, 14, 17, 20, 24, 29, 35, 42, 50, 60, 72, 86, 100, 120, 140)
	w.Budget = time.Hour
	trials, d := w.run(t)
	if !d.Ended || !d.OutOfTime || Spent(trials[:len(trials)-1]) > w.Budget {
		t.Errorf("got %+v after %s", d, Spent(trials))
	}
	w.Budget = 10 * time.Hour
	_, d = w.run(t, trials...)
	wantBest(t, d, 15)
}

func TestASmallBudgetIsNotSpentOnTheStartAlone(t *testing.T) {
	w := table(10, 0, 20)
	first := w.try(Order{Phase: Searching, Point: Point{0}}, nil)
	w.Budget = 4 * first.Took
	if trials, d := w.run(t, first); !d.Best.Is(Point{2}) {
		t.Errorf("got %+v from the starts %s", d, sequence(trials))
	}
}

func TestALadderFindsTheLimit(t *testing.T) {
	for _, streams := range []bool{false, true} {
		for _, limit := range []float64{1.5, 7.3, 20.5, 21.5, 333.3} {
			for hiccup := -1; hiccup < 3; hiccup++ {
				plan, trial := Plan{Streams: streams}, Trial{Order: Order{From: 20}}
				for step, ok := plan.NextStep(trial.Order, nil, 0); ok; step, ok = plan.NextStep(trial.Order, trial.Probes, 0) {
					pressure := step.Load * step.Load / limit / limit
					if len(trial.Probes) == hiccup && pressure < 0.5 {
						pressure = 1.5
					}
					trial.Probes = append(trial.Probes, Probe{Load: step.Load, Passed: pressure < 1, Pressure: pressure})
				}
				want := limit
				if streams {
					want = math.Floor(limit)
				}
				if got := plan.Figure(&trial); math.Abs(got/want-1) > 0.02 {
					t.Errorf("limit %g, hiccup %d: got %g from %v", limit, hiccup, got, trial.Probes)
				}
			}
		}
	}
}

// A tuning that is resumed decides from the same trials, so it is enough that nothing else goes into a decision.
func TestDecisionsDependOnlyOnTheTrials(t *testing.T) {
	for seed := range uint64(20) {
		trials, _ := simulated(seed).run(t)
		for i, trial := range trials {
			plan := simulated(seed).Plan
			plan.TimeLeft(trials[:i])
			plan.Decide(trials[:i])
			if order, _ := plan.Next(trials[:i]); fmt.Sprint(order) != fmt.Sprint(trial.Order) || !plan.Fits(trials[:i]) {
				t.Fatalf("seed %d, trial %d: resumed with %v, and not %v", seed, i+1, order, trial.Order)
			}
		}
	}
}

// forecasting gives the first trial of an engine a forecast of every point that is akin to it.
func forecasting(t *testing.T, seed uint64, expect func(truth float64) float64) (near bool, starts int) {
	w := engine(seed)
	first := w.try(Order{Phase: Searching, Point: w.Start()}, nil)
	for point := range w.Points() {
		if truth, _, fault := w.behave(point); expect != nil && fault == "" && first.Fault == "" && w.Akin(point, first.Point) {
			first.Forecast = append(first.Forecast, Expectation{point, expect(truth)})
		}
	}
	trials, d := w.run(t, first)
	return d.Best != nil && w.shareOfBest(d.Best) >= level, len(inPhase(trials, Searching))
}

func TestAModelSavesStartsAndAWrongOneDoesLittleHarm(t *testing.T) {
	const spaces = 50
	starts := map[string]int{}
	for name, expect := range map[string]func(float64) float64{
		"none": nil, "right": func(truth float64) float64 { return 2 * truth }, "backwards": func(truth float64) float64 { return 1 / truth },
	} {
		hits := 0
		for seed := range uint64(spaces) {
			near, used := forecasting(t, seed, expect)
			if starts[name] += used; near {
				hits++
			}
		}
		if t.Logf("%s: %d of %d within 3%%, in %d starts", name, hits, spaces, starts[name]); hits < 0.9*spaces {
			t.Errorf("%s: too few", name)
		}
	}
	if 10*starts["right"] > 9*starts["none"] {
		t.Errorf("the starts were %v", starts)
	}
}
