package workload

import (
	"bytes"
	"slices"
	"strings"
)

// grammar writes sentences. A sentence is a row of slots, and a slot lists the units that may fill it.
type grammar struct {
	sentences [][][]unit
}

// unit holds its text in place, so that writing it is one move of a fixed size and not a call to copy.
type unit struct {
	text [maxUnitBytes]byte
	size uint8
}

const maxUnitBytes = 16

func newUnit(text string) unit {
	var u unit
	u.size = uint8(copy(u.text[:], text))
	return u
}

func newGrammar() *grammar {
	lists := map[string][]unit{
		"{person}": spaced(people), "{thing}": spaced(things), "{quality}": spaced(qualities),
		"{action}": spaced(actions), "{the}": spaced(determiners), "{place}": spaced(prepositions),
		"{manner}": spaced(manners), "{join}": spaced(joiners), "{Start}": spaced(starters),
		"{Time}": spaced(times), ".": {newUnit(".")}, ",": {newUnit(",")}, "?": {newUnit("?")},
	}
	var g grammar
	for shape := range strings.Lines(sentenceShapes) {
		var slots [][]unit
		for name := range strings.FieldsSeq(shape) {
			slot, ok := lists[name]
			if !ok {
				slot = spaced(name)
			}
			slots = append(slots, slot)
		}
		g.sentences = append(g.sentences, slots)
	}
	return &g
}

// spaced returns the words of a list, each after a space.
func spaced(list string) []unit {
	var units []unit
	for word := range strings.FieldsSeq(list) {
		units = append(units, newUnit(" "+word))
	}
	return units
}

// size allows a little over the mean of 5 bytes a unit, and the room that appendText asks for a sentence.
func (*grammar) size(_ uint64, units int) int { return 11*units/2 + 16*maxUnitBytes }

func (g *grammar) appendText(text []byte, place uint64, units int) []byte {
	r := random(hash(place))
	for units > 0 {
		slots := g.sentences[r.below(len(g.sentences))]
		// A sentence that does not fit still gets its full stop, unless that would be all of it.
		cut := units < len(slots) && units > 1
		slots = slots[:min(units, len(slots))]
		units -= len(slots)
		if cut {
			slots = slots[:len(slots)-1]
		}
		text = slices.Grow(text, len(slots)*maxUnitBytes)
		end, room := len(text), text[:cap(text)]
		for _, slot := range slots {
			u := &slot[r.below(len(slot))]
			*(*[maxUnitBytes]byte)(room[end:]) = u.text
			end += int(u.size)
		}
		text = room[:end]
		if cut {
			text = appendFullStop(text)
		}
	}
	return text
}

// appendFullStop adds one unit that ends a sentence. Tokenizers would merge a stop with a comma before it.
func appendFullStop(text []byte) []byte {
	if before, ok := bytes.CutSuffix(text, []byte(",")); ok {
		return append(before, " too."...)
	}
	return append(text, '.')
}
