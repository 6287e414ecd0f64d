package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload/dataset"
)

// separator joins the parts of a conversation for a protocol that takes a bare prompt.
const separator = "\n\n"

// A Script is one conversation, often of a single turn. It is not safe for concurrent use.
type Script struct {
	Class, Model string
	// Repeats is how often the run has sent its prompt before, because a dataset ran out.
	Repeats       int
	Tools, Fields json.RawMessage

	mix   *Mix
	place place
	turns []dataset.Turn
	next  Turn // built ahead
	// said is all that has been sent and answered, as text and as messages.
	said     string
	messages []wire.Message
	images   []image
	madeUp   bool // its row has only lengths, so its text is new each time
}

// A Turn is one request of a Script.
type Turn struct {
	Lengths
	// Prompt is the whole conversation as text, and More the rest of a batch.
	Prompt string
	More   []string
	// Messages is nil where Prompt, from the user, is all.
	Messages []wire.Message
	// LeaveAfter, if set, is the share of the answer after which the caller hangs up.
	LeaveAfter float64
}

// Script returns conversation k of a stage, with its first turn built. It depends only on the
// spec, the scale, the counter and its arguments.
func (m *Mix) Script(stage, k int) (*Script, error) {
	p := m.locate(stage, k)
	s := &Script{Class: p.Name, Model: p.Model, mix: m, place: p}
	if names := m.rowClasses(); len(names) > 0 {
		s.Class = names[p.Rows.Outline(p.row).Class]
	}
	if m.spec.Batch > 0 {
		return s, s.buildBatch()
	}
	if p.Rows == nil {
		s.turns = make([]dataset.Turn, m.turns(p))
	} else {
		row, err := p.Rows.Row(p.row)
		if err != nil {
			return s, fmt.Errorf("cannot read the dataset: %w", err)
		}
		s.turns, s.Tools, s.Fields = row.Turns, row.Tools, row.Fields
		s.madeUp = isMadeUp(row.Turns[0])
	}
	s.build(0)
	return s, nil
}

func isMadeUp(t dataset.Turn) bool { return t.Text == "" && t.Messages == nil && len(t.Segments) == 0 }

// CountRepeats sets Repeats, given how many conversations the run's warm-ups have begun.
func (s *Script) CountRepeats(warmups int) {
	m, p := s.mix, s.place
	if p.Rows == nil || p.k < 0 || s.madeUp {
		return
	}
	rows, batch := p.Rows.Len(), max(m.spec.Batch, 1)
	lap, last := floorDivide((p.lap*rows+p.row+1)*batch-1, rows)
	// The warm-up goes backwards from the end.
	backwards, _ := floorDivide(last-rows, batch)
	s.Repeats = lap
	if -m.cycle.find(p.class, backwards) <= warmups {
		s.Repeats++
	}
	if p.Info.Timed && !p.Info.LengthsOnly {
		s.Repeats += p.stage // each stage replays the same text
	}
}

// Turn returns the request that is due next.
func (s *Script) Turn() Turn { return s.next }

// Pause returns how long after the answer before it a turn is due, and in a trace its time.
func (s *Script) Pause(turn int) (delay, at time.Duration) {
	given := s.turns[turn]
	if think := s.place.Think; think != nil {
		return *think, given.At
	}
	return given.Delay, given.At
}

// Advance builds a later turn, given the answer to the one before and the tokens so far.
func (s *Script) Advance(turn int, answer string, tokens int) {
	s.said = s.With(answer) + separator
	if s.messages == nil {
		s.messages = []wire.Message{wire.TextMessage(wire.UserRole, s.next.Prompt)}
	}
	s.messages = append(s.messages, wire.TextMessage(wire.AssistantRole, answer))
	s.build(turn)
	s.next.Input, s.next.InputEstimated = s.next.Input+tokens, true
}

// With returns the conversation's text once the latest turn has its answer.
func (s *Script) With(answer string) string { return s.next.Prompt + separator + answer }

func (s *Script) build(turn int) {
	m, p, given := s.mix, s.place, s.turns[turn]
	s.next = Turn{Lengths: m.lengths(p, turn, given)}
	if r := m.randomAt(streamCancel, p, turn); r.fraction() < m.spec.CancelShare {
		const earliest, latest = 0.1, 0.9
		s.next.LeaveAfter = earliest + (latest-earliest)*r.fraction()
	}

	system, text := s.texts(turn, given)
	s.next.Prompt = s.said + system + text
	if system == "" && given.Messages == nil && s.messages == nil && s.Tools == nil {
		return
	}
	added := given.Messages
	if added == nil {
		added = []wire.Message{wire.TextMessage(wire.UserRole, strings.TrimLeft(text, " "))}
	} else if p.Info.NeedsChat {
		s.images = appendImages(s.images, added, len(s.said)+len(system), len(s.next.Prompt))
	}
	if system != "" {
		added = withSystem(system, added)
	}
	s.messages = append(s.messages, added...)
	s.next.Messages = slices.Clip(s.messages)
}

// texts returns the system prompt that a turn brings, if any, and the rest of its text.
func (s *Script) texts(turn int, given dataset.Turn) (system, text string) {
	m, p := s.mix, s.place
	order := order{stage: p.stage, k: p.k, turn: turn, tokens: s.next.Input, shared: given.Segments}
	if turn == 0 && p.PrefixTokens > 0 {
		pick := m.randomAt(streamPrefix, p, 0)
		// Classes share a pool only if theirs are alike.
		id := hash(streamPrefix, uint64(p.PrefixTokens), uint64(pick.below(p.Prefixes)))
		order.shared = []dataset.Segment{{ID: id, Tokens: p.PrefixTokens + int(m.Scale().Overhead)}}
		system = m.writeShared(order)
	}
	if given.Text != "" || given.Messages != nil {
		if system != "" {
			system += separator
		}
		return system, given.Text
	}
	text, hasOwn := strings.CutPrefix(m.write(order), system)
	if !hasOwn || text == "" {
		return "", cmp.Or(text, system) // the prompt is no longer than its prefix
	}
	return system, text
}

func (s *Script) buildBatch() error {
	m, p := s.mix, s.place
	_, s.next.Lengths = m.Outline(p.stage, p.k)
	if p.Rows == nil {
		item := m.Item(p.stage, p.k)
		s.next.Prompt, s.next.More = item.Prompt, item.More
		return nil
	}
	var texts []string
	for i, index := range m.batchRows(p) {
		row, err := p.Rows.Row(index)
		if err != nil {
			return fmt.Errorf("cannot read the dataset: %w", err)
		}
		first := row.Turns[0]
		s.madeUp = isMadeUp(first)
		if first.Text == "" {
			first.Text = m.write(order{stage: p.stage, k: p.k*m.spec.Batch + i, tokens: first.InputTokens, shared: first.Segments})
		}
		texts = append(texts, first.Text)
	}
	s.next.Prompt, s.next.More = texts[0], texts[1:]
	return nil
}
