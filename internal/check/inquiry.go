package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
	"tokenmeter/internal/view"
)

// An inquiry is one check under way. It asks, notes what went unanswered, and words the result.
type inquiry struct {
	*examiner

	mu       sync.Mutex
	asked    int
	errors   map[string]int // by their kind, in words
	first    *Answer        // of those
	examples []Example
}

// ask also looks for other requests' codes in the answer.
func (q *inquiry) ask(ctx context.Context, own code, question Question) *Answer {
	if ctx.Err() != nil {
		return unsent()
	}
	a := new(q.server.Ask(ctx, question))
	q.seen.search(q.codes, own, a)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.asked++
	if a.Outcome.Failed() {
		if q.errors == nil {
			q.errors, q.first = map[string]int{}, a
		}
		q.errors[errorKind(a)]++
	}
	return a
}

func errorKind(a *Answer) string {
	if a.Status >= 300 {
		return "HTTP " + strconv.Itoa(a.Status)
	}
	return strings.ReplaceAll(string(a.Outcome), "_", " ")
}

func (q *inquiry) keep(expected, got string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.examples) < mostExamples {
		q.examples = append(q.examples, Example{expected, got})
	}
}

func (q *inquiry) unanswered() (n int) {
	for _, count := range q.errors {
		n += count
	}
	return n
}

// swamped reports whether so many requests failed that the rest may not stand for them.
func (q *inquiry) swamped() bool { return 4*q.unanswered() > q.asked }

// refuses reports whether an answer is the server's way of saying that it lacks a feature.
// Some say so with status 500, or in the stream.
func refuses(a *Answer) bool {
	return a.Rejected() && !target.KeyRefused(&a.Record) || a.Status == 500 || a.Status == 501 || a.Outcome == meter.StreamError
}

// refusal asks idle, and returns a result if the server will not take a question at all. A second
// try tells a refusal from a passing error.
func (q *inquiry) refusal(ctx context.Context, what string, ask func(code) Question) *Check {
	apart := inquiry{examiner: q.examiner}
	var a *Answer
	for range 2 {
		c := q.codes.draw()
		if a = apart.ask(ctx, c, ask(c)); !refuses(a) {
			return nil
		}
	}
	return &Check{Result: Skipped, Evidence: fmt.Sprintf("A request %s is refused: %s", what, quoteError(a))}
}

func quoteError(a *Answer) string {
	const longest = 200
	return strings.TrimRight(scrub.Clip(a.Error, longest), ". ") + "."
}

func (q *inquiry) failed(format string, args ...any) Check {
	return Check{Result: Failed, Evidence: fmt.Sprintf(format, args...) + q.errorWords(), Examples: q.examples}
}

// passed takes the share of answers above which it rules a fault out, and words for which answers those are.
func (q *inquiry) passed(ctx context.Context, share float64, ofWhich, format string, args ...any) Check {
	c := q.skipped(ctx, format, args...)
	if !c.Blocked {
		c.Result, c.Detectable, c.Examples = Passed, &share, nil
		c.Evidence = fmt.Sprintf(format, args...) + fmt.Sprintf(" That rules out a fault in over %s of %s.", percent(share), ofWhich) + q.errorWords()
	}
	return c
}

func percent(share float64) string { return view.Brief(100*share) + "%" }

// skipped gives the reason, unless an interrupt or the server's errors are the true one.
func (q *inquiry) skipped(ctx context.Context, format string, args ...any) Check {
	switch {
	case ctx.Err() != nil:
		return Check{Result: Skipped, Blocked: true, Evidence: fmt.Sprintf("Interrupted after %s, before a result.", view.Plural(q.asked, "request"))}
	case q.swamped():
		return Check{Result: Skipped, Blocked: true, Evidence: "Too many requests went unanswered." + q.errorWords()}
	}
	return Check{Result: Skipped, Evidence: fmt.Sprintf(format, args...) + q.errorWords(), Examples: q.examples}
}

func (q *inquiry) errorWords() string {
	if q.first == nil {
		return ""
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(q.errors)) {
		kinds = append(kinds, fmt.Sprintf("%s: %d", kind, q.errors[kind]))
	}
	return fmt.Sprintf(" %d of %s ended in an error (%s), and count neither way. The first: %s",
		q.unanswered(), view.Plural(q.asked, "request"), strings.Join(kinds, ", "), quoteError(q.first))
}
