package dataset

import (
	"cmp"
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
	messages, err := l.withRowContext(r, []message{{role: roleUser, text: text}})
	if err != nil {
		return err
	}
	if messages[len(messages)-1].blank() {
		return skipEmpty
	}
	l.addTurn(p, messages, 0)
	return nil
}

func (l *loader) notePromptKey(r *record, prompt *value) {
	if !l.firstOf(fieldPrompt) {
		return
	}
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
