package playground

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count"
	"tokenmeter/internal/engine"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	answerTimeout = time.Hour
	configTimeout = 15 * time.Second
	// A prompt is counted before it is sent, for the live figures, only if that is quick.
	quickCount, finalCount = 200 * time.Millisecond, 3 * time.Second
)

// An Answer is a request that is ready to be sent, at once and once only.
type Answer struct {
	endpoint *Endpoint
	info     engine.Info
	ask      Ask
	protocol wire.Protocol
	request  wire.Request
	// counted is the prompt's size by our own count.
	counted meter.Count
	seen    exposure
	live    live
}

// Prepare checks an Ask, and sends nothing that generates.
func (e *Endpoint) Prepare(ctx context.Context, ask Ask) (a *Answer, err error) {
	if err := ask.validate(); err != nil {
		return nil, err
	}
	if e.View().State != Up {
		_ = e.Detect(ctx) // if it is still down, the request will say so
	}
	a = &Answer{endpoint: e, info: e.Info(), ask: ask}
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
	a.counted = meter.Count{N: meter.EstimateTokens(a.request.Prompt), Source: meter.Estimate}
	quick, cancel := context.WithTimeout(ctx, quickCount)
	defer cancel()
	if result, err := e.countPrompt(quick, &a.ask, a.protocol.Traits()); err == nil {
		a.counted = result.Count
	}
	a.request.MaxTokens = a.ask.limit(contextLength, a.counted.N)
	if err := a.tryEncoding(); err != nil {
		return nil, fmt.Errorf("%s cannot carry this request: %s", a.protocol.Traits().Name, e.side.Secrets.Quote(err.Error()))
	}
	if seen := e.sent.add(&a.ask); !ask.Fresh {
		a.seen = seen
	}
	a.live.updated = time.Now()
	return a, nil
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
	name = cmp.Or(name, e.bestProtocol(e.Info()))
	for _, protocol := range e.protocols {
		if traits := protocol.Traits(); traits.Name == name && !traits.Embeds {
			return protocol, nil
		}
	}
	return nil, fmt.Errorf("%.40q is no protocol that generates text: choose another", name)
}

// protocolFor returns the Ask's protocol, fitted to its model if it has to be.
func (e *Endpoint) protocolFor(ctx context.Context, ask *Ask) (wire.Protocol, error) {
	protocol, err := e.protocolNamed(ask.Protocol)
	configurer, ok := protocol.(wire.Configurer)
	switch {
	case !ok:
		return protocol, err
	case ask.Model == "":
		return nil, errors.New("this protocol needs a model: name one")
	}
	call, err := configurer.ConfigCall(ask.Model)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, configTimeout)
	defer cancel()
	page, err := e.side.Fetch(ctx, call)
	if err == nil && page.Status != http.StatusOK {
		err = fmt.Errorf("status %d: %s", page.Status, wire.ErrorMessage(page.Body))
	}
	if err == nil {
		protocol, err = configurer.Configure([]byte(page.Body))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the model's config: %s; check its name and the protocol", e.side.Secrets.Quote(err.Error()))
	}
	return protocol, nil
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
	if r.Outcome == meter.OK {
		a.improveCounts(ctx, result)
	}
	return Ending{
		Outcome: r.Outcome, Error: a.explainFailure(r), FinishReason: r.FinishReason, Protocol: a.protocol.Traits().Name,
		Figures: a.finalFigures(r), Notices: a.notices(r, stall),
	}
}

// exchange has a connection of its own, since the headers depend on the protocol.
func (a *Answer) exchange(ctx context.Context, watch *transport.Watch) *client.Result {
	a.endpoint.asking.Add(1)
	defer a.endpoint.asking.Add(-1)
	access := a.endpoint.target.Access
	access.Protocol, access.Transport.Watch = a.protocol, watch
	c := &client.Client{
		Server: client.NewServer(a.endpoint.target.Address, access), Protocol: a.protocol, Extra: a.ask.sampling(a.protocol.Traits()),
		Timeout: answerTimeout, HidesCache: a.info.HidesCache, ReturnAnswer: true, Follow: a.live.add,
	}
	defer c.Close()

	const mostForms = 4
	for form := 1; ; form++ {
		result, _ := c.Do(ctx, a.request, func() bool { return true })
		adapter, adapts := c.Protocol.(wire.Adapter)
		if result.Record.Outcome != meter.HTTP || !adapts || form == mostForms {
			return result
		}
		if c.Protocol, adapts = adapter.Adapt(result.Record.Status, result.Record.Error); !adapts {
			return result
		}
	}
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
	(&count.Filler{Answers: a.endpoint.counter(a.ask.Model)}).Fill(ctx, r, wire.Request{}, result.Answer)
}
