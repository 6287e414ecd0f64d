package triton

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"tokenmeter/internal/wire"
)

// A role is what an output means to us.
type role int

const (
	ignored role = iota
	answerText
	finishReason
	// The rest are whole numbers.
	inputTokens
	outputTokens
	reusedBlocks
	arrivalTime
	scheduledTime
	firstTokenTime
	lastTokenTime
	roles
)

func (r role) isText() bool { return r == answerText || r == finishReason }

// An answer gathers the outputs of one request's responses, whatever carried them.
type answer struct {
	reply      *wire.Reply
	textOutput string
	cumulative bool

	latest     [roles]int64
	generated  outputCount
	counts     struct{ input, output int }
	times      struct{ queue, prefill, decode time.Duration }
	answered   bool   // some response has had the text output
	unfinished bool   // the backend has said that more is to come
	sofar      string // the text, if it may be cumulative
	repeats    bool   // and has proved to be
}

func newAnswer(m *model, reply *wire.Reply) answer {
	if m == nil {
		return answer{reply: reply, textOutput: textOutput}
	}
	return answer{reply: reply, textOutput: m.text, cumulative: m.cumulative}
}

func (a *answer) roleOf(output string) role {
	switch output {
	case a.textOutput:
		return answerText
	case "finish_reason":
		return finishReason
	case "num_input_tokens", wire.PromptTokensKey:
		return inputTokens
	case "num_output_tokens", wire.CompletionTokensKey:
		return outputTokens
	case "kv_cache_reused_blocks", "kv_cache_reused_block":
		return reusedBlocks
	case "arrival_time_ns":
		return arrivalTime
	case "first_scheduled_time_ns":
		return scheduledTime
	case "first_token_time_ns":
		return firstTokenTime
	case "last_token_time_ns":
		return lastTokenTime
	}
	return ignored
}

// delta returns what a response's text adds. TensorRT-LLM's LLM API model sends
// all the text each time, as does its BLS under accumulate_tokens. Operators edit
// both, so the text itself has the last word.
func (a *answer) delta(text string) wire.Delta {
	if !a.cumulative {
		return wire.Delta{Text: text}
	}
	// A character that is not yet whole shows as a replacement until its next token.
	text = strings.TrimRight(text, string(utf8.RuneError))
	added, extends := strings.CutPrefix(text, a.sofar)
	switch {
	case text == "":
	case extends:
		a.repeats = a.repeats || a.sofar != "" && added != ""
		a.sofar = text
	case a.repeats: // the tokenizer has revised its last words
		added, a.sofar = text[sharedPrefix(text, a.sofar):], text
	default:
		a.cumulative = false
	}
	return wire.Delta{Text: added}
}

func sharedPrefix(text, other string) int {
	n := 0
	for n < len(text) && n < len(other) && text[n] == other[n] {
		n++
	}
	for n > 0 && n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	return n
}

func (a *answer) finish(reason string) error {
	// The backends print Python's None until there is a reason.
	a.unfinished = reason == "None"
	if a.unfinished || reason == "" {
		return nil
	}
	a.reply.FinishReason = strings.Clone(reason)
	return wire.FinishError(a.reply.FinishReason)
}

// number notes one element of an output that holds whole numbers.
func (a *answer) number(r role, n int64) error {
	if r == outputTokens && n >= 0 && n <= wire.MaxCount {
		n = a.generated.add(n)
	}
	a.latest[r] = n
	switch {
	case r != inputTokens && r != outputTokens:
	case n < 0 || n > wire.MaxCount:
		return &wire.MalformedError{Problem: fmt.Sprintf("%d is not a count of tokens", n)}
	case r == inputTokens:
		a.counts.input, a.reply.Usage.Input = int(n), &a.counts.input
	default:
		a.counts.output, a.reply.Usage.Output = int(n), &a.counts.output
	}
	return nil
}

// An outputCount totals num_output_tokens. NVIDIA's backends count each response's own
// tokens, but an operator's model may keep a running total under the same name.
type outputCount struct {
	sum, last int64
	rises     int
	fell      bool
}

func (c *outputCount) add(n int64) (total int64) {
	if n > 0 {
		if n > c.last {
			c.rises++
		}
		c.sum, c.last, c.fell = c.sum+n, n, c.fell || n < c.last
	}
	const beyondChance = 6
	if c.rises >= beyondChance && !c.fell {
		return c.last
	}
	return c.sum
}

// noteTimes brings the reply's times up to date once a response has been read.
func (a *answer) noteTimes() {
	a.reply.Timings = wire.Timings{
		Queue:   a.between(arrivalTime, scheduledTime, &a.times.queue),
		Prefill: a.between(scheduledTime, firstTokenTime, &a.times.prefill),
		Decode:  a.between(firstTokenTime, lastTokenTime, &a.times.decode),
	}
	if a.latest[reusedBlocks] > 0 {
		// Hits come in blocks of an unknown size, so we cannot say what this time was spent on.
		a.reply.Timings.Prefill = nil
	}
}

// between returns nil unless both moments have come. Until then each is zero.
func (a *answer) between(from, to role, store *time.Duration) *time.Duration {
	start, end := a.latest[from], a.latest[to]
	if start <= 0 || end < start || end-start > int64(wire.MaxDuration) {
		return nil
	}
	*store = time.Duration(end - start)
	return store
}

func malformedOutput(name, problem string) error {
	return &wire.MalformedError{Problem: "an output " + problem, Input: strings.Clone(name)}
}

// What can be wrong with an output.
const (
	notText      = "is not text"
	notNumber    = "is not a whole number"
	wrongSize    = "does not hold what its type and shape say"
	invalidShape = "has an impossible shape"
)
