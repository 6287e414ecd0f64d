package workload

import (
	"bytes"
	"strings"
)

// grammar writes sentences. A sentence is a row of slots, and a slot lists the units that may fill it.
type grammar struct {
	sentences [][][]string
}

func newGrammar() *grammar {
	lists := map[string][]string{
		"{person}": spaced(people), "{thing}": spaced(things), "{quality}": spaced(qualities),
		"{action}": spaced(actions), "{the}": spaced(determiners), "{place}": spaced(prepositions),
		"{manner}": spaced(manners), "{join}": spaced(joiners), "{Start}": spaced(starters),
		"{Time}": spaced(times), ".": {"."}, ",": {","}, "?": {"?"},
	}
	var g grammar
	for shape := range strings.Lines(sentenceShapes) {
		var slots [][]string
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
func spaced(list string) []string {
	words := strings.Fields(list)
	for i, word := range words {
		words[i] = " " + word
	}
	return words
}

// size allows 6 bytes a unit, where the mean is about 5.
func (*grammar) size(_ uint64, units int) int { return 6*units + 32 }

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
		for _, slot := range slots {
			text = append(text, slot[r.below(len(slot))]...)
		}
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
