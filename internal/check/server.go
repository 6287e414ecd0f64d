package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/wire"
)

const (
	// reasoningRoom is added to the limit of a model that thinks before it answers.
	reasoningRoom = 2048
	// tries is how often a request is sent to a server that turns it away for its load.
	tries       = 4
	longestWait = 30 * time.Second
)

// A Server is a model that has answered once, and can be asked more. It is safe for concurrent use.
type Server struct {
	Target *target.Target
	Info   engine.Info
	Model  string
	// Greedy says that the server took a temperature of 0, which it may still ignore.
	Greedy bool
	// Streams is false for a server that gives only whole answers.
	Streams bool
	// Room is the tokens to add to a limit, so that a model that reasons first gets to its answer.
	Room int

	client client.Client
	meter  *spending
	// streaming counts the answers that have begun and not ended, and overlap is the most there were.
	streaming, overlap atomic.Int64
}

// A Question is a request whose Model may be left out.
type Question struct {
	wire.Request
	// Extra holds fields for this request alone.
	Extra wire.Extra
}

// An Answer is what came of a Question. Its Transcript is never nil, and is not masked.
type Answer struct {
	meter.Record
	*wire.Transcript
	// SplitCharacter says that an event began or ended inside a character.
	SplitCharacter bool
}

// OK reports whether the server finished the answer.
func (a *Answer) OK() bool { return a.Outcome == meter.OK }

// Rejected reports whether the server took the request itself to be at fault.
func (a *Answer) Rejected() bool {
	return a.Outcome == meter.ClientError || a.Outcome == meter.HTTP && a.Status/100 == 4
}

// said returns the text, and any calls after it.
func (a *Answer) said() string {
	text := a.Text()
	for _, call := range a.Calls() {
		text += " " + call.Name + " " + call.Arguments
	}
	return text
}

// reasons reports whether the model thought first: apart, in its text, or unseen.
func (a *Answer) reasons() bool {
	// A token is a byte or more, so a limit that was reached with less text was spent unseen.
	unseen := wire.AtLimit(a.FinishReason) && len(strings.TrimSpace(a.said())) < leastLimit/2
	return thinksAloud(a.Text()) || a.Transcript.Reasoning() != "" || a.Record.Reasoning.N > 0 || unseen
}

func unsent() *Answer {
	return &Answer{Record: meter.Record{Outcome: meter.CutOff}, Transcript: new(wire.Transcript)}
}

// makeRoom must not run beside other questions.
func (s *Server) makeRoom(a *Answer) {
	if a.reasons() {
		s.Room = min(reasoningRoom, cmp.Or(s.Context()/2, reasoningRoom))
	}
}

// allowRepeats turns off Ollama's penalty on repeats, under which a small model changes the codes that it copies.
// It must not run beside questions.
func (s *Server) allowRepeats() {
	if strings.HasPrefix(s.Traits().Name, "ollama") {
		s.client.Extra = append(wire.Extra{{Key: "options.repeat_penalty", Value: []byte("1")}}, s.client.Extra...)
	}
}

// Traits are those of the protocol in which the server is asked.
func (s *Server) Traits() wire.Traits { return s.client.Protocol.Traits() }

// Context returns the length of the model's context in tokens, or zero if it is not known.
func (s *Server) Context() int { return s.Info.ContextOf(s.Model) }

// Ask waits and asks again when it is told to slow down. Any other failure is the Answer.
func (s *Server) Ask(ctx context.Context, q Question) Answer {
	for try := 1; ; try++ {
		a := s.askOnce(ctx, q)
		pause := max(time.Duration(a.RetryAfter)*time.Microsecond, time.Duration(try)*time.Second/2)
		if a.Outcome != meter.RateLimited || try == tries || pause > longestWait {
			return a
		}
		select {
		case <-ctx.Done():
			return a
		case <-time.After(pause):
		}
	}
}

func (s *Server) askOnce(ctx context.Context, q Question) Answer {
	var a Answer
	c := s.client
	c.Extra = slices.Concat(c.Extra, q.Extra)
	c.Follow = func(delta wire.Delta, _ meter.Record) {
		a.SplitCharacter = a.SplitCharacter || !utf8.ValidString(delta.Text)
	}
	begun := false
	q.Model, q.Transcribe = cmp.Or(q.Model, s.Model), true
	q.LeaveAfter = 4*q.MaxTokens + 64 // a server that ignores the limit may never stop
	q.OnOutput = func() {
		if !begun {
			begun = true
			s.noteOverlap(s.streaming.Add(1))
		}
	}
	s.meter.begin()
	result, _ := c.Do(ctx, &q.Request, func() bool { return true })
	if begun {
		s.streaming.Add(-1)
	}
	a.Record, a.Transcript = result.Record, result.Transcript
	if a.Outcome == meter.CutOff && ctx.Err() == nil {
		a.Outcome = meter.OK // as far as it went
	}
	s.meter.end(&a.Record)
	return a
}

func (s *Server) noteOverlap(now int64) {
	for most := s.overlap.Load(); now > most && !s.overlap.CompareAndSwap(most, now); {
		most = s.overlap.Load()
	}
}

// AskAll keeps up to concurrency of the questions in flight, and returns their answers in order.
// Those that an interrupt kept from being sent are cut off.
func (s *Server) AskAll(ctx context.Context, concurrency int, questions []Question) []Answer {
	answers := make([]Answer, len(questions))
	each(len(questions), concurrency, func(i int) {
		answers[i] = *unsent()
		if ctx.Err() == nil {
			answers[i] = s.Ask(ctx, questions[i])
		}
	})
	return answers
}

// each calls do for 0 to n-1, in that order, with up to concurrency calls under way.
func each(n, concurrency int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, concurrency) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}

// open finds out how to ask a server.
func open(ctx context.Context, t *target.Target, spec *Spec, spent *spending) (_ *Server, err error) {
	s := &Server{Target: t, meter: spent}
	if s.Info, err = t.Detect(ctx); err != nil {
		return nil, err
	}
	name := t.BestProtocol(s.Info)
	first, err := s.try(ctx, name, spec.extra, spec.Timeout)
	// A gateway in front of an engine may lack the engine's own route.
	if err == nil && first.Status == http.StatusNotFound && len(t.Candidates) == 0 && name != target.DefaultProtocol {
		first, err = s.try(ctx, target.DefaultProtocol, spec.extra, spec.Timeout)
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	if !first.OK() {
		return nil, s.explain(&first)
	}
	s.Info.Refresh(ctx, t.Server) // the model is now loaded
	s.makeRoom(&first)
	return s, nil
}

// try asks a first question in a protocol, in the forms that servers may want, until one is answered.
func (s *Server) try(ctx context.Context, name string, extra wire.Extra, timeout time.Duration) (first Answer, _ error) {
	protocol, err := target.ProtocolNamed(name)
	if err != nil {
		return first, err
	}
	if s.Model, err = target.ChooseModel(s.Info, s.Target.Model, protocol.Traits().NamesModel); err != nil {
		return first, err
	}
	if protocol, _, err = s.Target.Configure(ctx, protocol, s.Info, s.Model); err != nil {
		return first, err
	}
	traits := protocol.Traits()
	if err := refuseOverrides(traits, extra); err != nil {
		return first, err
	}
	s.Target.Endpoint.GRPC = s.Target.Endpoint.GRPC || target.IsGRPC(protocol)
	s.client = *s.Target.NewClient(protocol, s.Info.Engine)
	s.client.Timeout = timeout

	temperature := traits.SamplingField("temperature")
	s.Greedy = extra.Get(temperature).Num == 0
	s.client.Extra = append(wire.Extra{{Key: temperature, Value: []byte("0")}}, extra...)
	q := Question{Request: wire.Request{Prompt: "Which is larger, 17 times 3 or 50?", MaxTokens: leastLimit}}
	s.Streams = true
	const attempts = 5
	for attempt := range attempts {
		q.Stream = s.Streams
		first = s.Ask(ctx, q)
		if first.OK() || first.Outcome == meter.Timeout || ctx.Err() != nil {
			break
		}
		if adapter, ok := s.client.Protocol.(wire.Adapter); ok {
			if adapted, ok := adapter.Adapt(first.Status, first.Error); ok && attempt < attempts-1 {
				s.client.Protocol = adapted
				continue
			}
		}
		switch {
		case s.Streams && (first.Mentions("decoupled") || first.Rejected() && first.Mentions("stream")):
			s.Streams = false
		case len(s.client.Extra) > len(extra) && (first.Rejected() || first.Mentions("temperature")):
			s.client.Extra, s.Greedy = extra, false
		case first.Rejected():
			return first, nil
		}
	}
	return first, nil
}

// refuseOverrides keeps the extra fields off what the checks set, and would be blamed for.
func refuseOverrides(traits wire.Traits, extra wire.Extra) error {
	if traits.Embeds {
		return config.Invalid(errors.New("embeddings have no text to check: give the URL of a model that writes"), "protocol")
	}
	field := wire.Constraint([]byte(extra.Get("@this").Raw))
	for _, own := range append([]string{"model", "n", "messages", "prompt", "tools", traits.StreamField, traits.ForceField, stopField(traits)}, traits.LimitFields...) {
		if own != "" && extra.Get(own).Exists() {
			field = own
		}
	}
	if field != "" {
		return config.Invalid(fmt.Errorf("--extra %s would change what the checks ask for: drop it", field), "extra")
	}
	return nil
}

// stopField is empty where the protocol's field for stop strings is not known.
func stopField(traits wire.Traits) string {
	switch traits.Name {
	case "anthropic", "llm-engine":
		return "stop_sequences"
	case "openai-responses", "triton-http", target.GRPCProtocol:
		return ""
	}
	return traits.SamplingField("stop")
}

func (s *Server) explain(first *Answer) error {
	next := "tokenmeter bench with the same URL and flags says more."
	if target.KeyRefused(&first.Record) {
		next = s.Target.Key.Advice()
	}
	return fmt.Errorf("the first request to %s failed: %s\n%s", s.Target.URL(), first.Error, next)
}

// thinksAloud reports whether a text opens with reasoning that the server did not set apart.
func thinksAloud(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "<think") || strings.HasPrefix(text, "[THINK]") || strings.HasPrefix(text, "<|channel|>")
}
