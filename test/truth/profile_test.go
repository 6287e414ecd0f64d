package truth

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/wire"
)

// small reads slowly, so that a profile's prompts are short and cheap to make.
func small() server {
	return server{step: 30 * ms, perSequence: 400 * time.Microsecond, perPromptToken: 400 * time.Microsecond, jitter: 0.05, batch: 12, budget: 256}
}

func (s *session) profile(contextLength int) (*predict.Profile, error) {
	design := predict.Design{Pace: s.runner.Pace, Context: contextLength, MostStreams: 1280, Budget: s.runner.Budget, Note: s.t.Logf}
	design.Send = func(_ string, plan load.Plan) (*meter.Summary, []meter.Record, error) {
		s.keeps = true
		summary := s.run(plan)
		for _, r := range s.records {
			if tokens := r.Input.N + r.Output.N; tokens > contextLength {
				s.t.Errorf("a request had %d tokens, and the context is %d", tokens, contextLength)
			}
		}
		return &summary, s.records, nil
	}
	return design.Run()
}

func TestAProfileFindsTheLimitsAndPredictsAnotherLoad(t *testing.T) {
	t.Parallel()
	c := newTrial(small(), "200-600", "30-90")
	c.server.kvTokens, c.server.cacheTokens, c.plan.Rate = 7000, 7000, 2.2
	var p *predict.Profile
	var got meter.Summary
	c.open(t, func(s *session) {
		p = must(s.profile(2048))
		if took := s.elapsed(); took > 180*sec {
			t.Errorf("the profile took %s", took)
		}
		got = must(p.Predict(t.Context(), must(s.ask(c.plan))))
	})
	m := p.Model
	if !p.Reliable || m.MaxBatch != 12 || m.TokenBudget != 256 || math.Abs(float64(m.KVTokens)/7000-1) > 0.05 || m.PrefillFirst || !m.PrefixCache {
		t.Fatalf("got %+v, with the problems %q", m.Scheduler, p.Problems)
	}
	want := c.hold(t, time.Minute, 30*time.Minute)
	for name, figure := range figures(&got) {
		if interval, truth := got.Intervals[name], want.figures[name]; truth < interval.Low || truth > interval.High || interval.High > 1.5*interval.Low {
			t.Errorf("%s is predicted as %.4g, within %.4g, and is %.4g", name, figure, interval, truth)
		}
	}
	if !got.Predicted || !got.Verdict.Trustworthy {
		t.Errorf("got predicted %t, and %+v", got.Predicted, got.Verdict)
	}
}

func TestAServerThatIsNotOneSteadyEngineIsNotReliable(t *testing.T) {
	slower := small()
	slower.step, slower.perPromptToken = 42*ms, 560*time.Microsecond
	for name, change := range map[string]func(*trial){
		"a drifting speed": func(c *trial) { c.server.slowsBy = 0.001 },
		"unlike replicas":  func(c *trial) { c.replicas, c.policy = []server{small(), slower}, atRandom },
		"like replicas":    func(c *trial) { c.replicas, c.policy = []server{small(), small()}, inTurn },
		"other traffic":    nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTrial(small(), "128", "16")
			if change != nil {
				change(&c)
			}
			c.open(t, func(s *session) {
				if change == nil {
					defer s.otherTraffic()()
				}
				p := must(s.profile(2048))
				if t.Log(p.Problems); p.Reliable {
					t.Errorf("it passed with %+v", p.Validation)
				}
			})
		})
	}
}

// otherTraffic takes about a sixth of the server's time.
func (s *session) otherTraffic() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			s.engine.Do(ctx, &wire.Request{Prompt: strings.Repeat("word ", 400), MaxTokens: 10, Stream: true}, func() bool { return true })
			time.Sleep(500 * ms)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func TestAProfileKeepsToItsTokens(t *testing.T) {
	t.Parallel()
	for limit, gives := range map[int]bool{60_000: true, 1500: false} {
		c := newTrial(small(), "128", "16")
		c.plan.MaxTotalTokens = limit
		c.open(t, func(s *session) {
			p, err := s.profile(512)
			_, refused := errors.AsType[*predict.NoModelError](err)
			if spent := s.runner.Budget.Spent(); spent > limit || (p != nil) != gives || !gives && (!refused || !strings.Contains(err.Error(), "--max-total-tokens")) {
				t.Errorf("of %d tokens it spent %d, and gave the error %v", limit, spent, err)
			}
		})
	}
}

func TestAModelShortensASearchAndAWrongOneDoesNotSpoilIt(t *testing.T) {
	t.Parallel()
	c := newTrial(small(), "100-200", "20-40")
	c.unit, c.slo = meter.ByRate, "ttft<1s"
	quicker := newTrial(small(), "128", "16")
	quicker.server.step, quicker.server.batch = 20*ms, 24
	var wrong *predict.Model
	quicker.open(t, func(s *session) { wrong = &must(s.profile(512)).Model })
	for name, model := range map[string]*predict.Model{"its own": nil, "another server's": wrong} {
		c.model = model
		c.open(t, func(s *session) {
			found := s.search(0)
			near, direction := c.isWithin(0.08, *found.Low, 0)
			if found.Result != meter.Found || !near || meter.NewBracket(c.unit, s.stages).Forecast == nil || s.elapsed() > 6*time.Minute {
				t.Errorf("with %s model: near %t (else %s), after %s: %s\n%s", name, near, direction, s.elapsed(), found.Message, course(s.stages))
			}
		})
	}
}
