package dataset

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A layout is how a text file holds its rows: as JSON, as a table, or else a prompt a line.
type layout struct {
	json  bool
	table *table
}

// sampleRows is how many rows of the head are looked at.
const sampleRows = 200

var (
	// jsonOpening matches how JSON rows begin, and near misses that deserve JSON's errors:
	// Python's quotes, and keys with none.
	jsonOpening = regexp.MustCompile(`^\s*((\[\s*)*\{\s*(["'}]|$|\w+\s*:\s*["'\d\[])|(\[\s*)+("|$)|\[ *\n|\{ *\n|\[\s*\]\s*$)`)
	jsonObject  = regexp.MustCompile(`^\{\s*".*\},?$`)
	codeFence   = regexp.MustCompile("^```\\w*$")
)

func (l *loader) sniff(head []byte) (layout, error) {
	switch l.o.Format {
	case formatText:
		return layout{}, nil
	case formatJSON, formatJSONL, formatBatch:
		return layout{json: true}, nil
	}
	lines := sampleLines(head)
	wantsTable := slices.Contains([]string{formatCSV, formatTSV, formatBurstGPT, formatAzure}, l.o.Format)
	switch {
	case len(lines) == 0:
		return layout{}, errors.New("the file is empty")
	case codeFence.Match(lines[0].text):
		return layout{}, errorAt(lines[0].number, "the file opens with a Markdown code fence; remove it and the closing one, "+
			"or give --dataset-format text if every line is a prompt")
	case !wantsTable && opensAsJSON(head):
		return layout{json: true}, nil
	}
	if t, err := l.findTable(head, wantsTable); t != nil || err != nil {
		return layout{table: t}, err
	}
	switch {
	case l.o.Format != "" && !wantsTable:
		return layout{json: true}, nil
	case !wantsTable && !slices.ContainsFunc(lines, func(s sampleLine) bool { return !isJSONString(s.text) }):
		return layout{json: true}, nil
	case holdsJSONLater(lines):
		return layout{}, errorAt(lines[0].number, "%s is not JSON, but the lines after it are; remove it, "+
			"or give --dataset-format text if every line is a prompt", quote(lines[0].text))
	}
	return layout{}, l.refuseHeadless(head, lines[0], wantsTable)
}

type sampleLine struct {
	number int
	text   []byte
}

// sampleLines returns the first lines that are not blank.
func sampleLines(head []byte) []sampleLine {
	var lines []sampleLine
	number := 0
	for line := range bytes.Lines(wholeLines(head)) {
		number++
		if line = bytes.TrimSpace(line); len(line) > 0 {
			if lines = append(lines, sampleLine{number, line}); len(lines) == sampleRows {
				break
			}
		}
	}
	if len(lines) == 0 && len(head) == headBytes {
		return []sampleLine{{number: 1}}
	}
	return lines
}

// wholeLines drops the last line of a head that is not the whole file, unless it is the only one.
func wholeLines(head []byte) []byte {
	if end := bytes.LastIndexByte(head, '\n'); len(head) == headBytes && end > 0 {
		return head[:end]
	}
	return head
}

// opensAsJSON tells JSON from prompts such as "[INST] Hello" or `{"a": 1} is what type?`.
func opensAsJSON(head []byte) bool {
	if !jsonOpening.Match(head) {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewReader(head))
	if dec.SkipValue() != nil {
		return true
	}
	next, _ := utf8.DecodeRune(bytes.TrimLeft(head[dec.InputOffset():], " \t-:,.=>"))
	return !unicode.IsLetter(next)
}

func isJSONString(line []byte) bool {
	return bytes.HasPrefix(line, []byte{'"'}) && jsontext.Value(line).IsValid(jsontext.AllowInvalidUTF8(true))
}

// holdsJSONLater reports whether a title or a comment stands above JSON, whose source would
// otherwise be sent as prompts.
func holdsJSONLater(lines []sampleLine) bool {
	objects, brackets := 0, 0
	for _, line := range lines {
		if jsonObject.Match(line.text) {
			objects++
		} else if len(line.text) <= 2 && len(bytes.Trim(line.text, "[]{},")) == 0 {
			brackets++
		}
	}
	if len(lines) < 2 || !jsonOpening.Match(lines[1].text) {
		return objects > len(lines)/2
	}
	isComment := bytes.HasPrefix(lines[0].text, []byte("//")) || bytes.HasPrefix(lines[0].text, []byte("#"))
	return isComment || objects > len(lines)/2 || brackets >= 2
}
