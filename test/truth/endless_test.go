package truth

import (
	"math"
	"strings"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// meets reports whether a long run at a load meets the trial's objectives. The misses that set a
// capacity are rare, so it takes very many requests to know. It steps the engine in a plain loop,
// which is quick and owes nothing to the load generator.
func (c trial) meets(load float64, requests int) bool {
	const leastRequests = 100_000
	requests = max(requests, leastRequests)
	e := newEngine(c.server.steady(), c.seed+1<<32)
	run := endless{engine: e, trial: c, limits: limitsOf(c.slo), warmup: requests / longer}
	if c.unit == meter.ByRate {
		run.rate, run.arrivals = load, []time.Duration{0}
	} else {
		run.streams = int(load)
	}
	allowed := int((1 - share) * float64(requests))
	for run.ended < run.warmup+requests && run.missed <= allowed {
		run.advance()
	}
	return run.missed <= allowed
}

func limitsOf(slo string) map[string]float64 {
	limits := map[string]float64{"ttft": math.Inf(1), "tpot": math.Inf(1)}
	for objective := range strings.SplitSeq(slo, ",") {
		name, limit, _ := strings.Cut(objective, "<")
		limits[name] = must(time.ParseDuration(limit)).Seconds() * 1e3
	}
	return limits
}

// An endless run is of Poisson arrivals at a rate, or else of streams that ask again at once.
type endless struct {
	*engine
	trial   trial
	limits  map[string]float64
	rate    float64
	streams int

	now           time.Duration
	arrivals      []time.Duration // still to come, in order
	steps, joined int
	// The first warmup requests to end are not judged.
	warmup, ended, missed int
}

// advance takes in what has arrived, and makes one step.
func (r *endless) advance() {
	// Streams of one length keep their distance for ever, so they are spread evenly over a request's steps.
	for ; r.joined < r.streams && float64(r.steps*r.streams) >= float64(r.joined)*r.requestSteps(); r.joined++ {
		r.arrive(r.now)
	}
	for len(r.arrivals) > 0 && r.arrivals[0] <= r.now {
		r.arrive(r.arrivals[0])
		r.arrivals = r.arrivals[1:]
	}
	takes, busy := r.schedule(r.now)
	if !busy {
		r.now = r.arrivals[0]
		return
	}
	r.now, r.steps = r.now+takes, r.steps+1
	r.emit(r.began.Add(r.now))
}

// requestSteps has one step in which a request arrives, those that read its prompt, and those that write the rest of its answer.
func (r *endless) requestSteps() float64 {
	lengths, reading := r.trial.plan.Workload, 1.0
	if r.budget > 0 {
		reading = math.Ceil(lengths.Input.Mean() / float64(r.budget))
	}
	return reading + lengths.Output.Mean()
}

func (r *endless) arrive(at time.Duration) {
	if r.rate > 0 {
		r.arrivals = append(r.arrivals, at+seconds(r.random.ExpFloat64()/r.rate))
	}
	if !r.withinQuota(at) {
		r.count(false)
		return
	}
	lengths := r.trial.plan.Workload
	input := r.draw(lengths.Input)
	r.waiting = append(r.waiting, &sequence{
		arrived: r.began.Add(at), input: input, unread: input, output: r.draw(lengths.Output), listened: true, onEnd: r.end,
	})
}

func (r *endless) end(finished entry) {
	r.count(finished.ttft() < r.limits["ttft"] && finished.tpot() < r.limits["tpot"])
	if r.rate == 0 {
		r.arrivals = append(r.arrivals, r.now+network)
	}
}

func (r *endless) count(met bool) {
	if r.ended++; !met && r.ended > r.warmup {
		r.missed++
	}
}

func (r *endless) draw(l workload.Length) int {
	mean, spread := l.Mean(), float64(l.Peak())-l.Mean()
	if strings.Contains(l.String(), "±") { // its peak is two deviations up
		return max(int(math.Round(mean+r.random.NormFloat64()*spread/2)), 1)
	}
	return int(mean-spread) + r.random.IntN(int(2*spread)+1)
}
