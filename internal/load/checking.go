package load

import (
	"sync/atomic"
	"time"

	"tokenmeter/internal/answer"
	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
)

const (
	// Past these, an answer is recorded as unchecked.
	maxUncheckedBytes   = 64 << 20
	maxUncheckedAnswers = 1 << 14
	// The control of the window, and the end of a stage, wait for the records that are in the queue.
	maxCheckingWait = 5 * time.Second
	// The first conversations are all searched for loops, and after them a sample. Its step is
	// a prime, so that it keeps time with no cycle of classes or of replicas.
	alwaysSampled, sampleStep = 128, 11
)

// A Checker says what is wrong with the answers that a client gets.
type Checker struct {
	compiler *answer.Compiler
	// always says that what all requests share asks for JSON or offers tools.
	always bool
	// prolongs says that the extra fields keep answers from ending.
	prolongs bool
	keepText bool
	secrets  scrub.Secrets
}

// NewChecker returns nil for a protocol that has no answers. An error is a broken schema.
func NewChecker(c *client.Client, shared wire.Request) (*Checker, error) {
	if c.Protocol.Traits().Embeds {
		return nil, nil
	}
	checker := &Checker{compiler: answer.NewCompiler(c.Protocol, c.Extra), keepText: c.KeepText, secrets: c.Secrets}
	expectation, err := checker.Expect(shared)
	checker.always, checker.prolongs = expectation != nil, wire.Prolongs([]byte(c.Extra.Get("@this").Raw))
	return checker, err
}

// Expect returns what a request demands of its answer, if anything.
func (c *Checker) Expect(req wire.Request) (*answer.Expectation, error) {
	return c.compiler.Expect(req)
}

// A checkJob is the work that one answer needs.
type checkJob struct {
	// judged says that its request may have a schema or tools, and sampled that it is searched for a loop.
	judged, sampled bool
	forced          bool

	req        *wire.Request
	transcript *wire.Transcript
	record     *meter.Record
	done       func()
	queued     time.Time
}

// plan is cheap, since it comes before a request. It returns nil if there is nothing to do.
func (c *Checker) plan(req *wire.Request, j job, stage *meter.Stage) *checkJob {
	if c == nil || j.primer {
		return nil
	}
	judged, forced := c.always || req.Tools != nil || req.Fields != nil, c.prolongs || req.ForceLength || stage.ForcedLength
	sampled := !forced && (j.index >= 0 && j.index < alwaysSampled || j.index%sampleStep == 0)
	if req.Transcribe = judged || sampled; !req.Transcribe {
		return nil
	}
	return &checkJob{judged: judged, sampled: sampled, forced: forced, req: req}
}

// run fills in the record. If hurried, it only notes that it was owed a judgement.
func (c *Checker) run(k *checkJob, hurried bool) {
	found, forced := &k.record.Check, k.forced || wire.Prolongs(k.req.Fields)
	if k.sampled && !forced && !hurried {
		found.Sampled, found.Loops = true, answer.Loops(k.transcript)
	}
	if !k.judged {
		return
	}
	expectation, err := c.Expect(*k.req)
	if expectation == nil && err == nil {
		return
	}
	if found.Judgement = meter.UncheckedAnswer; err != nil || hurried && !k.transcript.TooLarge {
		return
	}
	given := answer.Of(k.transcript, k.record, k.req.MaxTokens)
	given.Prolonged = forced
	result := expectation.Judge(given)
	found.Judgement, found.OfferedTools = result.Judgement, expectation.OffersTools()
	if c.keepText && result.Judgement.Invalid() {
		found.Problem, found.Excerpt = c.quote(result.Problem), c.quote(result.Text)
	}
}

// quote masks far more than it keeps, so that a secret which is cut in two is not shown.
func (c *Checker) quote(text string) string {
	const masked, kept = 16 << 10, 200
	return scrub.Clip(c.secrets.Quote(c.secrets.HideInAnswer(scrub.Clip(text, masked))), kept)
}

// checking runs a Checker apart from the streams. One goroutine does it all, so that it never
// takes more than a core from them.
type checking struct {
	checker  *Checker
	queue    chan *checkJob
	backlog  atomic.Int64 // bytes
	finished chan struct{}
}

func startChecking(checker *Checker) *checking {
	c := &checking{checker: checker, queue: make(chan *checkJob, maxUncheckedAnswers), finished: make(chan struct{})}
	go func() {
		defer close(c.finished)
		for k := range c.queue {
			checker.run(k, time.Since(k.queued) > maxCheckingWait)
			c.backlog.Add(-k.size())
			k.done()
		}
	}()
	return c
}

func (k *checkJob) size() int64 { return int64(k.transcript.Size()) }

// then calls k.done once the record has its judgement, and never waits for that.
func (c *checking) then(k *checkJob) {
	k.queued = time.Now()
	if c.backlog.Add(k.size()) <= maxUncheckedBytes {
		select {
		case c.queue <- k:
			return
		default:
		}
	}
	c.backlog.Add(-k.size())
	c.checker.run(k, true)
	k.done()
}

// finish returns when every record has been handed on.
func (c *checking) finish() {
	close(c.queue)
	<-c.finished
}
