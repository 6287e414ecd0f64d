package predict

import (
	"cmp"
	"math"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload/dataset"
)

// A request is one on its way through an engine.
type request struct {
	// prompt adds up to input. No other request may share its last segment while it runs.
	prompt        []dataset.Segment
	input, output int
	// known is how much of the prompt is taken as cached, whatever the engine's cache holds.
	known int
	// done is called when the last token is sent. The gaps are the engine's again once it returns.
	done func()

	// ready is when the scheduler has it, and first and last are when it was sent those tokens.
	ready, first, last meter.Micros
	gaps               []meter.Micros
	cached             int

	// steps is how many times it gets tokens, and sent how often it has.
	steps, sent int
	// length is its tokens when it was last admitted, of which read are in the cache.
	length, read int
	// admitted counts the admissions before it, and from the ticks before it began to decode.
	admitted, from int
	runs           []*run
}

// An engine plays a Model. The work of a step does not grow with its batch: all running
// requests get tokens at each tick, so only their beginnings and ends are looked at.
type engine struct {
	*Model
	// observe, if set, is told of every step.
	observe func(start, end meter.Micros, s Step)

	// began and now bound the latest step, and frontFree is when the Front has done all that it has.
	began, now, frontFree meter.Micros
	waiting, prefilling   []*request
	// running has those that have been sent a token, by the tick of their last.
	running heap[*request]
	cache   *cache
	// room is the size of the KV cache. full says that the next request does not fit, until another leaves.
	room int
	full bool

	// decoding counts the requests past their prompts. They have context tokens, of which grown are not yet in cache.
	decoding       int
	context, grown float64
	// times has those of the ticks that were sent, from tick number forgotten on.
	ticks, forgotten int
	times            []meter.Micros
	unsent           output
	admissions, left int // left are the requests that ended in the latest step
	scratch          []meter.Micros
	endings          endings
	// preempted counts the requests that lost their place, and blocked the times that one found no room.
	preempted, blocked int
}

// An output is what a step made: the tokens that end some prompts, and one for each other answer if it ticked.
type output struct {
	firsts []*request
	ticked bool
}

func newEngine(m *Model) *engine {
	return &engine{Model: m, cache: newCache(m.PrefixCache), room: cmp.Or(m.KVTokens, math.MaxInt/2)}
}

// submit takes a request that was sent at the given time, which is no earlier than the last one's.
func (e *engine) submit(r *request, sent meter.Micros) {
	e.frontFree = max(e.frontFree, sent) + toMicros(e.Front.PerRequest+e.Front.PerToken*float64(r.input))
	r.ready = e.frontFree + toMicros(e.Front.Delay) + 1
	r.steps = cmp.Or(r.steps, 1+int(math.Ceil(float64(max(r.output-1, 0))/e.TokensPerStep)))
	r.length = r.input
	e.waiting = append(e.waiting, r)
}

func (e *engine) busy() bool { return e.decoding+len(e.prefilling) > 0 }

// next returns when the next step begins, which is never if there is no work.
func (e *engine) next() meter.Micros {
	switch {
	case e.busy():
		return e.now
	case len(e.waiting) > 0:
		return max(e.now, e.waiting[0].ready)
	}
	return meter.Never
}

// step runs the next one.
func (e *engine) step() {
	start := e.next()
	planned, taken := start, 0
	if e.Overlap == PlansAhead && e.busy() {
		planned, taken = e.began, e.left
	}
	e.makeRoom()
	budget := cmp.Or(e.TokenBudget, math.MaxInt)
	if !e.PrefillFirst {
		budget -= e.decoding
	}
	s := e.prefill(budget, planned, taken)
	made := output{ticked: e.decoding > 0 && (!e.PrefillFirst || s.Sequences == 0)}
	if made.ticked {
		tokens := float64(e.decoding) * e.TokensPerStep
		e.ticks, e.context, e.grown = e.ticks+1, e.context+tokens, e.grown+tokens
		s.Sequences, s.Context = s.Sequences+float64(e.decoding), s.Context+e.context
	}
	for len(e.prefilling) > 0 && e.prefilling[0].read == e.prefilling[0].length {
		r := e.prefilling[0]
		e.prefilling, made.firsts = e.prefilling[1:], append(made.firsts, r)
		r.from, e.decoding, e.context = e.ticks, e.decoding+1, e.context+float64(r.length)
	}
	e.began, e.now = start, start+max(toMicros(e.Cost.Of(s)), 1)
	if e.observe != nil {
		e.observe(start, e.now, s)
	}
	if e.Overlap == SendsLate {
		made, e.unsent = e.unsent, made
	}
	e.send(made)
}

// prefill spends a budget on prompts, oldest first. It admits those that were ready when the step was planned,
// with so many places taken by requests that were then yet to end.
func (e *engine) prefill(budget int, planned meter.Micros, taken int) (s Step) {
	for i := 0; budget > 0 && (i < len(e.prefilling) || e.admit(planned, taken)); i++ {
		r := e.prefilling[i]
		chunk := min(r.length-r.read, budget)
		r.read, budget = r.read+chunk, budget-chunk
		s.Sequences, s.Context = s.Sequences+1, s.Context+float64(r.read)
		s.Prefill, s.Pairs = s.Prefill+float64(chunk), s.Pairs+float64(chunk)*(float64(r.read)-float64(chunk)/2)
	}
	return s
}

func (e *engine) admit(planned meter.Micros, taken int) bool {
	batchFull := e.MaxBatch > 0 && e.decoding+len(e.prefilling)+taken >= e.MaxBatch
	if len(e.waiting) == 0 || e.waiting[0].ready > planned || batchFull || e.full && e.busy() {
		return false
	}
	r := e.waiting[0]
	hit, more := e.cache.look(r.prompt)
	if e.full = e.busy() && !e.fits(r, more); e.full {
		e.blocked++
		return false
	}
	if r.read = min(max(hit, r.known), r.length-1); r.sent == 0 {
		r.cached = r.read
	}
	r.runs, r.admitted = e.cache.take(r.runs[:0], r.prompt), e.admissions
	e.waiting[0] = nil
	e.waiting, e.prefilling, e.admissions = e.waiting[1:], append(e.prefilling, r), e.admissions+1
	return true
}

func (e *engine) used() int { return e.cache.held + int(e.grown) }

// fits reports whether the KV cache has room for a prompt that needs so many more tokens. An engine that
// reads prompts first also keeps room for what all answers have yet to add, until the first of them end.
func (e *engine) fits(r *request, more int) bool {
	free := e.room - e.used() - more
	if !e.PrefillFirst || free < 0 || e.KVTokens == 0 {
		return free >= 0
	}
	steps := r.steps * (1 + len(e.prefilling) + len(e.unsent.firsts)) // about, which will do where there is plenty of room
	for _, other := range e.running {
		steps += int(other.key) - e.ticks
	}
	if float64(free) >= 2*float64(steps)*e.TokensPerStep {
		return true
	}
	e.endings = e.endings[:0]
	e.endings.add(r.steps-r.sent, more)
	for _, other := range slices.Concat(e.prefilling, e.unsent.firsts) {
		e.endings.add(other.steps-other.sent, other.length)
	}
	for _, other := range e.running {
		e.endings.add(int(other.key)-e.ticks, other.value.length+int(e.made(other.value)))
	}
	growing := 1 + len(e.prefilling) + len(e.unsent.firsts) + len(e.running)
	for steps, ending := range e.endings {
		if ending.requests == 0 {
			continue
		}
		added := float64(steps) * e.TokensPerStep
		if float64(free) < added*float64(growing) {
			return false
		}
		free, growing = free+ending.tokens+ending.requests*int(added), growing-ending.requests
	}
	return true
}

// endings holds the requests that end after each number of steps, and the tokens that they have now.
// Sorting a large batch for each admission would be half the cost of a fit.
type endings []struct{ requests, tokens int }

func (e *endings) add(steps, tokens int) {
	if lacking := steps + 1 - len(*e); lacking > 0 {
		*e = append(*e, make(endings, lacking)...)
	}
	(*e)[steps].requests++
	(*e)[steps].tokens += tokens
}

// made returns the tokens that a request has added since it was admitted.
func (e *engine) made(r *request) float64 { return float64(e.ticks-r.from) * e.TokensPerStep }

// makeRoom evicts, and then preempts the newest requests, until the answers have room to grow.
func (e *engine) makeRoom() {
	for e.used() > e.room && len(e.running)+len(e.prefilling) > 1 {
		var r *request
		if last := len(e.prefilling) - 1; last >= 0 {
			r, e.prefilling = e.prefilling[last], e.prefilling[:last]
			e.cache.shorten(r.runs[len(r.runs)-1], r.length-r.read)
			e.cache.release(r.runs)
		} else {
			newest := 0
			for i := range e.running {
				if e.running[i].value.admitted > e.running[newest].value.admitted {
					newest = i
				}
			}
			r = e.running.remove(newest)
			r.gaps = e.collect(r, r.gaps)
			e.leave(r)
		}
		e.waiting = slices.Insert(e.waiting, 0, r)
		e.preempted, e.full = e.preempted+1, true
	}
	e.trim()
}

func (e *engine) trim() {
	e.cache.trim(min(e.room-int(e.grown), e.cache.held+cmp.Or(e.SpareTokens, e.room)))
}

// send hands out what a step made, and ends the requests that have all their tokens.
func (e *engine) send(made output) {
	if e.left = 0; made.ticked {
		e.forget()
		e.times = append(e.times, e.now)
	}
	for _, r := range made.firsts {
		if r.sent == 0 {
			r.first = e.now
		} else {
			r.gaps = append(r.gaps, e.now-r.last)
		}
		r.last, r.sent = e.now, r.sent+1
		e.running.push(int64(r.from+r.steps-r.sent), r)
	}
	for len(e.running) > 0 && e.running[0].key <= int64(e.forgotten+len(e.times)) {
		r := e.running.remove(0)
		e.scratch = e.collect(r, append(e.scratch[:0], r.gaps...))
		e.leave(r)
		r.gaps, e.full, e.left = e.scratch, false, e.left+1
		r.done()
	}
}

// collect appends the gaps of a running request since it was admitted.
func (e *engine) collect(r *request, gaps []meter.Micros) []meter.Micros {
	times := e.times[r.from-e.forgotten:]
	times = times[:min(len(times), r.steps-r.sent)]
	for _, at := range times {
		gaps, r.last = append(gaps, at-r.last), at
	}
	r.sent += len(times)
	return gaps
}

// leave takes a request out of the batch. Its answer so far becomes part of its prompt, and stays in the cache.
func (e *engine) leave(r *request) {
	made := e.made(r)
	e.decoding, e.context, e.grown = e.decoding-1, e.context-float64(r.length)-made, e.grown-made
	length := r.input + min(int(float64(r.sent)*e.TokensPerStep), r.output)
	own := &r.prompt[len(r.prompt)-1]
	own.Tokens, r.length = own.Tokens+length-r.length, length
	e.cache.grow(r.runs[len(r.runs)-1], own.Tokens)
	e.cache.release(r.runs)
}

// forget drops the times that no request needs, now and then, so that memory does not grow with a run's length.
func (e *engine) forget() {
	const often = 1 << 12
	if (e.forgotten+len(e.times))%often != 0 {
		return
	}
	oldest := e.forgotten + len(e.times)
	for _, r := range e.running {
		oldest = min(oldest, r.value.from)
	}
	e.times, e.forgotten = slices.Delete(e.times, 0, oldest-e.forgotten), oldest
}
