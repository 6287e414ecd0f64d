package sim

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	defaultMaxTokens = 128
	// maxOutputTokens bounds the memory that one answer can take.
	maxOutputTokens = 1 << 20
	// maxOversleep is the most lateness that is put down to the timer.
	maxOversleep = 5 * time.Millisecond
)

// request is what any protocol asks of the engine.
type request struct {
	id        string // the response's, in a protocol that lets the client choose it
	prompt    []token
	maxTokens int // zero if not given
	minTokens int
	ignoreEOS bool
	stream    bool

	canReason    bool // the protocol has a place for reasoning
	singleTokens bool // an event cannot hold several tokens
	skipsCache   bool
	embeds       bool // the first token stands for the vectors, and is not output
	overflow     overflow
	framing      *framing // nil for the usual server-sent events
}

// overflow is what becomes of a request whose output would not fit in the context.
type overflow int

const (
	overflowRefused   overflow = iota
	overflowShortened          // the answer ends where the context does
	overflowAllowed            // the protocol has dealt with the prompt, and the answer runs on
)

// engine decides when each token exists. It knows nothing of protocols or HTTP.
type engine struct {
	cfg      *Config
	batch    gate
	prefill  gate
	cache    *prefixCache
	running  atomic.Int64
	accepted atomic.Uint64
}

func newEngine(cfg *Config) *engine {
	return &engine{
		cfg:     cfg,
		batch:   gate{places: cfg.MaxBatch, maxWaiting: cfg.MaxQueue},
		prefill: gate{places: 1},
		cache:   newPrefixCache(cfg.CacheTokens),
	}
}

// generation is one request's way through the engine: enqueue, start, next until
// the answer is complete, and release. One goroutine owns it.
type generation struct {
	answer
	fault        FaultKind
	arrived      time.Time
	inputTokens  int
	cachedTokens int
	queued       time.Duration
	produced     int
	due          time.Time // when the latest token was scheduled to exist
	firstToken   time.Time // likewise the first, hidden or not

	engine   *engine
	prompt   []token // nil if it skips the cache
	perEvent int
	ticket   *ticket
	running  bool
	random   *rand.Rand
	timer    *time.Timer
}

// step is the tokens in [from, to), which go out as one event.
type step struct{ from, to int }

// plan checks a request against the engine's limits and decides its fate.
func (e *engine) plan(req *request, arrived time.Time) (*generation, *apiError) {
	if err := e.fit(req); err != nil {
		return nil, err
	}
	n := e.accepted.Add(1)
	g := &generation{
		answer:      planAnswer(e.cfg, req),
		fault:       pickFault(e.cfg.Faults, e.cfg.Seed, n),
		arrived:     arrived,
		inputTokens: len(req.prompt),
		due:         arrived,
		engine:      e,
		prompt:      req.prompt,
		perEvent:    max(e.cfg.TokensPerEvent, 1),
		random:      rand.New(rand.NewPCG(e.cfg.Seed, n)),
	}
	if req.singleTokens {
		g.perEvent = 1
	}
	if req.skipsCache {
		g.prompt = nil
	}
	return g, nil
}

// fit gives the request a length if it has none, and checks that there is room.
func (e *engine) fit(req *request) *apiError {
	limit, input := e.cfg.ContextTokens, len(req.prompt)
	if req.maxTokens == 0 {
		req.maxTokens = defaultMaxTokens
		if limit > 0 {
			req.maxTokens = max(min(defaultMaxTokens, limit-input), 1)
		}
	}
	switch {
	case input == 0:
		return newError(errInvalid, "the prompt is empty")
	case req.maxTokens > maxOutputTokens:
		return newError(errInvalid, "%d output tokens were asked for; the limit is %d", req.maxTokens, maxOutputTokens)
	case limit == 0 || input+req.maxTokens <= limit || req.overflow == overflowAllowed:
	case req.overflow == overflowShortened && input < limit:
		req.maxTokens = limit - input
	default:
		return newError(errContextLength, "%d input and %d output tokens exceed the context length of %d",
			input, req.maxTokens, limit)
	}
	return nil
}

// enqueue takes a place in the batch or its queue, without waiting. If it
// succeeds, release must follow.
func (g *generation) enqueue() *apiError {
	if g.ticket = g.engine.batch.join(); g.ticket == nil {
		return newError(errOverloaded, "the model is overloaded: its queue of %d is full", g.engine.cfg.MaxQueue)
	}
	return nil
}

// start waits through the queue and the prefill.
func (g *generation) start(ctx context.Context) error {
	e := g.engine
	if err := g.waitFor(ctx, g.ticket); err != nil {
		return err
	}
	g.running = true
	e.running.Add(1)
	if g.prompt != nil {
		g.cachedTokens = e.cache.use(g.prompt)
		g.prompt = nil
	}

	if e.cfg.PrefillPerToken == 0 {
		return nil
	}
	turn := e.prefill.join()
	defer func() { turn.release(g.handover()) }()
	if err := g.waitFor(ctx, turn); err != nil {
		return err
	}
	return g.spend(ctx, time.Duration(g.inputTokens-g.cachedTokens)*e.cfg.PrefillPerToken)
}

// next waits until the next event's tokens exist.
func (g *generation) next(ctx context.Context) (step, error) {
	cfg := g.engine.cfg
	perToken := cfg.ITL + time.Duration(g.engine.running.Load()-1)*cfg.BatchSlowdown

	var s step
	var cost time.Duration
	if g.produced == 0 {
		// Prefill yields one token, however many a decoding step does.
		s = step{from: g.hidden, to: g.hidden + 1}
		cost = cfg.TTFT + time.Duration(g.hidden)*perToken
	} else {
		end := g.tokens
		if g.produced < g.reasoning {
			end = g.reasoning
		}
		count := min(g.perEvent, end-g.produced)
		s = step{from: g.produced, to: g.produced + count}
		cost = time.Duration(count) * perToken
	}
	jitter := 0.0
	if cfg.Jitter > 0 {
		jitter = cfg.Jitter * (2*g.random.Float64() - 1)
	}
	if g.produced == 0 {
		g.firstToken = g.due.Add(vary(cfg.TTFT, jitter))
	}
	if err := g.spend(ctx, vary(cost, jitter)); err != nil {
		return step{}, err
	}
	g.produced = s.to
	return s, nil
}

func vary(d time.Duration, fraction float64) time.Duration {
	return d + time.Duration(float64(d)*fraction)
}

func (g *generation) complete() bool { return g.produced == g.tokens }

// The queue, the prefill and the decoding add up to the total. As in real engines,
// the prefill includes the first token.
func (g *generation) prefillTime() time.Duration { return g.firstToken.Sub(g.arrived) - g.queued }
func (g *generation) decodeTime() time.Duration  { return g.due.Sub(g.firstToken) }
func (g *generation) totalTime() time.Duration   { return g.due.Sub(g.arrived) }

// release gives up the request's place.
func (g *generation) release() {
	if g.running {
		g.engine.running.Add(-1)
	}
	g.ticket.release(g.handover())
}

// handover is when the request's place counts as free: at its last deadline, unless
// it left before that or was held long after, as by a client that does not read.
func (g *generation) handover() time.Time {
	now := time.Now()
	if late := now.Sub(g.due); late < 0 || late > maxOversleep {
		return now
	}
	return g.due
}

func (g *generation) waitFor(ctx context.Context, t *ticket) error {
	granted, err := t.wait(ctx, g.due)
	if err != nil {
		granted = time.Now()
	}
	g.queued += granted.Sub(g.due)
	g.due = granted
	return err
}

// spend moves the schedule on and sleeps until it is due. Deadlines are absolute,
// so waking late from one sleep does not delay the next.
func (g *generation) spend(ctx context.Context, cost time.Duration) error {
	// Go runs goroutines that a timer woke ahead of those that the network did. On a
	// full core, new requests would wait for seconds unless streams gave way.
	defer runtime.Gosched()

	g.due = g.due.Add(cost)
	remaining := time.Until(g.due)
	if remaining <= 0 {
		return ctx.Err()
	}
	if g.timer == nil {
		g.timer = time.NewTimer(remaining)
	} else {
		g.timer.Reset(remaining)
	}
	select {
	case <-g.timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
