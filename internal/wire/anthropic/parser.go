package anthropic

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

type parser struct {
	reply *wire.Reply
	input inputCounts
}

// inputCounts are the three parts of a prompt. Unlike OpenAI's, they do not overlap.
type inputCounts struct {
	plain, cacheRead, cacheWritten *int
}

func (p *parser) Event(name string, event []byte) (wire.Delta, error) {
	data := string(event)
	if wire.IsDone(data) {
		p.reply.Ended = true
		return wire.Delta{}, nil
	}
	doc, err := wire.ParseAnswer(data)
	if err != nil {
		return wire.Delta{}, err
	}
	switch cmp.Or(doc.Get("type").Str, name) {
	case "content_block_delta":
		return readPiece(doc.Get("delta")), nil
	case "content_block_start":
		return readPiece(doc.Get("content_block")), nil
	case "message_start":
		// Its output count is provisional, and would pass for that of a stream cut short.
		p.reply.ID = doc.Get("message.id").Str
		p.readInput(doc.Get("message.usage"))
	case "message_delta":
		p.readEnd(doc.Get("delta.stop_reason"), doc.Get("usage"))
	case "message_stop":
		p.reply.Ended = true
	case "error":
		return wire.Delta{}, wire.NewServerError(data)
	}
	return wire.Delta{}, nil
}

func (p *parser) Whole(body string) (wire.Delta, error) {
	doc, err := wire.ParseAnswer(body)
	if err != nil {
		return wire.Delta{}, err
	}
	if doc.Get("type").Str != "message" && !doc.Get("content").IsArray() {
		return wire.Delta{}, &wire.MalformedError{Problem: "a response that is not a message", Input: body}
	}
	p.reply.ID = doc.Get("id").Str
	p.readEnd(doc.Get("stop_reason"), doc.Get("usage"))

	blocks := doc.Get("content")
	var calls strings.Builder
	blocks.ForEach(func(_, block gjson.Result) bool {
		calls.WriteString(block.Get("name").Str + block.Get("input").Raw)
		return true
	})
	return wire.Delta{Text: wire.Join(blocks, "text"), Reasoning: wire.Join(blocks, "thinking"), ToolCall: calls.String()}, nil
}

// readPiece reads the opening of a block or an addition to it. Signatures, citations
// and redacted thinking are not output.
func readPiece(piece gjson.Result) (delta wire.Delta) {
	piece.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "text":
			delta.Text = value.Str
		case "thinking":
			delta.Reasoning = value.Str
		case "name", "partial_json":
			delta.ToolCall = value.Str
		}
		return true
	})
	return delta
}

// readEnd takes only a stop reason as the end of the answer: an engine that gave up
// still sends its message, or message_stop, without one.
func (p *parser) readEnd(reason, usage gjson.Result) {
	if reason.Str != "" {
		p.reply.FinishReason, p.reply.Complete = reason.Str, true
	}
	p.readInput(usage)
	// Zeros with no prompt counted either stand for counts that the server lacks.
	if output := usage.Get("output_tokens"); output.Num > 0 || p.reply.Usage.Input != nil {
		wire.SetCount(&p.reply.Usage.Output, output)
	}
	wire.SetCount(&p.reply.Usage.Reasoning, usage.Get("output_tokens_details.thinking_tokens"))
}

// readInput overwrites each part that usage has. No prompt is empty, so parts that
// add up to nothing are placeholders.
func (p *parser) readInput(usage gjson.Result) {
	input := p.input
	wire.SetCount(&input.plain, usage.Get("input_tokens"))
	wire.SetCount(&input.cacheRead, usage.Get("cache_read_input_tokens"))
	wire.SetCount(&input.cacheWritten, usage.Get("cache_creation_input_tokens"))
	if total := input.total(); input.plain != nil && total > 0 {
		p.input = input
		p.reply.Usage.Input, p.reply.Usage.Cached = &total, input.cacheRead
	}
}

func (c inputCounts) total() (sum int) {
	for _, part := range []*int{c.plain, c.cacheRead, c.cacheWritten} {
		if part != nil {
			sum += *part
		}
	}
	return sum
}
