package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
)

const (
	// leastUnusedBytes keeps labels and dates beside a short prompt from counting as lost text.
	leastUnusedBytes = 40
	// maxSurveyKeys bounds a survey of rows whose keys are all different.
	maxSurveyKeys = 256
)

// A textSurvey finds the keys whose text is left out of the requests, whatever they are called.
type textSurvey struct {
	// strays are those of the current row, and strayBytes is the size of their text.
	strays     []stray
	strayBytes int
	// rows counts those that lose much of their text, and bytesByKey says where it is.
	rows, firstLine int
	bytesByKey      map[string]int
}

type stray struct {
	key   []byte
	bytes int
}

// textBytes measures the text in v. A single short word is a label or an id, and has none.
func textBytes(v *value) int {
	const longestID = 128
	n := 0
	if v.kind == kindText && (len(v.data) > longestID || bytes.ContainsFunc(v.data, func(r rune) bool { return r <= ' ' || r >= utf8.RuneSelf })) {
		n = len(v.data)
	}
	for i := range v.items {
		n += textBytes(&v.items[i])
	}
	return n
}

func (v *value) partlyUsed() bool {
	for i := range v.items {
		if v.items[i].used || v.items[i].partlyUsed() {
			return true
		}
	}
	return false
}

// pathTo returns a member's name as --column takes it.
func pathTo(parent []byte, member *value) []byte {
	switch {
	case len(parent) == 0:
		return member.key
	case len(member.key) == 0:
		return parent
	}
	return slices.Concat(parent, []byte{'.'}, member.key)
}

func (s *textSurvey) startRow() { s.strays, s.strayBytes = s.strays[:0], 0 }

func (s *textSurvey) add(key []byte, v *value) {
	if n := textBytes(v); n > 0 {
		s.strays, s.strayBytes = append(s.strays, stray{key, n}), s.strayBytes+n
	}
}

func (s *textSurvey) collect(path []byte, v *value) {
	for i := range v.items {
		switch member := &v.items[i]; {
		case member.used:
		case member.partlyUsed():
			s.collect(pathTo(path, member), member)
		default:
			s.add(pathTo(path, member), member)
		}
	}
}

// endRow counts a row if what it leaves out is over a third of its text.
func (s *textSurvey) endRow(line int, row *value, parts []part) {
	if !row.used {
		s.collect(nil, row)
	}
	if s.strayBytes < leastUnusedBytes {
		return
	}
	const bytesPerToken = 4
	sent := 0
	for i := range parts {
		sent += len(parts[i].Tools)
		for _, turn := range parts[i].Turns {
			sent += cmp.Or(len(turn.Text), bytesPerToken*turn.InputTokens)
		}
	}
	if 2*s.strayBytes <= sent {
		return
	}
	if s.rows++; s.rows == 1 {
		s.firstLine, s.bytesByKey = line, map[string]int{}
	}
	for _, stray := range s.strays {
		if len(s.bytesByKey) < maxSurveyKeys || s.bytesByKey[string(stray.key)] > 0 {
			s.bytesByKey[string(stray.key)] += stray.bytes
		}
	}
}

func (s *textSurvey) report(info *Info) {
	if s.rows == 0 {
		return
	}
	keys := slices.SortedFunc(maps.Keys(s.bytesByKey), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.bytesByKey[b], s.bytesByKey[a]), cmp.Compare(a, b))
	})
	largest := s.bytesByKey[keys[0]]
	keys = slices.DeleteFunc(keys, func(key string) bool { return s.bytesByKey[key] < largest/10 })
	info.note(fmt.Sprintf("Over a third of the text is left unused in %s, the first on line %d. It is under %s. "+
		"To send it, put it in the prompt or the messages; --column A,B joins keys into one prompt.",
		countRows(s.rows), s.firstLine, quoteAll(keys)))
}
