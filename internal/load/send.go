package load

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

// A pacer holds a request back until it should start, and then adds to its record why it
// started when it did. Each loop has its own.
type pacer interface {
	await(ctx context.Context) bool
	annotate(*client.Result)
	// following returns the pacer of a later turn of the session.
	following(due time.Time) pacer
}

// Request returns what a turn asks of the server, given what all requests share.
func Request(shared wire.Request, script *workload.Script, turn workload.Turn) wire.Request {
	req := WithSettings(shared, turn.Tools, turn.Fields)
	req.Model, req.MaxTokens = cmp.Or(turn.Model, shared.Model), turn.Output
	req.Prompt, req.More, req.Conversation, req.Texts, req.Join = turn.Prompt, turn.More, turn.Messages, turn.Texts, turn.Join
	if req.SessionHeader != "" {
		req.Session = script.ID()
	}
	if turn.LeaveAfter > 0 {
		req.LeaveAfter = max(int(turn.LeaveAfter*float64(turn.Output)), 1)
	}
	return req
}

// WithSettings adds a dataset's settings to what all requests share, which comes before them.
func WithSettings(shared wire.Request, tools, fields json.RawMessage) wire.Request {
	if shared.Fields = fields; shared.Tools == nil {
		shared.Tools = tools
	}
	return shared
}

// A call is one request of a session, from its making to its record.
type call struct {
	job
	request  wire.Request
	agent    int
	follows  time.Time
	overlap  workload.Overlap
	check    *checkJob
	progress progress
	number   int
}

// send makes one request when its pacer allows, has it recorded, and returns the steps that it leads to.
// It calls begin, if there is one, as the request starts.
// The work before and after has functions of its own, to keep its frames off the stack that parses the answer.
func (s *session) send(ctx context.Context, j *job, pace pacer, begin func()) (next []workload.Step, sent bool) {
	c := s.prepare(j)

	// On one core, a request that has fallen due goes between making this prompt and encoding it.
	runtime.Gosched()

	result, sent := s.sender(c.replica).Do(ctx, &c.request, func() bool {
		if !pace.await(ctx) || ctx.Err() != nil {
			return false
		}
		if begin != nil {
			begin()
		}
		c.number = s.start()
		return true
	})
	if !sent {
		s.withdraw(c.job)
		return nil, false
	}
	pace.annotate(result)
	return s.conclude(c, result), true
}

func (s *session) prepare(j *job) *call {
	turn := s.script.Turn(j.turn)
	if j.primer {
		turn.Output, turn.LeaveAfter = j.asked.Output, 0
	}
	c := &call{job: *j, request: Request(s.Request, s.script, turn), agent: turn.Agent, follows: turn.Follows}
	c.check = s.Checker.plan(&c.request, c.job, s.stage)
	c.overlap, c.progress = s.overlap(c.job), s.gauges.follow(c.job)
	c.request.OnOutput = c.progress.onOutput
	return c
}

func (s *session) conclude(c *call, result *client.Result) (next []workload.Step) {
	r := &result.Record
	s.place(r, c.job, result.Started)
	if !c.follows.IsZero() {
		r.Paused = max(meter.ToMicros(result.Started.Sub(c.follows)), 0)
	}
	sequel := s.script.End(c.turn, answerOf(result))
	if s.stage.Conversations {
		r.Agent, r.Final = c.agent, sequel.Final
	}
	if r.Outcome.Failed() {
		r.Dropped = sequel.Dropped
	}
	PlanCache(r, c.overlap, s.stage)
	c.progress.end(r)
	s.count(r, c.job, c.number)
	if c.check == nil || r.Outcome != meter.OK {
		s.counting.then(r, &c.request, result.Answer, s.record)
		return sequel.Steps
	}
	c.check.record, c.check.transcript = r, result.Transcript
	c.check.done = func() { s.counting.then(r, &c.request, result.Answer, s.record) }
	s.checking.then(c.check)
	return sequel.Steps
}

func answerOf(result *client.Result) workload.Answer {
	r := &result.Record
	answer := workload.Answer{OK: r.Outcome == meter.OK, Ended: result.Started.Add(r.End.Duration()), Text: result.Text, Tokens: r.Output.N}
	if answer.Partial = r.ReasoningStreamed || r.CalledTool || r.Reasoning.N > 0; answer.Partial {
		answer.Tokens = meter.EstimateTokens(result.Text)
	}
	if r.Input.Source == meter.Server {
		answer.Input = r.Input.N
	}
	return answer
}

func (s *session) overlap(j job) workload.Overlap {
	if s.ideal == nil {
		return workload.Overlap{}
	}
	prompt := s.script.Fingerprint(j.turn)
	if s.Opening != nil && j.turn == 0 {
		s.Opening(j.index, prompt)
	}
	return s.ideal.Use(prompt)
}

// PlanCache notes in a record how much of its prompt others were meant to have sent before.
func PlanCache(r *meter.Record, overlap workload.Overlap, stage *meter.Stage) {
	r.PlannedCache = max(r.PlannedCache, overlap.Share(float64(cmp.Or(r.Input.N, r.Asked.Input))-stage.TemplateTokens))
	r.MayRepeat = r.Reused || stage.MayRepeat(r.Asked.Input, r.PlannedCache)
}

func (s *session) place(r *meter.Record, j job, started time.Time) {
	r.Stage, r.Index, r.Asked, r.Start = s.stage.Index, j.index, j.asked, s.clock(started)
	r.Class, r.Reused, r.Joined, r.Primer = s.script.Class, s.script.Repeats > 0, s.joined, j.primer
	if s.stage.Conversations {
		r.Turn = j.turn + 1
	}
}

// recordUnsendable records a request whose prompt could not be had, so that it is not lost.
func (s *session) recordUnsendable(j job, err error) {
	r := &meter.Record{Outcome: meter.ClientError, Error: err.Error(), Dropped: j.turns - 1}
	if j.replica < len(s.stage.Replicas) {
		r.Replica = s.stage.Replicas[j.replica]
	}
	s.place(r, j, time.Now())
	s.enter()
	s.count(r, j, s.start())
	s.leave(true)
	s.record(r)
}
