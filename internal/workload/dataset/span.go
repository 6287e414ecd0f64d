package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/wire"
)

const (
	skipOtherSpan  skip = "a span that is not a call for text from a model"
	skipFailedSpan skip = "a span whose status is an error"
	skipBareSpan   skip = "a span with neither messages nor a count of input tokens"
)

// spanID finds an id in the flattened form, in OTLP's, or in that of the SDK's console exporter.
func spanID(span *value, flat, otlp string) *value {
	return cmp.Or(span.get(flat, otlp), span.get("context").get(flat))
}

func isSpan(v *value) bool {
	if v.get("start_time", "startTimeUnixNano", "start_time_unix_nano") == nil {
		return false
	}
	return v.get("attributes") != nil || v.get("name") != nil && spanID(v, "span_id", "spanId") != nil
}

// A spanSurvey sums the input tokens that spans with messages state, and those of the messages.
type spanSurvey struct{ stated, measured int }

func (s spanSurvey) report(info *Info) {
	if s.stated > 2*s.measured && s.stated-s.measured > leastLostBytes {
		info.note(fmt.Sprintf("The spans state %d input tokens, and their messages and tools have about %d. "+
			"If the messages were shortened, the load is lighter than the recorded one.", s.stated, s.measured))
	}
}

// addSpan gathers a span if it is a call to a model. A trace is a session, and so are the traces of one conversation.
func (l *loader) addSpan(at place, span *value) error {
	l.info.Rows++
	l.shape(formatOTel)
	l.unsent.startRow()
	attributes := attributesOf(span)
	trace := spanID(span, "trace_id", "traceId")
	conversation := cmp.Or(attributes.find("gen_ai.conversation.id"), attributes.find("session.id"))
	l.gatherer.merge(l.sessionOf(trace), l.sessionOf(conversation))
	c := looseCall{
		entry: entry{session: cmp.Or(l.sessionOf(trace), l.sessionOf(conversation)), line: uint32(l.lineOf(at))},
		span:  l.sessionOf(spanID(span, "span_id", "spanId")), parent: l.sessionOf(span.get("parent_span_id", "parentSpanId", "parent_id")),
	}
	if c.session == 0 {
		c.session = maphash.Comparable(l.sessions, fmt.Sprint(l.file, l.outerRows))
	}
	where := l.whereIs(at, cmp.Or(conversation, trace))
	var p part
	err := l.readSpan(span, attributes, &c, &p)
	if reason, ok := errors.AsType[skip](err); ok {
		l.info.skip(reason, int(c.line))
		return l.ctx.Err()
	} else if err != nil {
		return &sessionError{where, err}
	}
	l.info.note("Each trace or conversation is a session. The times within it are kept, and -c or --rate says when it starts.")
	return cmp.Or(l.gather(c, where, &p), l.ctx.Err())
}

// readSpan makes a turn that has all a span's messages, its stated lengths, and its answer as Text.
func (l *loader) readSpan(span, attributes *value, c *looseCall, p *part) (err error) {
	attribute := func(names ...string) (found *value) {
		for _, name := range names {
			if v := attributes.find("gen_ai." + name); found == nil && !v.is(kindNull) {
				found = v
			}
		}
		return found
	}
	input, stated := attribute("input.messages"), attribute("usage.input_tokens", "usage.prompt_tokens")
	operation := attribute("operation.name").word()
	if !slices.Contains([]string{"chat", "text_completion", "generate_content", "generate"}, operation) &&
		(operation != "" || input == nil && stated == nil && !strings.HasPrefix(span.get("name").word(), "chat ")) {
		return skipOtherSpan
	}
	code := span.get("status").get("code", "status_code")
	if number, _ := l.numbers.tokens(code); number == 2 || strings.HasSuffix(code.word(), "error") { // it is a number or a name
		return skipFailedSpan
	}
	if c.start, c.end, err = l.spanTimes(span); err != nil {
		return err
	}
	l.noteModel(attribute("request.model"))
	turn := Turn{Text: l.spanAnswer(attribute("output.messages", "output.text"))}
	inputTokens, inputErr := l.numbers.tokens(stated)
	outputTokens, outputErr := l.numbers.tokens(attribute("usage.output_tokens", "usage.completion_tokens"))
	if turn.Messages, err = l.spanMessages(attribute("system_instructions"), input); cmp.Or(inputErr, outputErr, err) != nil {
		return cmp.Or(inputErr, outputErr, err)
	}
	if turn.InputTokens, turn.OutputTokens = inputTokens, outputTokens; outputTokens == 0 && turn.Text != "" {
		turn.OutputTokens = l.measure(turn.Text)
	}
	if p.Turns = []Turn{turn}; turn.OutputTokens == 0 {
		err = l.readLimit(attribute("request.max_tokens"), p)
	}
	p.Fields = spanSettings(attribute)
	switch {
	case turn.Messages != nil:
		return cmp.Or(err, readTools(attribute("tool.definitions"), p))
	case inputTokens == 0:
		return skipBareSpan
	}
	p.traits |= traitLengthsOnly
	l.info.note(`Some spans have no whole list under "gen_ai.input.messages". They are sent as made-up prompts of their lengths, ` +
		"which share nothing, so a prefix cache does less than it did.")
	return err
}

func spanSettings(attribute func(...string) *value) []byte {
	settings := objectOf()
	for _, name := range []string{"temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"} {
		if v := attribute("request." + name); v != nil {
			number, _ := parseJSON(v.data) // some exporters quote it, and what is no number is left out
			settings.items = append(settings.items, number.named(name))
		}
	}
	return samplingFields(&settings)
}

func (l *loader) spanTimes(span *value) (start, end time.Duration, err error) {
	read := func(stamp *value) (time.Duration, error) {
		number, err := l.numbers.parse(stamp)
		if err != nil {
			at, err := l.clock.dates.read(stamp)
			return time.Duration(at), err
		}
		unit := cmp.Or(l.o.TimeUnit, unixUnit(number))
		if !stamp.keyIn("start_time", "end_time") {
			unit = time.Nanosecond
		}
		if unit == 0 {
			return 0, stamp.mustBe("a date or a Unix time; --time-unit gives a number its unit")
		}
		return l.waitOf(stamp, unit)
	}
	began := span.get("start_time", "startTimeUnixNano", "start_time_unix_nano")
	if isMissing(began) {
		return 0, 0, errors.New(`it has no "start_time", which puts a call in its order; export the spans with their times`)
	}
	if start, err = read(began); err != nil {
		return 0, 0, err
	}
	if stamp := span.get("end_time", "endTimeUnixNano", "end_time_unix_nano"); stamp != nil {
		end, err = read(stamp)
	}
	return start, max(start, end), err
}

// attributesOf returns a span's attributes as a plain object.
func attributesOf(span *value) *value {
	attributes := span.get("attributes").unpacked()
	if attributes.is(kindList) {
		return new(fromKeyValues(attributes))
	}
	return attributes
}

func fromKeyValues(list *value) value {
	object := objectOf()
	for _, pair := range list.all() {
		if key := pair.get("key"); key != nil {
			object.items = append(object.items, fromAnyValue(pair.get("value")).named(string(key.data)))
		}
	}
	return object
}

// fromAnyValue unwraps a value of OTLP, which is an object whose one key names its type.
func fromAnyValue(v *value) value {
	if !v.is(kindObject) || len(v.items) == 0 {
		return value{}
	}
	inner := v.items[0]
	switch {
	case inner.keyIn("kvlistValue", "kvlist_value"):
		return fromKeyValues(inner.get("values"))
	case inner.keyIn("arrayValue", "array_value"):
		list := listOf()
		for _, item := range inner.get("values").all() {
			list.items = append(list.items, fromAnyValue(&item))
		}
		return list
	case inner.keyIn("intValue", "int_value"): // it is in quotes, so that JavaScript keeps all its digits
		if number, ok := parseJSON(inner.data); ok {
			return number
		}
	}
	return inner
}

// spanMessages returns a prompt in OpenAI's shape, or nil if the span has none that is whole.
func (l *loader) spanMessages(instructions, input *value) (messages []wire.Message, err error) {
	if input = input.unpacked(); !input.is(kindList) {
		return nil, nil
	}
	chat := l.asChat(input)
	if len(chat) == 0 {
		return nil, nil
	}
	if !instructions.empty() && speakerOf(&chat[0]).word() != roleSystem {
		system := objectOf(textValue(roleSystem).named("role"), instructions.unpacked().named("parts"))
		chat = append(l.asChat(new(listOf(system))), chat...)
	}
	for i := range chat {
		if _, err := l.readMessage(&chat[i]); err != nil {
			return nil, err
		}
		messages = append(messages, wire.Message{Raw: string(chat[i].appendJSON(nil))})
	}
	return messages, nil
}
