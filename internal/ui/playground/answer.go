package playground

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	answerTimeout = time.Hour
	// A prompt is counted before it is sent only if that is quick, or if its limit depends on it.
	quickCount, finalCount = 200 * time.Millisecond, 3 * time.Second
)

// An Answer is a request that is ready to be sent, at once and once only.
type Answer struct {
	// BesideRun is set by a caller that has a benchmark under way.
	BesideRun bool

	endpoint *Endpoint
	info     engine.Info
	ask      Ask
	protocol wire.Protocol
	request  wire.Request
	// counted is the prompt's size by our own count.
	counted meter.Count
	// seen is the exposure as far as it is known before the answer, and final after it.
	seen, final exposure
	// limits are those to fall back on if the request's is refused.
	limits      []int
	fingerprint Fingerprint
	// loadedNow says that the model was not in memory before this request.
	loadedNow bool
	crowded   atomic.Bool
	live      live
}

// Prepare checks an Ask, and sends nothing that generates.
func (e *Endpoint) Prepare(ctx context.Context, ask Ask) (a *Answer, err error) {
	if err := ask.validate(); err != nil {
		return nil, err
	}
	if e.View().State == Up {
		e.detectIfChanged(ctx)
	} else {
		_ = e.Detect(ctx) // if it is still down, the request will say so
	}
	a = &Answer{endpoint: e, info: e.refreshContexts(ctx), ask: ask}
	if err := a.checkModel(); err != nil {
		return nil, err
	}
	contextLength := a.info.ContextOf(ask.Model)
	if ask.Fresh {
		if a.ask, err = ask.fresh(contextLength); err != nil {
			return nil, err
		}
	}
	if a.protocol, err = e.protocolFor(ctx, &a.ask); err != nil {
		return nil, err
	}
	a.request = a.ask.request()
	a.request.RunningUsage = a.info.CountsAsItGoes
	a.countPrompt(ctx, contextLength)
	limits := a.ask.limits(contextLength, a.counted)
	a.request.MaxTokens, a.limits = limits[0], limits[1:]
	if err := a.tryEncoding(); err != nil {
		return nil, fmt.Errorf("%s cannot carry this request: %s", a.protocol.Traits().Name, e.target.Secrets.Quote(err.Error()))
	}
	a.fingerprint = e.fingerprint(&a.ask)
	if seen := e.sent.add(&a.ask, a.fingerprint); !ask.Fresh {
		a.seen = seen
	}
	a.live.updated = time.Now()
	return a, nil
}

// Fingerprint is for the page to keep, and to send with later asks.
func (a *Answer) Fingerprint() Fingerprint { return a.fingerprint }

// Endpoint describes the server as it was found just now.
func (a *Answer) Endpoint() View { return a.endpoint.View() }

// checkModel keeps one model's answer from going under another's name.
func (a *Answer) checkModel() error {
	models, name := a.info.Models, a.ask.Model
	if !a.info.AnswersAnyModel || name == "" || len(models) == 0 {
		return nil
	}
	if slices.ContainsFunc(models, func(m engine.Model) bool { return m.Answers(name) }) {
		return nil
	}
	return fmt.Errorf("the server now has %.80s, and not %.80s: choose that model, and send again", models[0].Label, name)
}

func (a *Answer) countPrompt(ctx context.Context, contextLength int) {
	a.counted = meter.Count{N: meter.EstimateTokens(a.request.Prompt), Source: meter.Estimate}
	patience := quickCount
	if a.ask.isTight(contextLength, a.counted.N) {
		patience = finalCount
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if result, err := a.endpoint.countPrompt(ctx, &a.ask, a.protocol.Traits()); err == nil {
		a.counted = result.Count
	}
}

// tryEncoding settles for a whole answer from a model that cannot stream.
func (a *Answer) tryEncoding() (err error) {
	for _, a.request.Stream = range []bool{true, false} {
		if _, err = wire.Build(a.protocol, a.request, a.ask.sampling(a.protocol.Traits())); err == nil {
			break
		}
	}
	return err
}

func (e *Endpoint) protocolNamed(name string) (wire.Protocol, error) {
	name = cmp.Or(name, e.target.BestProtocol(e.Info()))
	for _, protocol := range target.Protocols() {
		if traits := protocol.Traits(); traits.Name == name && !traits.Embeds {
			return protocol, nil
		}
	}
	return nil, fmt.Errorf("%.40q is no protocol that generates text: choose another", name)
}

// protocolFor returns the Ask's protocol, fitted to its model if it has to be.
func (e *Endpoint) protocolFor(ctx context.Context, ask *Ask) (wire.Protocol, error) {
	protocol, err := e.protocolNamed(ask.Protocol)
	if err == nil {
		protocol, _, err = e.target.Configure(ctx, protocol, e.Info(), ask.Model)
	}
	return protocol, err
}

// An Ending is how an answer ended, with its final figures.
type Ending struct {
	Outcome      meter.Outcome `json:"outcome"`
	Error        string        `json:"error"`
	FinishReason string        `json:"finish_reason"`
	Protocol     string        `json:"protocol"`
	Figures      []Figure      `json:"figures"`
	Notices      []Notice      `json:"notices"`
}

// Send makes the request, and returns when it has ended. Ending ctx cuts it off.
func (a *Answer) Send(ctx context.Context) Ending {
	watch := transport.StartWatch()
	result := a.exchange(ctx, watch)
	stall := watch.TakeStall()
	watch.Stop()
	a.live.ended.Store(true)

	r := &result.Record
	problem := a.explainFailure(r)
	a.endpoint.learnFrom(r, problem)
	if r.Outcome == meter.OK {
		a.improveCounts(ctx, result)
		a.reviewCache(ctx)
	}
	return Ending{
		Outcome: r.Outcome, Error: problem, FinishReason: r.FinishReason, Protocol: a.protocol.Traits().Name,
		Figures: a.finalFigures(r), Notices: a.notices(r, stall),
	}
}

// reviewCache doubts the first prompt to an engine that hides its cache, unless the model had
// to be loaded for it: another browser or program may have sent the same before.
func (a *Answer) reviewCache(ctx context.Context) {
	wasAbsent := a.info.ContextOf(a.ask.Model) == 0
	a.info = a.endpoint.refreshContexts(ctx)
	a.loadedNow = wasAbsent && a.info.ContextOf(a.ask.Model) > 0
	sent := a.endpoint.sent
	a.final = a.seen
	if a.info.HidesCache && !a.ask.Fresh && !a.loadedNow && !sent.hasAnswered(a.fingerprint) {
		a.final = max(a.seen, unknown)
	}
	sent.noteAnswered(a.fingerprint)
}

// exchange has a connection of its own, since the headers depend on the protocol.
func (a *Answer) exchange(ctx context.Context, watch *transport.Watch) *client.Result {
	a.endpoint.asking.Add(1)
	defer a.endpoint.asking.Add(-1)
	defer a.endpoint.traffic.enter(a)()
	access := a.endpoint.target.Access
	access.Protocol, access.Transport.Watch = a.protocol, watch
	c := &client.Client{
		Server: client.NewServer(a.endpoint.target.Endpoint, access), Protocol: a.protocol, Extra: a.ask.sampling(a.protocol.Traits()),
		Timeout: answerTimeout, HidesCache: a.info.HidesCache, Follow: a.live.add,
		KeepText: true, // no record is stored, and an error is shown only to whoever wrote the prompt
	}
	defer c.Close()

	const mostTries = 8
	for try := 1; ; try++ {
		result, _ := c.Do(ctx, &a.request, func() bool { return true })
		if result.Record.Outcome != meter.HTTP || try == mostTries || !a.adapt(c, &result.Record) {
			return result
		}
	}
}

// adapt changes a refused request to another form or a lower limit, if there is one.
func (a *Answer) adapt(c *client.Client, refused *meter.Record) bool {
	if adapter, ok := c.Protocol.(wire.Adapter); ok {
		if next, adapts := adapter.Adapt(refused.Status, refused.Error); adapts {
			c.Protocol = next
			return true
		}
	}
	if len(a.limits) == 0 || !isBadRequest(refused.Status) {
		return false
	}
	a.request.MaxTokens, a.limits = a.limits[0], a.limits[1:]
	return true
}

func isBadRequest(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
}

// improveCounts replaces the estimates of an engine that gave no counts.
func (a *Answer) improveCounts(ctx context.Context, result *client.Result) {
	r := &result.Record
	if !r.Estimated() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finalCount)
	defer cancel()
	if r.Input.Source == meter.Estimate {
		if counted, err := a.endpoint.countPrompt(ctx, &a.ask, a.protocol.Traits()); err == nil {
			r.Input = counted.Count
		}
	}
	// With no steps for prompts, it fills in only the output.
	(&count.Counter{Answers: a.endpoint.counter(a.ask.Model)}).Fill(ctx, r, wire.Request{}, result.Answer)
}
