package workload

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload/dataset"
)

// This file builds the prompt of each turn of a Script. Its callers hold the Script's mu.

// leastText is the fewest tokens that are worth a message of their own.
const leastText = 4

// prompt builds a turn's history once. A turn that it goes on from is built too, even if that has not been sent.
func (s *Script) prompt(turn int) *message {
	c, link := &s.calls[turn], s.link(turn)
	switch {
	case c.prompt != nil:
	case c.state == skipped && s.isMadeUp(turn):
		c.prompt = s.pastPrompt(turn)
	case link.From == dataset.Fresh:
		c.prompt = s.open(turn)
	case link.Keep != dataset.Whole && s.isMadeUp(turn):
		c.prompt = s.rewrite(s.prompt(link.From).cut(float64(link.Keep)), turn, s.calls[link.From].Output)
	default:
		c.prompt = s.goOn(link.From, turn)
	}
	return c.prompt
}

// order is for the text that a turn adds, of so many tokens with the template's.
func (s *Script) order(turn, tokens int) order {
	return order{
		stage: s.place.stage, k: s.k, turn: turn, tokens: tokens, shared: s.row.Turns[turn].Segments, lasting: s.mix.lasting,
		pooled: s.long || tokens >= leastPooled && !s.mix.HasCounter(),
	}
}

// added returns the tokens that the row has a turn add.
func (s *Script) added(turn int) int { return s.mix.lengths(s.place, turn, s.row.Turns[turn]).Input }

// prefix returns the class's system prompt for this session, if it has any.
func (s *Script) prefix() []dataset.Segment {
	p := s.place
	if p.PrefixTokens == 0 {
		return nil
	}
	pick := s.mix.randomAt(streamPrefix, p, 0)
	// Classes share a pool only if theirs are alike.
	id := hash(streamPrefix, uint64(p.PrefixTokens), uint64(pick.below(p.Prefixes)))
	return []dataset.Segment{{ID: id, Tokens: p.PrefixTokens + int(s.mix.Scale().Overhead)}}
}

// open returns the prompt of a turn that has no history.
func (s *Script) open(turn int) *message {
	o := s.order(turn, s.calls[turn].Input)
	if s.isMadeUp(turn) {
		return s.openMadeUp(o)
	}
	given := s.row.Turns[turn]
	messages := func() []wire.Message {
		if given.Messages == nil {
			return []wire.Message{wire.TextMessage(wire.UserRole, given.Text)}
		}
		return given.Messages
	}
	if p := s.place; s.long && (s.k < 0 || p.lap != 0 || p.stage > 0 && p.Info.Timed) {
		// The row may have been played before, and that play is in the server's cache.
		mark := s.mix.opening(opening{hash(s.mix.salt, streamSession, uint64(p.stage)), s.k}, openingUnits)
		given.Messages, given.Text = withMark(mark, messages()), mark+separator+given.Text
	}
	if o.shared = s.prefix(); o.shared != nil {
		text, _ := s.mix.writeShared(o, math.MaxInt)
		given.Messages, given.Text = withSystem(text.String(), messages()), text.String()+separator+given.Text
	} else if s.mix.Scale().SaltsRows {
		// Every row gets the same words, so the rows share as much as they did, and nothing with an earlier run.
		const words = 3
		salt := s.mix.opening(opening{key: hash(s.mix.salt, streamPrefix)}, words)
		if given.Text = salt + separator + given.Text; given.Messages != nil {
			given.Messages = withOpening(salt, given.Messages)
		}
	}
	return addGiven(nil, given, o.tokens)
}

func (s *Script) openMadeUp(o order) *message {
	var history *message
	prefix, overhead := s.prefix(), s.mix.Scale().Overhead
	if prefix != nil {
		o.shared = prefix
	}
	d, tokens := s.mix.write(o), max(float64(o.tokens)-overhead, 1)
	if prefix == nil || d.own == nil || d.shared == nil {
		return history.then(message{role: user, text: d.whole(), tokens: tokens}, overhead)
	}
	history = history.then(message{role: system, text: d.shared, tokens: float64(s.place.PrefixTokens)}, overhead)
	return history.then(message{role: user, text: d.own, tokens: max(tokens-history.tokens, 1)}, 0)
}

// addGiven adds a dataset's own messages, which have about so many tokens in all.
func addGiven(history *message, given dataset.Turn, tokens int) *message {
	last := message{role: user, plain: given.Text, tokens: float64(tokens)}
	if given.Messages == nil {
		return history.then(last, 0)
	}
	n := len(given.Messages) - 1
	for i := range n {
		history = history.then(message{role: user, given: &given.Messages[i]}, 0)
	}
	last.given = &given.Messages[n]
	return history.then(last, 0)
}

// exchange returns the shapes of the answer before a turn and of what the turn adds, and the template's tokens for both.
func (s *Script) exchange(turn int) (answer, reply role, framing float64) {
	f := s.mix.Scale().Framing
	if s.row.Turns[turn].ToolResult && !f.NoTools {
		return caller, result, f.ToolExchange
	}
	return assistant, user, f.Exchange
}

// goOn returns the prompt of a turn that follows the whole of another, and its answer.
func (s *Script) goOn(from, turn int) *message {
	history, given, c := s.prompt(from), s.row.Turns[turn], &s.calls[turn]
	answer := s.answer(from, turn)
	if s.long && s.isMadeUp(turn) {
		return s.reply(history.then(answer, 0), turn)
	}
	switch {
	case given.Messages == nil:
	case given.Messages[0].Role == wire.AssistantRole && given.ToolResult:
		return s.estimate(c, addGiven(history, given, s.added(turn))) // the row has its own call
	case given.ToolResult:
		answer.plain = answer.text.String()
		answer.text, answer.given = nil, new(answerBefore(answer.plain, given.Messages))
	}
	history = history.then(answer, 0)
	_, reply, _ := s.exchange(turn)
	added := message{role: reply, tokens: float64(s.added(turn))}
	switch {
	case s.isMadeUp(turn):
		added.text = s.mix.write(s.order(turn, s.added(turn))).whole()
	case given.Messages == nil:
		added.text = wire.Text{wire.Escape(given.Text)}
	default:
		return s.estimate(c, addGiven(history, given, s.added(turn)))
	}
	return s.estimate(c, history.then(added, 0))
}

// estimate gives a turn the length that its prompt came to, in place of the row's.
func (*Script) estimate(c *call, prompt *message) *message {
	c.Input, c.InputEstimated = int(math.Round(prompt.end)), true
	return prompt
}

// answer returns the answer to one turn as a later one's history has it. It is made up if the turn was never
// sent, and in a long session also if it had no text.
func (s *Script) answer(from, turn int) message {
	c := &s.calls[from]
	shape, _, _ := s.exchange(turn)
	if s.row.Turns[turn].Messages != nil {
		shape = assistant
	}
	isBlank := strings.TrimSpace(c.answer.Text) == ""
	switch {
	case c.state != answered || isBlank && s.long:
		return s.madeUpAnswer(shape, turn, float64(c.Output))
	case isBlank: // some protocols must leave it out, and so have to see it
		return message{role: assistant, given: new(wire.TextMessage(wire.AssistantRole, c.answer.Text)), plain: c.answer.Text}
	}
	live := message{role: shape, text: wire.Text{wire.Escape(c.answer.Text)}, tokens: float64(c.answer.Tokens)}
	if !c.answer.Partial {
		live.held = c.prompt.end + live.tokens // an engine keeps what it generated too
	}
	return live
}

func (s *Script) madeUpAnswer(shape role, turn int, tokens float64) message {
	o := s.order(turn, 0)
	o.turn, o.shared, o.rough = -turn, nil, true
	return s.madeUp(shape, o, tokens)
}

// madeUp returns a message whose text has so many tokens.
func (s *Script) madeUp(shape role, o order, tokens float64) message {
	tokens = max(tokens, 1)
	o.tokens, o.pooled = int(math.Round(tokens+s.mix.Scale().Overhead)), true
	return message{role: shape, text: s.mix.write(o).whole(), tokens: tokens}
}

// reply follows an answer with as much text as brings the prompt to the row's length. That makes up for whatever
// the server counted otherwise than was expected, so errors never add up.
func (s *Script) reply(history *message, turn int) *message {
	_, shape, framing := s.exchange(turn)
	room := float64(s.calls[turn].Input) - history.end - framing
	return history.then(s.madeUp(shape, s.order(turn, 0), room), framing)
}

// rewrite brings what is kept of a history to a turn's length. That begins with a made-up answer, of the given
// tokens if they fit.
func (s *Script) rewrite(kept *message, turn, answerTokens int) *message {
	target := s.calls[turn].Input
	if kept == nil {
		return s.openMadeUp(s.order(turn, target))
	}
	shape, _, framing := s.exchange(turn)
	room := float64(target) - kept.end
	switch {
	case kept.role == system:
		return kept.then(s.madeUp(user, s.order(turn, 0), room), 0)
	case kept.role == assistant || kept.role == caller:
		kept.role = shape // a template puts the call after the text, which is where the history was cut
		return s.reply(kept, turn)
	case room >= framing+2*leastText || kept.text == nil:
		answer := s.madeUpAnswer(shape, turn, min(float64(cmp.Or(answerTokens, leastText)), room-framing-leastText))
		return s.reply(kept.then(answer, 0), turn)
	case room >= 1:
		more := s.madeUp(user, s.order(turn, 0), room)
		kept.text, kept.tokens, kept.end = slices.Concat(kept.text, wire.Text{" "}, more.text), kept.tokens+room, kept.end+room
	}
	return kept
}

// correct takes in the server's count of a prompt. One that is far too low is of a prompt that the server cut, or
// leaves out what it had cached, and more text would not make up for it.
func (s *Script) correct(prompt *message, count int) {
	const leastShare, slack = 0.75, 64
	if count > 0 && (!s.long || !s.isMadeUp(0) || float64(count+slack) >= leastShare*prompt.end) {
		prompt.count(float64(count))
	}
}
