package wire

import (
	"net/http"
	"slices"
	"strings"
)

// WithoutEcho returns p as it is where each of the answers to a prompt may open with that
// prompt, which is then left out of the deltas.
func WithoutEcho(p Protocol, prompts []string, copies int) Protocol {
	return echoing{p, prompts, copies}
}

type echoing struct {
	Protocol
	prompts []string
	copies  int
}

func (e echoing) NewParser(header http.Header, reply *Reply) Parser {
	p := &echoParser{parser: e.Protocol.NewParser(header, reply)}
	for _, prompt := range e.prompts {
		p.awaited = append(p.awaited, slices.Repeat([]string{prompt}, min(e.copies, maxAnswers-len(p.awaited)))...)
	}
	p.single = len(p.awaited) == 1
	return p
}

type echoParser struct {
	parser  Parser
	awaited []string // a prompt for each answer that has yet to echo it
	single  bool
}

func (p *echoParser) Event(name string, data []byte) (Delta, error) {
	delta, err := p.parser.Event(name, data)
	delta.Text = p.strip(delta.Text)
	return delta, err
}

func (p *echoParser) Whole(body string) (Delta, error) {
	delta, err := p.parser.Whole(body)
	delta.Text = p.strip(delta.Text)
	return delta, err
}

// strip takes an echo off the start of text. Text that opens with one may join several
// answers, so further echoes are sought anywhere in it.
func (p *echoParser) strip(text string) string {
	if text == "" || len(p.awaited) == 0 {
		return text
	}
	var kept strings.Builder
	opened := false
	p.awaited = slices.DeleteFunc(p.awaited, func(prompt string) bool {
		before, after, found := strings.Cut(text, prompt)
		switch {
		case found && opened:
			kept.WriteString(before)
		case !found || !isLeadIn(before):
			return p.single
		}
		text, opened = after, true
		return true
	})
	return kept.String() + text
}

// isLeadIn reports whether text is nothing, or a token such as <s> that a server shows
// when it turns the prompt's tokens back into text.
func isLeadIn(text string) bool {
	token := strings.TrimSpace(text)
	return token == "" || (token[0] == '<' && strings.IndexByte(token, '>') == len(token)-1)
}
