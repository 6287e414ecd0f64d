package meter

// A Tally folds the records of one stage, in any order, into its Summary. It is
// not safe for concurrent use.
type Tally struct {
	stage          Stage
	windows        windows
	flow           flow
	lives          lives // only in a search by rate
	refusals       []refusal
	lastEnd        Micros
	samples        samples
	itl            sketch
	ttft           sketch // for Progress
	tpot           sketch
	requests       Requests
	failures       map[failureKind]*failureGroup
	timing         TimingSource
	met            int
	missed         []int // by objective
	pacing         pacing
	answers        answers
	replies        replies
	checks         checks
	deliveries     deliveries
	traffic        traffic
	cache          cachePlan
	classes, turns []group
	calls          calls
	filling        filling
	trend          trend
	sources        []*source
	workers        []workerTally
	replicas       map[string]*replicaTally
}

type failureKind struct {
	outcome Outcome
	status  int
}

type failureGroup struct {
	Failure
	quotedIndex int // of the request whose message is kept
}

// pacing is the evidence of whether the load was sent as planned.
type pacing struct {
	slowDeaths            int // resent after the server had held the first attempt
	starts                int // of conversations
	capped                int // held back by the cap
	firstStart, lastStart Micros
	measured              Period // the starts of all turns
	lastDue               Micros
	lastIndex             int
	lastWait              Wait // of the request due last
	idle, busy, connect   Micros
}

// answers is the evidence that the verdict needs and no distribution keeps.
type answers struct {
	askedInput, askedOutput       int
	madeToLength, seenInput       int // prompts that askedInput is of, and the tokens that they had
	reused                        int
	exempt                        int // answers too short for some objective
	silentCutOffs                 int
	hiddenReasoning               int
	wrongFraming                  int // streamed when asked not to, or the reverse
	zeroCounts                    int // of the input, or of output that was seen
	overLimit                     int
	endedEarly                    int // short of a forced length, where nothing marks an answer's end
	filledContext                 int // prompts that the server counted as exactly its context
	cacheUnreported, cacheHidden  int // no count of cached tokens; and a prompt that may repeat
	guessedInputs, guessedOutputs int
	events, lateEvents            int
}

// NewTally returns an empty Tally.
func NewTally(stage Stage) *Tally {
	var turns int
	if stage.Conversations {
		turns = lastTurn
	}
	return &Tally{
		classes: newGroups(&stage, len(stage.Classes)), turns: newGroups(&stage, turns),
		stage:   stage,
		windows: newWindows(&stage), flow: newFlow(),
		pacing: pacing{measured: Period{Never, 0}}, traffic: traffic{firstStart: Never},
		failures: map[failureKind]*failureGroup{},
		replicas: map[string]*replicaTally{},
		missed:   make([]int, len(stage.Objectives)),
	}
}

// Revise takes in what has been decided of the window since. No request that was added may have
// ended past an edge that moves. A window that opens anew forgets what it had measured.
func (t *Tally) Revise(stage Stage) {
	if stage.Opens != t.stage.Opens {
		fresh := NewTally(stage)
		fresh.traffic, fresh.sources, fresh.lives, fresh.lastEnd = t.traffic, t.sources, t.lives, t.lastEnd
		fresh.calls, fresh.filling = t.calls.reopen(), t.filling
		*t, t.traffic.straddling = *fresh, 0
		for _, src := range t.sources {
			src.reopen()
		}
	}
	t.stage = stage
	t.windows.bound(&stage)
	for _, groups := range [][]group{t.classes, t.turns} {
		for i := range groups {
			groups[i].windows.bound(&stage)
		}
	}
	for _, r := range t.replicas {
		r.windows.bound(&stage)
	}
}

// LastEnd returns the latest end of the requests that were added.
func (t *Tally) LastEnd() Micros { return t.lastEnd }

// Add counts one record, and keeps no reference to it.
func (t *Tally) Add(r *Record) {
	sample := NewSample(r)
	good := t.judge(r, &sample)
	t.lastEnd = max(t.lastEnd, r.Start+r.End)
	if t.stage.Searching == ByRate {
		t.lives.add(r)
	}
	t.windows.add(r, good)
	t.flow.add(r, t.windows.whole.Period)
	t.addToGroups(r, &sample, good)
	t.addToReplica(r, &sample, good)
	t.traffic.add(r, &t.stage)
	t.calls.add(r, &t.stage)
	t.filling.add(r, &t.stage)
	if r.Warmup {
		return
	}
	t.pacing.add(r)
	t.addToWorker(r)
	t.trend.add(r, t.stage.Opens)
	t.replies.add(r)
	t.requests.Sent++
	if r.Reused {
		t.answers.reused++
	}
	if r.Resent {
		t.requests.Resent++
	}
	if good {
		t.met++
	}
	switch r.Outcome {
	case OK:
		t.requests.OK++
		t.answers.add(r, t.stage)
		t.checks.add(r)
		if !t.stage.Predicted {
			t.deliveries.add(r)
		}
		t.cache.add(r, &t.stage)
		if r.Span.Basis == UnsureStart {
			break
		}
		t.itl.addGaps(r.Gaps)
	case CutOff:
		t.requests.CutOff++
		if r.Cancelled {
			t.requests.Cancelled++
		}
		if r.FirstOutput == nil {
			t.answers.silentCutOffs++
		}
	default:
		t.addFailure(r)
		return
	}
	t.timing = merge(t.timing, r.Timing, MixedTiming)
	t.samples.add(&sample)
	if v := sample.ttft(); v.Defined {
		t.ttft.add(v.Number)
	}
	if v := sample.tpot(); v.Defined {
		t.tpot.add(v.Number)
	}
}

// judge reports whether a request succeeded and met every objective. An invalid answer meets none.
func (t *Tally) judge(r *Record, sample *Sample) bool {
	served := r.Outcome == OK && !r.Check.Judgement.Invalid()
	good := served
	if served && !r.Warmup && t.stage.Objectives.exempt(sample) {
		t.answers.exempt++
	}
	for i, objective := range t.stage.Objectives {
		if served && objective.metBy(sample) {
			continue
		}
		good = false
		if !r.Warmup {
			t.missed[i]++
		}
	}
	return good
}

// addFailure groups by kind and status, not by message, which a server could
// vary without end.
func (t *Tally) addFailure(r *Record) {
	t.requests.Failed++
	if r.Outcome != ClientError {
		t.refusals = append(t.refusals, refusal{r.Start, r.RetryAfter, r.MetRateLimit()})
	}
	kind := failureKind{r.Outcome, r.Status}
	group := t.failures[kind]
	if group == nil {
		group = &failureGroup{Failure: Failure{Outcome: r.Outcome, Status: r.Status}}
		t.failures[kind] = group
	}
	if group.Count == 0 || r.Index < group.quotedIndex {
		group.Message, group.quotedIndex = r.Error, r.Index
	}
	group.Count++
}

func (p *pacing) add(r *Record) {
	p.measured = Period{min(p.measured.From, r.Start), max(p.measured.Until, r.Start)}
	if r.Turn <= 1 {
		if p.starts++; p.starts == 1 {
			p.firstStart = r.Start
		}
		p.firstStart, p.lastStart = min(p.firstStart, r.Start), max(p.lastStart, r.Start)
	}
	p.idle += r.Idle
	p.busy += r.End
	connecting := r.Lost
	if r.Connect != nil {
		connecting += *r.Connect
	}
	p.connect += min(connecting, r.Idle)
	if r.HeldFirstAttempt() {
		p.slowDeaths++
	}
	if r.Wait == nil {
		return
	}
	if r.Wait.Cap > 0 {
		p.capped++
	}
	// Requests can fall due together; the index keeps the choice free of their order.
	if due := r.Start - r.Wait.Total(); due > p.lastDue || due == p.lastDue && r.Index >= p.lastIndex {
		p.lastDue, p.lastIndex, p.lastWait = due, r.Index, *r.Wait
	}
}

func (a *answers) add(r *Record, stage Stage) {
	if !r.Asked.InputEstimated {
		a.madeToLength, a.askedInput, a.seenInput = a.madeToLength+1, a.askedInput+r.Asked.Input, a.seenInput+r.Input.N
	}
	a.askedOutput += r.Asked.Output
	a.events += r.Events()
	a.lateEvents += r.Uncertainty.LateEvents
	a.hiddenReasoning += r.hiddenReasoning()
	if r.Input.Source == Estimate {
		a.guessedInputs++
	}
	if r.Output.Source == Estimate {
		a.guessedOutputs++
	}
	if r.Streamed != stage.Stream {
		a.wrongFraming++
	}
	if r.Asked.Output > 0 && !stage.Unlimited && r.Output.Source != Estimate && r.Output.N > r.Asked.Output {
		a.overLimit++
	}
	if stage.ForcedLength && stage.Protocol == "triton-http" && r.FinishReason == "" && r.Output.Source == Server && r.Output.N < r.Asked.Output-1 {
		a.endedEarly++
	}
	if none := (Count{0, Server}); r.Input == none || r.Output == none && r.Events() > 0 {
		a.zeroCounts++
	}
	if wasCut(r, stage) {
		a.filledContext++
	}
	if !r.Cached.Known() {
		a.cacheUnreported++
	}
	if r.cacheHidden() {
		a.cacheHidden++
	}
}

// Progress is a cheap view of a stage under way. Its quantiles come from sketches.
type Progress struct {
	OK, CutOff, Failed int
	TTFT, TPOT         *Distribution
	// OutputTokensPerSecond covers the requests that have ended. It is nil before any has.
	OutputTokensPerSecond *float64
	Estimated             bool // some token counts are estimates
}

// Progress returns the figures so far.
func (t *Tally) Progress() Progress {
	window, span := t.windows.rates(Interrupted)
	return Progress{
		OK: t.requests.OK, CutOff: t.requests.CutOff, Failed: t.requests.Failed,
		TTFT: t.ttft.distribution(), TPOT: t.tpot.distribution(),
		OutputTokensPerSecond: window.done(&t.stage).output.rate(span.Length().Seconds()),
		Estimated:             window.guessedRequests > 0,
	}
}
