package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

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
	text, err := promptText(r.take(fieldPrompt))
	if err = cmp.Or(r.checkRival(), err); err != nil {
		return err
	}
	if prompt != nil && len(prompt.key) > 0 {
		l.notePromptKey(r, prompt)
	}
	messages, err := l.readHistory(r)
	if err != nil {
		return err
	}
	messages, err = l.withRowContext(r, append(messages, message{role: roleUser, text: l.wholePrompt(r, text)}))
	if err != nil {
		return err
	}
	if messages[len(messages)-1].blank() {
		return skipEmpty
	}
	l.addTurn(p, messages, 0)
	return nil
}

// wholePrompt adds what datasets keep beside a question, in the order of their own templates.
func (l *loader) wholePrompt(r *record, question string) string {
	prompt, detail := r.fields[fieldPrompt], r.fields[fieldDetail]
	instructs := prompt != nil && prompt.keyIn("instruction")
	if instructs && detail == nil {
		detail = r.object.get("input")
	}
	if detail == nil && r.fields[fieldContext] == nil && r.fields[fieldChoices] == nil {
		return question
	}
	addition := func(f field, source *value) string {
		list := source
		if f == fieldChoices {
			list = source.unpacked()
		}
		lines := cmp.Or(list.get("text"), list).texts()
		if lines == nil && f == fieldContext {
			lines = source.textsWithin() // titled passages, as in HotpotQA
		}
		if lines == nil {
			return ""
		}
		source.use()
		// Some datasets keep the finished prompt beside its pieces.
		if f != fieldDetail && !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(question, line) }) &&
			len(strings.Join(lines, "")) >= leastUnusedBytes {
			return ""
		}
		if l.firstOf(f) {
			l.info.note("The text of " + quote(source.key) + " is part of the prompts.")
		}
		if f == fieldChoices && len(lines) > 1 {
			for i := range lines {
				lines[i] = fmt.Sprintf("%c. %s", 'A'+i%26, lines[i])
			}
		}
		return strings.Join(lines, "\n")
	}
	pieces := []string{question, addition(fieldDetail, detail), addition(fieldContext, r.fields[fieldContext]), addition(fieldChoices, r.fields[fieldChoices])}
	if !instructs {
		pieces[0], pieces[1], pieces[2] = pieces[2], pieces[0], pieces[1]
	}
	return strings.Join(slices.DeleteFunc(pieces, func(s string) bool { return strings.TrimSpace(s) == "" }), "\n\n")
}

// readHistory reads the messages before a prompt, which may be pairs of a question and its answer.
func (l *loader) readHistory(r *record) ([]message, error) {
	history := r.fields[fieldHistory].unpacked()
	if !history.is(kindList) {
		return nil, nil
	}
	if !isMessage(history.find("0")) {
		var texts []string
		for i := range history.items {
			pair := history.items[i].texts()
			if len(pair) != 2 {
				return nil, nil // it is reported as unused
			}
			texts = append(texts, pair...)
		}
		history = alternating(texts)
	}
	r.take(fieldHistory)
	messages, err := l.readEachMessage(history)
	return pairCalls(messages), err
}

// alternating makes messages of texts that come from the user and the assistant in turn.
func alternating(texts []string) *value {
	list := listOf()
	for i, text := range texts {
		list.items = append(list.items, chatMessage([]string{roleUser, roleAssistant}[i%2], new(textValue(text))))
	}
	return &list
}

func (l *loader) notePromptKey(r *record, prompt *value) {
	if !l.firstOf(fieldPrompt) {
		return
	}
	if prompt.keyIn("texts", "text_input") || r.fields[fieldDelay] != nil {
		l.shape(formatAIPerf)
	}
	if prompt.is(kindList) && len(prompt.items) > 1 && !prompt.keyIn("texts") {
		l.info.note("The items of " + quote(prompt.key) + ` are joined into one prompt. Under the key "turns" they would be a conversation.`)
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
		case piece.kind == kindNumber, piece.kind == kindList, len(lines) > 0 && prompt.keyIn("prompt", "prompts"):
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
