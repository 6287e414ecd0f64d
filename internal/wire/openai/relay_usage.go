package openai

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

const (
	usageKey = `"usage"`
	// zeroUsage is what Ollama puts beside every choice once it is asked for usage.
	zeroUsage = `{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}`
)

func usageFields() wire.CountFields {
	return wire.CountFields{Object: "usage", Input: "prompt_tokens", Output: "completion_tokens", Total: "total_tokens"}
}

// newEditor returns the editor of a chat or a text completion, whose events are of the
// kind named by object.
func newEditor(ask wire.Ask, options gjson.Result, object string) wire.Editor {
	wanted := options.Get("include_usage")
	switch {
	case !ask.Stream:
	case wanted.Bool():
		return &usageAdder{object: object, model: strings.Clone(ask.Model)}
	// Options that the engine will refuse are not mended.
	case (options.IsObject() || options.Type == gjson.Null) && (wanted.IsBool() || wanted.Type == gjson.Null):
		return &usageHider{}
	}
	return wholeEditor{}
}

// A wholeEditor leaves a stream alone. The others embed it, since a server may ignore the
// request for a stream.
type wholeEditor struct {
	wire.Unchanged
}

func (wholeEditor) Whole(body []byte, count wire.Counter) []byte {
	return usageFields().Fill(body, count)
}

// A usageAdder edits the stream of a caller who asked for usage.
type usageAdder struct {
	wholeEditor
	object, model string

	blank      string // an event of this stream with no choices
	identified bool   // blank has the stream's id
	given      bool   // the caller has had both counts
}

func (e *usageAdder) Event(data []byte, reply *wire.Reply, count wire.Counter) (events [][]byte, changed bool) {
	switch {
	case e.given:
		return nil, false
	case data == nil || reply.Ended:
		return e.end(data, count)
	case e.blank == "" || (!e.identified && reply.ID != ""): // Azure opens with an event that has no id
		e.blank, e.identified = e.blankOf(gjson.ParseBytes(data)), reply.ID != ""
	}
	if !bytes.Contains(data, []byte(usageKey)) {
		return nil, false
	}
	if _, _, found := findPlaceholder(data); found {
		return nil, false
	}
	c, ok := readChunk(data)
	switch {
	case !ok || c.hasPlaceholderUsage():
	case !usageFields().Lacks(data):
		e.given = true
	case c.usage.IsObject() && !c.hasChoice && reply.FinishReason != "":
		e.given = true
		return wire.Replace(usageFields().Fill(data, count))
	}
	return nil, false
}

// end puts a usage event before [DONE], or last if done is nil.
func (e *usageAdder) end(done []byte, count wire.Counter) (events [][]byte, changed bool) {
	e.given = true
	events, changed = wire.Replace(usageFields().Fill([]byte(e.blank), count))
	if changed && done != nil {
		events = append(events, done)
	}
	return events, changed
}

func (e *usageAdder) blankOf(event gjson.Result) string {
	f := wire.Pick(event, "id", "object", "created", "model")
	return wire.Object("id", wire.Quote(f["id"].Str), "object", wire.Quote(cmp.Or(f["object"].Str, e.object)),
		"created", strconv.FormatInt(f["created"].Int(), 10), "model", wire.Quote(cmp.Or(f["model"].Str, e.model)), "choices", "[]")
}

// readChunk reports false for an error, or for anything else that is no part of an answer.
func readChunk(data []byte) (c chunk, ok bool) {
	doc, err := wire.ParseObject(string(data))
	if err != nil {
		return chunk{}, false
	}
	c.readChoices(c.readObject(doc).Array())
	return c, !c.hasFailure
}

// findPlaceholder finds, with its comma, a top-level usage that is null, or is all zeros
// beside a choice. Some engines have one in every event, so it does not parse, and it
// finds only the forms in which they write it.
func findPlaceholder(data []byte) (start, end int, found bool) {
	before, after, _ := bytes.Cut(data, []byte(usageKey+":"))
	before, hasComma := bytes.CutSuffix(bytes.TrimRight(before, " "), []byte(","))
	value := bytes.TrimLeft(after, " ")
	rest, found := bytes.CutPrefix(value, []byte("null"))
	if !found && bytes.Contains(before, []byte(`"choices":[{`)) {
		rest, found = bytes.CutPrefix(value, []byte(zeroUsage))
	}
	// A key of an inner object would have two closing braces after it.
	return len(before), len(data) - len(rest), found && hasComma && bytes.Count(rest, []byte("}")) == 1
}
