package load

import (
	"context"
	"errors"
	"net/http"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

const (
	// probeOutput is few tokens, but enough for models that refuse a limit of one.
	probeOutput = 16
	probeTries  = 3
	probePause  = 200 * time.Millisecond
)

// ErrBudget reports a budget that the preflight would use up.
var ErrBudget = errors.New("the budget of tokens is too small for the preflight")

// A RefusalError reports the failed request that stopped a preflight.
type RefusalError struct {
	Record meter.Record
}

func (e *RefusalError) Error() string { return e.Record.Error }

// A Preflight sends the few unmeasured requests that come before a run. They load
// the model, check the key and every field, and calibrate the prompts' length.
type Preflight struct {
	// Client has its Protocol replaced if the server wants another form of it.
	Client    *client.Client
	Workload  *workload.Mix
	Request   wire.Request
	MaxOutput int
	Budget    *Budget
	// Waits, if set, is told when the server asks for a pause.
	Waits func(time.Duration)

	// Records holds every request that was sent.
	Records []meter.Record
	// Answered holds those that succeeded, with their prompts.
	Answered []Answer
}

// An Answer is a prompt, and what the server made of it.
type Answer struct {
	Prompt string
	Record *meter.Record
}

// Run fails if the run could not work.
func (p *Preflight) Run(ctx context.Context) error {
	err := p.Workload.Calibrate(func(item workload.Item) (int, error) {
		r, err := p.probe(ctx, item)
		if err != nil {
			return 0, err
		}
		p.Answered = append(p.Answered, Answer{item.Prompt, r})
		if r.Input.Source != meter.Server {
			return 0, workload.ErrNoCount
		}
		return r.Input.N, nil
	})
	// A server that works now and then is worth measuring, even if the prompts' length
	// is less exact. The verdict will say both.
	if refusal, ok := errors.AsType[*RefusalError](err); err != nil && (!ok || len(p.Answered) == 0 || !mayPass(&refusal.Record)) {
		return err
	}
	if err := p.Workload.CalibrateFraming(func(item workload.Item) (int, error) { return p.countHistory(ctx, item) }); err != nil {
		return err
	}
	return p.tryOtherModels(ctx)
}

func (p *Preflight) countHistory(ctx context.Context, item workload.Item) (int, error) {
	r, err := p.probe(ctx, item)
	switch refusal, refused := errors.AsType[*RefusalError](err); {
	case refused && (refusal.Record.Outcome == meter.HTTP || refusal.Record.Outcome == meter.StreamError):
		return 0, workload.ErrRefused
	case err != nil:
		return 0, err
	case r.Input.Source != meter.Server:
		return 0, workload.ErrNoCount
	}
	return r.Input.N, nil
}

// Repeat is Run for a further replica, with the prompts that the first has answered.
func (p *Preflight) Repeat(ctx context.Context, answered []Answer) error {
	for _, first := range answered {
		r, err := p.probe(ctx, workload.Item{Prompt: first.Prompt, InputTokens: first.Record.Asked.Input})
		if err != nil {
			return err
		}
		p.Answered = append(p.Answered, Answer{first.Prompt, r})
	}
	return p.tryOtherModels(ctx)
}

// tryOtherModels leaves in Request the model that failed, if one did.
func (p *Preflight) tryOtherModels(ctx context.Context) error {
	tried := map[string]bool{"": true, p.Request.Model: true}
	for _, class := range p.Workload.Classes() {
		if tried[class.Model] {
			continue
		}
		tried[class.Model], p.Request.Model = true, class.Model
		if _, err := p.probe(ctx, workload.Item{Prompt: "Tell a story.", InputTokens: probeOutput}); err != nil {
			return err
		}
	}
	return nil
}

func (p *Preflight) probe(ctx context.Context, item workload.Item) (*meter.Record, error) {
	req := p.Request
	req.Prompt, req.Conversation, req.MaxTokens = item.Prompt, item.Messages, min(p.MaxOutput, probeOutput)
	asked := meter.Lengths{Input: item.InputTokens, Output: req.MaxTokens}

	original := p.Client.Protocol
	var refusal *RefusalError
	for try := 1; ; try++ {
		if !p.Budget.reserve(asked) {
			return nil, ErrBudget
		}
		result, _ := p.Client.Do(ctx, &req, func() bool { return true })
		r := &result.Record
		r.Asked = asked
		p.Budget.settle(r)
		p.Records = append(p.Records, *r)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case r.Outcome == meter.OK:
			return r, nil
		case p.Client.Protocol == original || r.Status != http.StatusNotFound:
			// If the other form is missing too, the first refusal says more.
			refusal = &RefusalError{*r}
		}

		if adapter, ok := p.Client.Protocol.(wire.Adapter); ok {
			if adapted, ok := adapter.Adapt(r.Status, r.Error); ok {
				p.Client.Protocol = adapted
				continue
			}
		}
		if try >= probeTries || !mayPass(r) {
			return nil, refusal
		}
		if wait := retryAfter(r); wait > 0 && p.Waits != nil {
			p.Waits(wait)
		}
		if !sleepUntil(ctx, time.Now().Add(max(probePause, retryAfter(r)))) {
			return nil, ctx.Err()
		}
	}
}

// mayPass reports whether a failure could be chance, and not the request's fault.
func mayPass(r *meter.Record) bool {
	return r.Outcome != meter.Timeout && r.Outcome != meter.ClientError && (r.RetryAfter == 0 || retryAfter(r) > 0) &&
		(r.Outcome != meter.HTTP || r.Status >= http.StatusInternalServerError)
}
