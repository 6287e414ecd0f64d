package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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
)

// namedContainer returns the kind of file that the format or else the extension names: text,
// JSON, CSV for any table, or Parquet. It is empty if neither names one.
func (o Options) namedContainer() string {
	kinds := map[string]string{
		formatText: formatText, "txt": formatText,
		formatJSON: formatJSON, formatJSONL: formatJSON, "ndjson": formatJSON, formatBatch: formatJSON,
		formatCSV: formatCSV, formatTSV: formatCSV,
		formatParquet: formatParquet,
	}
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(o.Name), ".gz"))
	named := kinds[strings.TrimPrefix(extension, ".")]
	if named == formatText && o.Format != "" {
		named = "" // plain text has no shape of rows, so the user knows better than the name
	}
	if o.Format == formatBurstGPT || o.Format == formatAzure {
		named = cmp.Or(named, formatCSV)
	}
	return cmp.Or(kinds[o.Format], named)
}

func (l *loader) chooseLayout(head []byte) (layout, error) {
	lines := sampleLines(head)
	if len(lines) == 0 {
		return layout{}, errors.New("the file is empty")
	}
	switch l.o.namedContainer() {
	case formatJSON:
		return layout{json: true}, nil
	case formatCSV:
		if s := l.findHeader(head); s != nil {
			return layout{table: &s.table}, nil
		}
		names, _ := firstCells(head, lines[0])
		return layout{}, errorAt(lines[0].number, "%s, or give --dataset-format text if every line is a prompt", l.noHeader(names))
	case formatText:
		return l.textLayout(head, lines), nil
	}
	found, doubt := l.sniff(head, lines)
	if doubt != nil {
		return layout{}, fmt.Errorf("%w, or give --dataset-format text if every line is a prompt", doubt)
	}
	return found, nil
}

// textLayout takes a file that is named as text at its word, and says so if it looks otherwise.
func (l *loader) textLayout(head []byte, lines []sampleLine) layout {
	if l.o.Format == formatText {
		return layout{}
	}
	found, doubt := l.sniff(head, lines)
	switch {
	case found.table != nil && found.table.separator == '\t':
		return found // spreadsheets save their tab-separated files as .txt
	case found != layout{}, doubt != nil:
		l.info.note("Each line is sent whole as a prompt, as the name says, though the file looks like JSON or a table. " +
			"If it is one, give --dataset-format jsonl or csv.")
	}
	return layout{}
}

// sniff goes by how a file opens. Its error says why the lines may not be prompts, although
// they open as neither JSON nor a table.
func (l *loader) sniff(head []byte, lines []sampleLine) (layout, error) {
	first := lines[0]
	if opensAsJSON(head) || !slices.ContainsFunc(lines, func(s sampleLine) bool { return !isJSONString(s.text) }) {
		return layout{json: true}, nil
	}
	s := l.findHeader(head)
	switch {
	case s == nil:
	case l.o.Column != "", s.headerLine == first.number && !l.couldBeProse(s):
		return layout{table: &s.table}, nil
	case s.separator != 0 && s.even():
		return layout{}, errorAt(s.headerLine, "%s could be a table's header; give --dataset-format csv if it is", quote(s.line))
	}
	if l.o.Format != "" {
		return layout{json: true}, nil
	}
	if holdsJSONLater(lines) {
		return layout{}, errorAt(first.number, "%s is not JSON, but the lines after it are; remove it", quote(first.text))
	}
	if names, isTable := firstCells(head, first); isTable {
		return layout{}, errorAt(first.number, "%s", l.noHeader(names))
	}
	return layout{}, nil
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
	isComment := strings.ContainsRune("/#`", rune(lines[0].text[0])) // or a Markdown fence
	return isComment || objects > len(lines)/2 || brackets >= 2
}
