package dataset

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"tokenmeter/internal/scrub"
)

// MaxClasses is the most classes of requests that a run reports on.
const MaxClasses = 64

const (
	// noClass stands for the rows that name no class, and otherClasses for those past the limit.
	noClass, otherClasses = "(none)", "(other)"
	maxClassBytes         = 256
)

// A classID is a name's place in a classTable.
type classID uint16

const (
	noClassID classID = iota
	otherClassesID
)

// A classTable numbers the classes that a trace names.
type classTable struct {
	names []string
	ids   map[string]classID
}

func newClassTable() classTable {
	return classTable{[]string{noClass, otherClasses}, map[string]classID{noClass: noClassID, otherClasses: otherClassesID}}
}

// read takes the class of a row of lengths. Beside a text, "class" is a label, and is left alone.
func (t *classTable) read(row *value) classID {
	given := row.get("class")
	if given.empty() || len(given.items) > 0 {
		return noClassID
	}
	if id, ok := t.ids[string(given.use().data)]; ok {
		return id
	}
	name := scrub.Clip(scrub.Line(string(given.data)), maxClassBytes)
	if _, ok := t.ids[name]; !ok {
		if len(t.names) > math.MaxUint16 {
			return otherClassesID
		}
		t.ids[name] = classID(len(t.names))
		t.names = append(t.names, name)
	}
	return t.ids[name]
}

// settle lists the classes of the rows that were kept, the largest first, and gives each row its
// place in that list.
func (t *classTable) settle(s *Set) {
	rows := make([]int, len(t.names))
	var ranked []classID
	for _, g := range s.rows {
		id := s.entries[g.first].class
		if rows[id] == 0 {
			ranked = append(ranked, id)
		}
		rows[id]++
	}
	if rows[noClassID] == len(s.rows) {
		return
	}
	slices.SortStableFunc(ranked, func(a, b classID) int { return cmp.Compare(rows[b], rows[a]) })
	if len(ranked) > MaxClasses || rows[otherClassesID] > 0 {
		ranked = slices.DeleteFunc(ranked, func(id classID) bool { return id == otherClassesID })
		ranked = append(ranked[:min(len(ranked), MaxClasses-1)], otherClassesID)
		s.info.note(fmt.Sprintf("The %d largest classes are reported by name, and the rest together as %s.", len(ranked)-1, otherClasses))
	}
	places := slices.Repeat([]classID{classID(len(ranked) - 1)}, len(t.names))
	for place, id := range ranked {
		places[id] = classID(place)
		s.info.Classes = append(s.info.Classes, t.names[id])
	}
	for _, g := range s.rows {
		first := &s.entries[g.first]
		first.class = places[first.class]
	}
}
