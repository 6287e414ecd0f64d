package dataset

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
)

// readRow turns a row of any file into l.parts.
func (l *loader) readRow(row *value) error {
	if row.kind == kindNull {
		return skipNoPrompt
	}
	r, err := l.recordOf(row)
	if err != nil {
		return err
	}
	if l.o.Column != "" && row.kind == kindObject {
		l.chooseColumn(&r)
	}
	turns := r.fields[fieldTurns].unpacked()
	if body := r.fields[fieldBody]; body.is(kindList) && isRequestBody(body.find("0")) {
		turns = body // GenAI-Perf's inputs.json
	}
	if turns.is(kindList) && r.fields[fieldMessages] == nil && r.fields[fieldConversation] == nil {
		if !isMessage(turns.find("0")) {
			return l.readTurns(&r, turns)
		}
		r.fields[fieldConversation] = turns
	}
	return l.readRecord(&r)
}

// recordOf takes an object, or a bare prompt or list of messages.
func (l *loader) recordOf(row *value) (record, error) {
	r := record{object: row}
	switch {
	case row.kind == kindObject:
		return l.keys.record(row), nil
	case row.kind == kindText:
		r.fields[fieldPrompt] = row
	case row.kind == kindList && (row.empty() || isMessage(&row.items[0])):
		r.fields[fieldMessages] = row
	default:
		return r, row.mustBe("an object, a prompt in quotes or a list of messages")
	}
	return r, nil
}

// chooseColumn makes the column that the user named the record's only content.
func (l *loader) chooseColumn(r *record) {
	chosen := r.object.find(l.o.Column)
	if chosen == nil {
		if i := slices.IndexFunc(r.object.items, func(v value) bool { return sameName(string(v.key), l.o.Column) }); i >= 0 {
			chosen = &r.object.items[i]
		}
	}
	for f := range fieldCount {
		if r.fields[f] == chosen || (meaning{field: f}).isContent() {
			r.fields[f] = nil
		}
	}
	r.rival = nil
	if chosen.is(kindNull) {
		return
	}
	f := l.keys.lookup(chosen.key).field
	switch list := chosen.unpacked(); {
	case f == fieldBody && !chosen.is(kindText), f == fieldTurns, f == fieldInputLength:
	case isMessage(list.find("0")):
		if f != fieldConversation {
			f = fieldMessages
		}
	case isRequestBody(chosen):
		f = fieldBody
	default:
		f = fieldPrompt
	}
	r.fields[f] = chosen
}

// readTurns reads a row that lists its turns. Each becomes a part, since each may have a time.
func (l *loader) readTurns(r *record, turns *value) error {
	if turns.empty() {
		return skipNoUser
	}
	session := l.sessionOf(r.fields[fieldSession])
	if session == 0 {
		session = maphash.Comparable(l.sessions, l.info.Rows) | 1
	}
	for i := range turns.items {
		turn, err := l.recordOf(&turns.items[i])
		if err != nil {
			return err
		}
		if turn.object.kind == kindObject {
			l.shape(formatAIPerf)
		}
		if i == 0 {
			for _, f := range []field{fieldTime, fieldSystem, fieldTools} {
				turn.fields[f] = cmp.Or(turn.fields[f], r.fields[f])
			}
		}
		turn.fields[fieldConversation] = nil
		if err := l.readRecord(&turn); err != nil {
			return err
		}
		p := &l.parts[i]
		if len(p.Turns) > 1 {
			return turns.items[i].mustBe("one turn")
		}
		p.session = session
		if p.traits |= traitListed; i > 0 {
			p.traits |= traitLater
		}
	}
	return nil
}

// readRecord adds one part to l.parts.
func (l *loader) readRecord(r *record) error {
	// The next part's turns are reused, as a trace has a million.
	l.parts = slices.Grow(l.parts, 1)[:len(l.parts)+1]
	p := &l.parts[len(l.parts)-1]
	*p = part{Row: Row{Turns: p.Turns[:0]}}

	conversation, messages := l.messageLists(r)
	if conversation != nil {
		l.shape(formatShareGPT)
		if r.fields[fieldTime] != nil && !l.o.Untimed {
			l.info.note("The timestamps of whole conversations are ignored.")
		}
		return cmp.Or(l.readConversation(r, conversation, p), l.readSettings(r, p))
	}

	lengthsOnly := r.fields[fieldInputLength] != nil && r.fields[fieldImages].empty() &&
		(isTraceFormat(l.o.Format) || messages == nil && !isRequestBody(r.fields[fieldBody]) && r.fields[fieldPrompt].empty())
	if lengthsOnly && l.info.Format == "" {
		l.shape(l.traceFormat(r))
	}
	err := l.readTime(r, p)
	if err != nil {
		return err
	}
	switch body := r.fields[fieldBody]; {
	case lengthsOnly:
		err = l.readLengths(r, p)
	case messages != nil:
		err = l.readMessages(r, messages, p)
		p.Fields = samplingFields(r.object)
	case isRequestBody(body):
		err = l.readBody(r, body, p)
	default:
		err = l.readPrompt(r, p)
	}
	if err != nil {
		return err
	}
	// A list of messages and BurstGPT's lengths count the history already, so they stand alone.
	if (len(p.Turns[0].Messages) == 0 || messages == nil && r.fields[fieldBody] == nil) && l.info.Format != formatBurstGPT {
		p.session = l.sessionOf(r.fields[fieldSession])
	}
	return cmp.Or(l.readOutput(r, p), l.readDelay(r, p), l.readSettings(r, p))
}

// messageLists returns the record's conversation, or else its messages, or neither.
func (l *loader) messageLists(r *record) (conversation, messages *value) {
	for _, f := range [...]field{fieldMessages, fieldConversation, fieldPrompt} {
		list := r.fields[f]
		if f != fieldPrompt {
			list = list.unpacked()
		}
		first := list.find("0")
		switch {
		case list == nil, f == fieldPrompt && !isMessage(first):
		case !list.is(kindList) && r.fields[fieldPrompt] != nil: // some other column, such as a count
		case f == fieldConversation, l.o.Format == formatShareGPT, first.get("from") != nil:
			return list, nil
		default:
			return nil, list
		}
	}
	return nil, nil
}

func (l *loader) sessionOf(id *value) uint64 {
	if id.empty() {
		return 0
	}
	return maphash.Bytes(l.sessions, bytes.TrimSpace(id.data)) | 1
}

// readPrompt reads a row whose content is text from the user, and perhaps images.
func (l *loader) readPrompt(r *record, p *part) error {
	prompt := r.fields[fieldPrompt]
	switch {
	case r.fields[fieldMedia] != nil:
		return skipMedia
	case prompt == nil && (r.fields[fieldImages].empty() || l.o.Column != ""):
		if l.strayKeys == nil {
			l.strayKeys = r.object.keys()
		}
		return skipNoPrompt
	}
	text, err := promptText(prompt)
	if err = cmp.Or(r.checkRival(), err); err != nil {
		return err
	}
	if prompt != nil && len(prompt.key) > 0 {
		l.notePromptKey(r, prompt)
		if detail := r.object.get("input", "context"); prompt.keyIn("instruction") && detail.is(kindText) && !detail.empty() {
			text += "\n\n" + string(detail.data)
		}
	}
	if strings.TrimSpace(text) == "" && r.fields[fieldImages].empty() {
		return skipEmpty
	}
	messages, err := l.withRowContext(r, []message{{role: roleUser, text: text}})
	if err == nil {
		l.addTurn(p, messages, 0)
	}
	return err
}

func (l *loader) notePromptKey(r *record, prompt *value) {
	if l.promptKey != "" {
		return
	}
	l.promptKey = string(prompt.key)
	if prompt.keyIn("texts", "text_input") || r.fields[fieldDelay] != nil {
		l.shape(formatAIPerf)
	}
	if l.o.Column == "" && len(r.object.items) > 1 && !prompt.keyIn("prompt") {
		l.info.note("Prompts are read from " + quote(prompt.key) + "; --column names another.")
	}
}

// promptText returns a prompt as it is, or the pieces of AIPerf's "texts" as lines.
func promptText(prompt *value) (string, error) {
	switch {
	case prompt == nil:
		return "", nil
	case prompt.kind == kindText, prompt.kind == kindNumber:
		return string(prompt.data), nil
	case prompt.kind != kindList:
		return "", prompt.mustBe("text; name a key inside it with --column")
	}
	var lines []string
	for _, piece := range contentsOf(prompt) {
		switch {
		case piece.kind == kindNumber, piece.kind == kindList, len(lines) > 0 && prompt.keyIn("prompt"):
			return "", skipPromptList
		case piece.kind != kindText:
			return "", piece.mustBe("text in " + quote(prompt.key))
		}
		lines = append(lines, string(piece.data))
	}
	return strings.Join(lines, "\n"), nil
}

// contentsOf lists texts or images, which AIPerf may group as {"name": …, "contents": […]}.
func contentsOf(v *value) []value {
	var pieces []value
	for _, item := range v.all() {
		if contents := item.get("contents"); contents != nil {
			pieces = append(pieces, contents.all()...)
		} else {
			pieces = append(pieces, item)
		}
	}
	return pieces
}
