package dataset

import (
	"cmp"
	"encoding/json"
	"strings"
)

// readOutput sets the output length of a part's one turn: a stated length, or else a limit,
// or else a measure of a reference answer.
func (l *loader) readOutput(r *record, p *part) error {
	turn, answer := &p.Turns[0], answerText(r.fields[fieldAnswer])
	if answer != nil {
		r.take(fieldAnswer)
	}
	l.findNestedLengths(r, r.object)
	length, err := l.numbers.tokens(r.fields[fieldOutputLength])
	switch {
	case err != nil:
		return err
	case length > 0:
		turn.OutputTokens = length
		p.traits &^= traitLimit
		return nil
	case p.traits.has(traitLengthsOnly) && r.fields[fieldOutputLength] != nil:
		return skipNoOutput
	}
	if err := l.readLimit(r.fields[fieldLimit], p); err != nil {
		return err
	}
	if turn.OutputTokens == 0 && !answer.empty() {
		turn.OutputTokens = l.measure(string(answer.data))
		if l.firstOf(fieldAnswer) {
			l.info.note("Output lengths are those of the answers in " + quote(r.fields[fieldAnswer].key) + ".")
		}
	}
	return nil
}

// findNestedLengths fills in the output's length from the usage of a logged response, and its
// limit from the settings of an engine's own request.
func (l *loader) findNestedLengths(r *record, object *value) {
	for i := range object.items {
		member, f := &object.items[i], fieldLimit
		switch {
		case member.kind != kindObject:
			continue
		case member.keyIn("response"):
			l.findNestedLengths(r, member)
			continue
		case member.keyIn("usage"):
			f = fieldOutputLength
		case !member.keyIn("parameters", "sampling_params", "options", "extra", "extra_body"):
			continue
		}
		if r.fields[f] == nil {
			r.fields[f] = l.keys.record(member).fields[f].use()
		}
	}
}

// answerText returns an answer that is text, the first of several or the last of some messages, or nil.
func answerText(answer *value) *value {
	if answer.is(kindList) && isMessage(answer.find("0")) {
		answer = &answer.items[len(answer.items)-1]
	}
	if answer = cmp.Or(answer.get("text", "content", "value"), answer); answer.is(kindList) {
		answer = answer.find("0")
	}
	if !answer.is(kindText) {
		return nil
	}
	return answer
}

func (l *loader) readLimit(limit *value, p *part) error {
	if limit != nil && string(limit.data) == "-1" { // llama.cpp's way to set none
		return nil
	}
	tokens, err := l.numbers.tokens(limit)
	if tokens > 0 {
		p.Turns[0].OutputTokens = tokens
		p.traits |= traitLimit
	}
	return err
}

// measure counts the tokens of a text. Any text has at least one, since zero means "not said".
func (l *loader) measure(text string) int { return min(max(l.o.Count(text), 1), maxTokens) }

// measureAnswer counts a message with the reasoning that led to it.
func (l *loader) measureAnswer(m *message) int { return l.measure(joinText(m.reasoning, m.text)) }

// readSettings reads what a row says besides its content and lengths.
func (l *loader) readSettings(r *record, p *part) error {
	if r.fields[fieldMedia] != nil {
		return skipMedia
	}
	l.noteModel(r.fields[fieldModel])
	if extra := r.fields[fieldExtra]; extra.is(kindObject) && p.Fields == nil {
		p.Fields = l.otherFields(extra.use())
	}
	tools := r.take(fieldTools)
	if tools != nil && !tools.keyIn("tools") {
		tools = l.asTools(tools)
	}
	if tools.is(kindText) && !tools.empty() && !strings.HasPrefix(tools.word(), "[") {
		l.info.note(`Where "tools" is text and not a list in JSON, it is ignored.`)
		return nil
	}
	return readTools(tools, p)
}

func (l *loader) noteModel(model *value) {
	if model.is(kindText) && !model.empty() && l.firstOf(fieldModel) {
		l.info.note("The rows name a model, such as " + quote(model.data) + ", which is ignored.")
	}
}

// otherFields returns a request's settings, less those that the benchmark decides.
func (l *loader) otherFields(body *value) json.RawMessage {
	return fieldsWhere(body, func(v *value) bool {
		if v.keyIn("n", "best_of") {
			l.info.note("The rows set " + quote(v.key) + ", which is ignored: several answers in one stream cannot be timed.")
			return false
		}
		return !v.keyIn("model", "messages", "prompt", "system", "tools", "stream", "stream_options",
			"max_tokens", "max_completion_tokens", "max_output_tokens")
	})
}

// samplingFields returns the well-known settings of an object whose other keys may be anything.
func samplingFields(row *value) json.RawMessage {
	return fieldsWhere(row, func(v *value) bool {
		kept := v.keyIn("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty") && v.kind == kindNumber ||
			v.keyIn("stop", "response_format", "tool_choice", "parallel_tool_calls", "reasoning_effort") && !v.empty()
		v.used = v.used || kept
		return kept
	})
}

func fieldsWhere(object *value, keep func(*value) bool) json.RawMessage {
	kept := objectOf()
	for i := range object.items {
		if member := &object.items[i]; object.kind == kindObject && keep(member) {
			kept.items = append(kept.items, *member)
		}
	}
	if kept.empty() {
		return nil
	}
	return kept.appendJSON(nil)
}
