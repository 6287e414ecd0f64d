package sglang

import "strings"

// A mode is what the text of an event holds. A flag of the server decides, and no event says.
type mode int

const (
	undecided   mode = iota
	cumulative       // the whole answer so far
	incremental      // only what is new
)

// A textStream finds the new text in each event.
type textStream struct {
	mode   mode
	last   string // the latest text that was not empty
	growth int    // the events whose text extended the last, while undecided
}

func (t *textStream) next(s step) string {
	if s.text == "" {
		return ""
	}
	if t.mode == undecided && t.last != "" {
		t.mode = t.decide(s)
	}
	last := t.last
	t.last = s.text
	if t.mode != cumulative {
		return s.text
	}
	if added, extends := strings.CutPrefix(s.text, last); extends {
		return added
	}
	return rewritten(last, s.text)
}

// decide judges an event after the first with text. Text alone cannot tell: " a" and
// then " an" reads both ways. The ids can, being either all so far or only the new.
func (t *textStream) decide(s step) mode {
	ids, tokens := s.ids.Get("#").Int(), s.meta.Get("completion_tokens").Int()
	switch {
	case tokens > 0 && ids >= tokens:
		return cumulative
	case !strings.HasPrefix(s.text, t.last):
		return incremental
	case ids == 0:
		return cumulative // builds that send no ids have no other mode
	case len(s.text) > len(t.last):
		t.growth++
	}
	// Some older builds send only the new ids beside all the text.
	// Text that keeps extending itself gives them away.
	const beyondChance = 2
	if t.growth >= beyondChance {
		return cumulative
	}
	return undecided
}

// rewritten returns what text has past the start that it shares with last. The server
// takes text back to trim a stop string, or to mend a character that was cut in two.
func rewritten(last, text string) string {
	for i, r := range text {
		if !strings.HasPrefix(last[min(i, len(last)):], string(r)) {
			return text[i:]
		}
	}
	return ""
}
