package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// leastUnusedBytes keeps labels and dates beside a short prompt from counting as lost text.
	leastUnusedBytes = 40
	// maxSurveyKeys bounds a survey of rows whose keys are all different.
	maxSurveyKeys = 256
	// leastLostBytes is the mean loss in a row from which the load is plainly another.
	leastLostBytes = 200
	bytesPerToken  = 4
)

// answerName matches, in lower case, the keys that hold what comes after a prompt or what judges it.
var answerName = regexp.MustCompile(`answer|respon|repl(y|ies)|output|completion|generat|solution|chosen|reject|target|label|` +
	`summary|highlight|reasoning|rationale|explanation|thinking|critique|rubric|^reference$|(^|[^a-z])(tests?|cot)([^a-z]|$)`)

// A textSurvey finds the keys whose text is left out of the requests, whatever they are called.
type textSurvey struct {
	// strays are those of the current row, and strayBytes is the size of their text.
	strays     []stray
	strayBytes int
	// rows counts those that lose much of their text, and bytesByKey says where it is.
	rows, firstLine int
	bytesByKey      map[string]int
	// firstKeys are the keys that the first of those rows used.
	firstKeys []string
	// allRows and sentBytes are of the whole file.
	allRows, sentBytes int
	// stated and measured sum the input tokens of the rows that give both a text and, under lengthKey, its length.
	stated, measured int
	lengthKey        string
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

func (s *textSurvey) addLength(key []byte, stated, measured int) {
	if s.lengthKey == "" {
		s.lengthKey = string(key)
	}
	s.stated += stated
	s.measured += measured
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
	sent := 0
	for i := range parts {
		sent += len(parts[i].Tools)
		for _, turn := range parts[i].Turns {
			sent += cmp.Or(len(turn.Text), bytesPerToken*turn.InputTokens)
		}
	}
	s.allRows++
	s.sentBytes += sent
	if s.strayBytes < leastUnusedBytes || 2*s.strayBytes <= sent {
		return
	}
	if s.rows++; s.rows == 1 {
		s.firstLine, s.bytesByKey = line, map[string]int{}
		for i := range row.items {
			if member := &row.items[i]; len(member.key) > 0 && (member.used || member.partlyUsed()) {
				s.firstKeys = append(s.firstKeys, string(member.key))
			}
		}
	}
	for _, stray := range s.strays {
		if len(s.bytesByKey) < maxSurveyKeys || s.bytesByKey[string(stray.key)] > 0 {
			s.bytesByKey[string(stray.key)] += stray.bytes
		}
	}
}

// largest sorts keys by their text, and leaves out those with little of it.
func (s *textSurvey) largest(keys []string) []string {
	slices.SortFunc(keys, func(a, b string) int {
		return cmp.Or(cmp.Compare(s.bytesByKey[b], s.bytesByKey[a]), cmp.Compare(a, b))
	})
	most := s.bytesByKey[keys[0]]
	return slices.DeleteFunc(keys, func(key string) bool { return s.bytesByKey[key] < most/10 })
}

func (s *textSurvey) report(info *Info) {
	if s.rows == 0 {
		return
	}
	info.note(fmt.Sprintf("Over a third of the text is left unused in %s, the first on line %d. It is under %s. "+
		"To send it, put it in the prompt or the messages; --column A,B joins keys into one prompt.",
		countRows(s.rows), s.firstLine, quoteAll(s.largest(slices.Collect(maps.Keys(s.bytesByKey))))))
}

// check refuses a file that leaves out more text than it sends, where that may be of its prompts.
func (s *textSurvey) check(names *keyTable) error {
	// Tokenizers differ, but not by this much. A log may keep only the start of each prompt.
	const mostRatio = 4
	if s.stated > mostRatio*s.measured && bytesPerToken*(s.stated-s.measured) >= leastLostBytes*s.allRows {
		return fmt.Errorf("the texts have about %d tokens, and %[2]s says %d; give --column %[2]s to send prompts of those lengths, "+
			"or name the text with --column to send it", s.measured, quote(s.lengthKey), s.stated)
	}
	var keys []string
	lost := 0
	for key, size := range s.bytesByKey {
		if !answerName.MatchString(strings.ToLower(key)) {
			keys = append(keys, key)
			lost += size
		}
	}
	if lost <= s.sentBytes || lost < leastLostBytes*s.allRows {
		return nil
	}
	keys = s.largest(keys)
	problem := fmt.Sprintf("most of the text would not be sent: it is under %s, first on line %d", quoteAll(keys), s.firstLine)
	for _, key := range s.firstKeys {
		switch m := names.lookup([]byte(key)); {
		case m.field == fieldPrompt:
			return fmt.Errorf("%s; give --column %s to send it, or --column %s to send only that",
				problem, quote(strings.Join(append(keys, key), ",")), quote(key))
		case m.isContent():
			return fmt.Errorf("%s; move it into the prompts or the messages, or give --column %s to leave it out", problem, quote(key))
		}
	}
	return fmt.Errorf("%s; move it into the messages, or name what to send with --column", problem)
}
