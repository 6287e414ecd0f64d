package openai

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/tgi"
)

// parser reads chat and text completions alike: they differ only in where a
// choice keeps its text.
type parser struct {
	reply *wire.Reply
	usage wire.UsageReader
	last  envelope
}

func newParser(header http.Header, reply *wire.Reply, choices int) wire.Parser {
	// A gateway may have a queue time of its own, in another unit than TGI's.
	if header.Get("X-Inference-Time") != "" {
		tgi.ReadTimings(header, reply)
	}
	p := &parser{reply: reply}
	if choices > 1 {
		return &severalParser{parser: p, choices: choices, open: map[int]bool{}}
	}
	return p
}

// chunk holds the parts of an event or a whole body. They are found in one pass,
// since this runs for every token.
type chunk struct {
	delta      wire.Delta
	lastText   gjson.Result // the latest string that went into delta
	hasText    bool         // though it may be empty
	hasChoice  bool
	finish     string
	usage      gjson.Result
	timings    gjson.Result
	timingsKey string
	id, model  string
	hasFailure bool
	isProgress bool
	// The type of a part of the content, and a key of the message, that are not known.
	unknownPart, unknownKey string
}

func (p *parser) Event(_ string, data []byte) (wire.Delta, error) {
	delta, usage, ok := p.last.open(data)
	if !ok {
		return p.parseEvent(string(data))
	}
	if usage != "" {
		p.readRunningUsage(usage)
	}
	return delta, nil
}

func (p *parser) readRunningUsage(usage string) {
	if object := gjson.Parse(usage); !isPlaceholder(object) {
		p.readUsage(object)
	}
}

func (p *parser) parseEvent(data string) (wire.Delta, error) {
	var c chunk
	if err := p.read(data, &c); err != nil {
		return wire.Delta{}, err
	}
	switch {
	case p.reply.FinishReason != "", c.usage.IsObject() && !c.hasChoice:
		p.reply.Complete = true
	case c.delta.IsOutput():
		// Usage on its own closes an answer only if no output follows it.
		p.reply.Complete = false
	}
	c.delta.Silent = c.hasText && !c.delta.IsOutput() && c.finish == ""
	// An event that matched the envelope would lose its log probabilities.
	if t := p.reply.Transcript; t == nil || len(t.Tokens) == 0 {
		p.last = envelopeOf(data, &c)
	}
	return c.delta, nil
}

func (p *parser) Whole(body string) (wire.Delta, error) {
	var c chunk
	if err := p.read(body, &c); err != nil {
		return wire.Delta{}, err
	}
	if !c.hasChoice {
		return wire.Delta{}, &wire.MalformedError{Problem: "a completion with no choices", Input: body}
	}
	// When Ollama abandons an answer it sends the text so far, with a null finish
	// reason and zero usage.
	abandoned := p.reply.FinishReason == "" && c.hasPlaceholderUsage()
	p.reply.Complete = !abandoned
	return c.delta, nil
}

func (p *parser) read(data string, c *chunk) error {
	if err := c.parse(data, p.reply.Transcript); err != nil {
		return err
	}
	if p.reply.ID == "" {
		p.reply.ID = c.id
	}
	if c.finish != "" {
		p.reply.FinishReason = c.finish
	}
	p.reply.Unread.Note(c.unread(), c.delta)
	if c.delta.Reasoning != "" {
		p.usage.ZeroReasoningIsUnknown = true
	}
	if c.usage.IsObject() && !c.hasPlaceholderUsage() {
		// Gemini's compatible route has no count of reasoning. From any other model, a total
		// that is too large could be anything.
		p.usage.ReasoningInTotal = strings.Contains(c.model, "gemini")
		p.readUsage(c.usage)
	}
	// A progress event can hold the timings of the slot's previous request.
	if c.timings.Exists() && !c.isProgress {
		readTimings(c.timingsKey, c.timings, p.reply)
	}
	return nil
}

// parse reads the levels in turn, and not one inside another, to keep a stream's stack under 8 KiB.
func (c *chunk) parse(data string, transcript *wire.Transcript) error {
	doc, err := wire.ParseObject(data)
	if err != nil {
		return err
	}
	choices := c.readObject(doc).Array()
	if c.readChoices(choices); c.hasFailure {
		return wire.NewServerError(data)
	}
	if transcript != nil {
		for _, choice := range choices {
			transcribeChoice(transcript, choice)
		}
	}
	return nil
}

func (c *chunk) readObject(doc gjson.Result) (choices gjson.Result) {
	for key, value := range doc.ForEach {
		switch key.Str {
		case "id":
			c.id = value.Str
		case "model":
			c.model = value.Str
		case "choices":
			choices = value
		case "usage":
			c.keepUsage(value)
		case "x_groq":
			c.keepUsage(value.Get("usage"))
			c.hasFailure = c.hasFailure || wire.IsSet(value.Get("error"))
		case "prompt_progress":
			c.isProgress = value.IsObject()
		case llamaCppTimings, vllmTimings, cerebrasTimings:
			if value.IsObject() {
				c.timingsKey, c.timings = key.Str, value
			}
		default:
			c.hasFailure = c.hasFailure || wire.IsFailure(key.Str, value)
		}
	}
	return choices
}

func (c *chunk) keepUsage(usage gjson.Result) {
	if usage.IsObject() {
		c.usage = usage
	}
}

// readChoices joins the output of all the choices. An event nearly always has one.
func (c *chunk) readChoices(choices []gjson.Result) {
	var text, reasoning, calls []byte // of all but the last
	for _, choice := range choices {
		text, reasoning, calls = append(text, c.delta.Text...), append(reasoning, c.delta.Reasoning...), append(calls, c.delta.ToolCall...)
		c.delta = wire.Delta{}
		c.readMessage(c.readChoice(choice))
	}
	c.delta = wire.Delta{Text: string(text) + c.delta.Text, Reasoning: string(reasoning) + c.delta.Reasoning, ToolCall: string(calls) + c.delta.ToolCall}
}

// readChoice leaves the choice's message unread.
func (c *chunk) readChoice(choice gjson.Result) (message gjson.Result) {
	c.hasChoice = c.hasChoice || choice.IsObject()
	for key, value := range choice.ForEach {
		switch key.Str {
		case "delta", "message":
			message = value
		case "text":
			c.addText(&c.delta.Text, value)
		case "finish_reason":
			if value.Str != "" && wire.FinishError(c.finish) == nil {
				c.finish = value.Str
			}
		case "usage": // Kimi's
			if !c.usage.IsObject() {
				c.keepUsage(value)
			}
		case "error": // OpenRouter's
			c.hasFailure = c.hasFailure || wire.IsSet(value)
		}
	}
	return message
}

func (p *parser) readUsage(usage gjson.Result) {
	p.usage.Read(usage, &p.reply.Usage)
	if strings.Contains(usage.Raw, `_time"`) {
		readSeconds(usage, &p.reply.Timings)
	}
}

func (c *chunk) hasPlaceholderUsage() bool { return c.hasChoice && isPlaceholder(c.usage) }

// isPlaceholder spots the all-zero usage that Ollama puts beside every
// choice, the one that finishes the answer included.
func isPlaceholder(usage gjson.Result) bool {
	return usage.Get("prompt_tokens").Raw == "0" && usage.Get("completion_tokens").Raw == "0"
}
