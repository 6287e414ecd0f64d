package truth

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// A server describes an engine that works in steps: in each, every running request gets a token,
// and what is left of a budget of tokens goes to the prompts that wait.
type server struct {
	step, perSequence, perPromptToken time.Duration
	jitter                            float64
	// Zero is no limit in these three. A full cache preempts the newest request.
	batch, budget, kvTokens int
	// cacheTokens is the size of its prefix cache, if it has one.
	cacheTokens int

	// The server is coldFactor times slower at first. That fades over coldFor, or ends then if coldEndsAtOnce.
	coldFactor     float64
	coldFor        time.Duration
	coldEndsAtOnce bool
	// slowsBy is the share of its first speed by which it gets slower each second, for ever.
	slowsBy float64
	// It stops for pause at pauseAt, fails the first request after failAt, and refuses all during an outage.
	pauseAt, pause, failAt, outageAt, outage time.Duration
	// Its batch is scaledBatch from scaleAt on.
	scaleAt     time.Duration
	scaledBatch int
	// It takes quota requests in each period, and refuses the rest until the next.
	quota  int
	period time.Duration

	ignoresHangUp bool
	// endsAt is the share of its limit at which an answer ends, if it is set.
	endsAt float64
}

// steady returns the server once it is warm, with nothing that happens only once.
func (s server) steady() server {
	s.coldFactor, s.pause, s.failAt, s.outage = 0, 0, 0, 0
	if s.scaledBatch > 0 {
		s.batch, s.scaledBatch = s.scaledBatch, 0
	}
	return s
}

type sequence struct {
	arrived            time.Time
	input, output      int
	cached             int
	unread             int // of its prompt, with what it had written if it was preempted
	written            int
	first              time.Time
	times              []time.Time // of each token, if it is streamed
	onOutput           func()
	streamed, listened bool
	onEnd              func(entry)
}

func (q *sequence) tokens() int { return q.input + q.written }

// An entry is the server's own record of a request that it finished.
type entry struct {
	arrived, first, ended time.Time
	tokens                int
}

// An engine serves as a load.Sender. It shares no code with what it checks.
type engine struct {
	server
	began  time.Time
	random *rand.Rand

	mu               sync.Mutex
	waiting, running []*sequence
	stepping, paused bool
	failed           bool
	period           int
	taken            int
	requests         int
	log              []entry
	cache            prefixCache
	// made counts the tokens between from and until, and refused the requests.
	from, until   time.Time
	made, refused int
	stopped       bool
}

func newEngine(s server, seed uint64) *engine {
	return &engine{server: s, began: time.Now(), random: rand.New(rand.NewPCG(seed, 7))}
}

func (*engine) Preconnect(context.Context, int) time.Duration { return 0 }

// network is how long a request takes to reach the engine.
const network = 100 * time.Microsecond

func words(prompt string) int { return strings.Count(prompt, " ") + 1 }

func (e *engine) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	if !gate() {
		return nil, false
	}
	result := &client.Result{Started: time.Now()}
	r := &result.Record
	time.Sleep(network)
	done := make(chan struct{})
	prompt := req.Text()
	q := &sequence{arrived: time.Now(), input: words(prompt), output: req.MaxTokens, streamed: req.Stream, listened: true, onOutput: req.OnOutput}
	q.onEnd = func(finished entry) {
		e.log = append(e.log, finished)
		close(done)
	}
	if e.endsAt > 0 {
		q.output = max(int(e.endsAt*float64(q.output)), min(q.output, 16))
	}
	if e.admit(q, r, prompt); r.Outcome == "" {
		select {
		case <-done:
			r.Outcome, r.Input = meter.OK, meter.Count{N: q.input, Source: meter.Server}
		case <-ctx.Done():
			r.Outcome = meter.CutOff
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		q.listened = false
		q.describe(r, result.Started)
		result.Text = strings.Repeat(" word", r.Output.N)
	}
	r.End = meter.ToMicros(time.Since(result.Started))
	return result, true
}

func (q *sequence) describe(r *meter.Record, started time.Time) {
	r.Streamed, r.Cached = q.streamed, meter.Count{N: q.cached, Source: meter.Server}
	if q.streamed || r.Outcome == meter.OK {
		r.Output = meter.Count{N: q.written, Source: meter.Server}
	}
	if len(q.times) == 0 {
		return
	}
	r.FirstOutput, r.Gaps = new(meter.ToMicros(q.times[0].Sub(started))), make([]meter.Micros, len(q.times)-1)
	for i := range r.Gaps {
		r.Gaps[i] = meter.Micros(q.times[i+1].Sub(q.times[i]) / time.Microsecond)
	}
}

// admit gives r an outcome if the request is refused.
func (e *engine) admit(q *sequence, r *meter.Record, prompt string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests++
	now := time.Since(e.began)
	switch {
	case now >= e.outageAt && now < e.outageAt+e.outage:
		r.Outcome, r.Error = meter.Connect, "connection refused"
	case e.failAt > 0 && now >= e.failAt && !e.failed:
		r.Outcome, r.Status, r.Error, e.failed = meter.HTTP, 500, "HTTP 500", true
	case !e.withinQuota(now):
		r.Outcome, r.Status, r.Error = meter.RateLimited, 429, "HTTP 429"
		if at := time.Now(); !at.Before(e.from) && at.Before(e.until) {
			e.refused++
		}
		r.RetryAfter = meter.Micros(1e6 * math.Ceil((e.server.period - now%e.server.period).Seconds()))
	default:
		if e.cacheTokens > 0 {
			q.cached = min(int(e.cache.use(prompt, e.cacheTokens)*float64(q.input)), q.input-1)
		}
		q.unread, e.waiting = q.input-q.cached, append(e.waiting, q)
		if !e.stepping {
			e.stepping = true
			go e.run()
		}
	}
}

// withinQuota counts a request against the quota, if there is one.
func (e *engine) withinQuota(now time.Duration) bool {
	if e.quota == 0 {
		return true
	}
	if period := int(now / e.server.period); period != e.period {
		e.period, e.taken = period, 0
	}
	e.taken++
	return e.taken <= e.quota
}

func (e *engine) run() {
	for {
		e.mu.Lock()
		takes, ok := e.schedule(time.Since(e.began))
		e.stepping = ok
		e.mu.Unlock()
		if !ok {
			return
		}
		time.Sleep(takes)
		e.mu.Lock()
		e.emit(time.Now())
		e.mu.Unlock()
	}
}

// schedule plans one step, and returns its length.
func (e *engine) schedule(now time.Duration) (time.Duration, bool) {
	gone := func(q *sequence) bool { return e.stopped || !q.listened && !e.ignoresHangUp }
	e.running = slices.DeleteFunc(e.running, gone)
	used := 0
	for _, q := range e.running {
		used += q.tokens() + 1
	}
	for e.kvTokens > 0 && used > e.kvTokens && len(e.running) > 1 {
		newest := e.running[len(e.running)-1]
		used, newest.unread = used-newest.tokens()-1, newest.tokens()
		e.running, e.waiting = e.running[:len(e.running)-1], slices.Insert(e.waiting, 0, newest)
	}

	budget, batch := math.MaxInt, e.batch
	if e.budget > 0 {
		budget = e.budget
	}
	if e.scaledBatch > 0 && now >= e.scaleAt {
		batch = e.scaledBatch
	}
	read := 0
	readSome := func(q *sequence) {
		n := min(q.unread, budget-read)
		q.unread, read = q.unread-n, read+n
	}
	for _, q := range e.running {
		readSome(q)
	}
	for len(e.waiting) > 0 && read < budget && (batch == 0 || len(e.running) < batch) {
		q := e.waiting[0]
		if !gone(q) {
			if used += q.tokens() + 1; e.kvTokens > 0 && used > e.kvTokens && len(e.running) > 0 {
				break
			}
			e.running = append(e.running, q)
			readSome(q)
		}
		e.waiting = e.waiting[1:]
	}
	work := e.step + time.Duration(len(e.running)-1)*e.perSequence + time.Duration(read)*e.perPromptToken
	return e.slowed(work, now), len(e.running) > 0
}

func (e *engine) slowed(work, now time.Duration) time.Duration {
	factor := (1 + e.jitter*(2*e.random.Float64()-1)) * (1 + e.slowsBy*now.Seconds())
	switch {
	case e.coldFactor == 0:
	case !e.coldEndsAtOnce:
		factor *= 1 + (e.coldFactor-1)*math.Exp(-3*now.Seconds()/e.coldFor.Seconds())
	case now < e.coldFor:
		factor *= e.coldFactor
	}
	takes := time.Duration(factor * float64(work)).Round(time.Microsecond)
	if e.pause > 0 && !e.paused && now >= e.pauseAt && len(e.running) > 0 {
		takes, e.paused = takes+e.pause, true
	}
	return takes
}

// emit ends a step.
func (e *engine) emit(now time.Time) {
	counts := !now.Before(e.from) && now.Before(e.until)
	e.running = slices.DeleteFunc(e.running, func(q *sequence) bool {
		if q.unread > 0 {
			return false
		}
		if q.written++; q.written == 1 {
			q.first = now
		}
		if counts {
			e.made++
		}
		if q.streamed {
			q.times = append(slices.Grow(q.times, q.output-len(q.times)), now)
		}
		if q.listened && q.streamed && q.onOutput != nil {
			q.onOutput()
		}
		if q.written < q.output {
			return false
		}
		q.onEnd(entry{q.arrived, q.first, now, q.written})
		return true
	})
}

// stop returns once the engine has dropped whatever it was left with.
func (e *engine) stop() {
	for busy := true; busy; time.Sleep(e.step) {
		e.mu.Lock()
		e.stopped, busy = true, e.stepping
		e.mu.Unlock()
	}
}
