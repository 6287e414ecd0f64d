package dataset

import (
	"encoding/csv"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

// Parquet is left out: its decoder is a library's, which allocates whatever a file declares.
func FuzzOpen(f *testing.F) {
	for _, name := range textFixtures() {
		f.Add(fixture(f, name), "")
	}
	f.Add(`{"data": [{"row": {"q": "a"}, "tools": "[{\"name\": \"f\"}]"}]}`, "row.q")
	f.Add(chat("gpt:a", "human:b", `function_call:{\"name\": \"f\"}`, "observation:c"), "")
	f.Add(timed("timestamp", "12/01/2024 23:59:59", "13/01/2024 00:00:00"), "")
	for _, c := range slices.Concat(publicShapes(), unusedCases(), namedFiles()) {
		f.Add(c.content, c.o.Column)
	}
	f.Fuzz(func(t *testing.T, content, column string) {
		for _, extension := range []string{"", ".txt", ".csv", ".jsonl"} {
			checkOpen(t, content, Options{Name: "data" + extension, Column: column})
		}
	})
}

func FuzzWeka(f *testing.F)  { fuzzSessions(f, wekaCases(), "weka.json") }
func FuzzSpans(f *testing.F) { fuzzSessions(f, spanCases(), "spans_otlp.jsonl", "spans_sdk.json") }
func FuzzDAG(f *testing.F)   { fuzzSessions(f, dagCases(), "dag.jsonl") }

func fuzzSessions(f *testing.F, cases []readCase, fixtures ...string) {
	for _, c := range cases {
		f.Add(c.content)
	}
	for _, name := range fixtures {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, content string) { checkOpen(t, content, Options{Name: "data.json"}) })
}

func TestASessionThatLacksAnyOneKeyIsReadOrRefused(t *testing.T) {
	key := regexp.MustCompile(`"\w+\\*":`)
	for _, c := range slices.Concat(spanCases(), dagCases(), wekaCases()) {
		for _, at := range key.FindAllStringIndex(c.content, -1) {
			checkOpen(t, c.content[:at[0]+1]+"no_"+c.content[at[0]+1:], Options{Name: "data.json"})
		}
	}
}

// checkLinks wants a session that can be played.
func checkLinks(t *testing.T, row Row) {
	t.Helper()
	for i, turn := range row.Turns {
		link := turn.Link
		if link == nil {
			continue
		}
		if link.From >= i || slices.ContainsFunc(link.After, func(before int) bool { return before < 0 || before >= i }) || turn.Delay < 0 {
			t.Fatalf("turn %d has the link %+v and a delay of %s", i, *link, turn.Delay)
		}
		if link.From != Fresh && link.Keep > PromptTokens(row.Turns)[link.From] {
			t.Fatalf("turn %d keeps more than its source has: %+v", i, *link)
		}
	}
}

// checkOpen wants a printable error, or rows that can all be sent.
func checkOpen(t *testing.T, content string, o Options) {
	t.Helper()
	set, err := openText(t, content, o)
	if err != nil {
		if text := err.Error(); !strings.HasPrefix(text, "data") || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("the error %q must name the file and be printable", text)
		}
		return
	}
	spell(t, set)
	var last time.Duration
	for i := range set.Len() {
		row, _ := set.Row(i) // spell has checked the error
		if row.Turns[0].At < last {
			t.Fatalf("row %d is out of order", i)
		}
		last = row.Turns[0].At
		checkLinks(t, row)
		documents := []json.RawMessage{row.Tools, row.Fields}
		for _, turn := range row.Turns {
			documents = append(documents, turn.Tools, turn.Fields)
			for _, message := range turn.Messages {
				documents = append(documents, json.RawMessage(message.JSON()))
			}
			if turn.InputTokens == 0 && turn.Messages == nil || !utf8.ValidString(turn.Text) {
				t.Fatalf("row %d cannot be sent: %+v", i, turn)
			}
		}
		for _, document := range documents {
			if document != nil && !json.Valid(document) {
				t.Fatalf("row %d holds %q, which is not JSON", i, document)
			}
		}
	}
}

// Whatever encoding/csv writes must split into the same cells.
func FuzzCells(f *testing.F) {
	f.Add("a,b", "say \"hi\"\n\nthen go")
	f.Add(`"`, "")
	f.Fuzz(func(t *testing.T, first, second string) {
		clean := func(s string) string {
			return strings.TrimSpace(replacing("\r", "", byteOrderMark, "")(strings.ToValidUTF8(s, "")))
		}
		want := []string{clean(first), clean(second)}
		var text strings.Builder
		if err := csv.NewWriter(&text).WriteAll([][]string{want}); err != nil {
			t.Fatal(err)
		}
		r := cellReader{lines: newLineReader(strings.NewReader(text.String())), separator: ','}
		got, err := r.next()
		if err != nil || !slices.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Fatalf("%q gives %q, %v; want %q", text.String(), got, err, want)
		}
	})
}
