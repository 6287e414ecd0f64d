package dataset

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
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
	if (lengthsOnly || messages == nil && !isRequestBody(r.fields[fieldBody])) && l.info.Format != formatBurstGPT {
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
