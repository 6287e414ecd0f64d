package dataset

import (
	"strings"
	"testing"
)

const longText = `"A document that is a good deal longer than the question about it."`

// withColumn spells a trace with the values in one more column.
func withColumn(name string, values ...string) string {
	return name + ",input_length\n" + strings.Join(values, ",5\n") + ",5\n"
}

// unusedCases each have a note that they must give.
func unusedCases() []readCase {
	return []readCase{
		{name: "an unknown key", content: lines(`{"prompt": "a"}`, `{"prompt": "a", "wiki": `+longText+`}`), note: `unused in 1 row, the first on line 2. It is under "wiki". To send`},
		{name: "a column", content: lines("prompt,wiki", "a,"+longText, "b,"+longText), note: `2 rows, the first on line 2. It is under "wiki"`},
		{name: "spread over keys", content: `{"prompt": "a", "d1": "one of two short documents", "d2": "two of two short documents"}`, note: `"d1", "d2"`},
		{name: "a lesser name for the prompt", content: `{"prompt": "Sum up", "text": ` + longText + `}`, note: `under "text"`},
		{name: "a prompt beside messages", content: `{"prompt": ` + longText + `, "messages": [{"role": "user", "content": "a"}]}`, note: `under "prompt"`},
		{name: "a second system prompt", content: `{"system": ` + longText + `, "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "a"}]}`, note: `under "system"`},
		{name: "a history of another shape", content: `{"question": "q", "history": [{"q": ` + longText + `}]}`, note: `under "history"`},
		{name: "a context that --column leaves", content: `{"question": "q", "context": ` + longText + `}`, o: Options{Column: "question"}, note: `under "context"`},
		{name: "beside a nested column", content: `{"row": {"q": "a", "doc": ` + longText + `}}`, o: Options{Column: "row.q"}, note: `under "row.doc"`},
		{name: "inside a turn", content: `{"turns": [{"text": "a", "doc": ` + longText + `}]}`, note: `under "turns.doc"`},
		{name: "inside a message", content: `{"conversation": [{"role": "user", "content": "a", "file": ` + longText + `}]}`, note: `under "file"`},
		{name: "beside the rows", content: `{"data": [{"prompt": "a"}], "preamble": ` + longText + `}`, note: `The text under "preamble" is not sent`},
		{name: "an unknown part", content: `[{"role": "user", "content": ["a", {"type": "document"}]}]`, note: `unknown type, such as "document"`},
		{name: "a list as the prompt", content: `{"chat": ["a", "b"], "id": 1}`, o: Options{Column: "chat"}, note: "joined into one prompt"},
		{name: "a time by its name", content: withColumn("Time", "0", "1"), note: `"Time" rise like times`},
		{name: "a time a little out of order", content: withColumn("sent_at", "1", "3", "2", "4", "5"), note: `"sent_at" rise`},
		{name: "a time by its values", content: withColumn("x", "0", "0.4", "1.1", "1.2", "3"), note: `"x" rise`},
		{name: "Unix times", content: withColumn("x", "1700000000", "1700000001"), note: `"x" rise`},
		{name: "dates", content: withColumn("x", "2024-05-10 00:00:00", "2024-05-10 00:00:01"), note: `"x" rise`},
		{name: "times of day", content: withColumn("when", "09:59", "10:00"), note: `"when" rise`},
		{name: "a nested time", content: lines(`{"prompt": "a", "meta": {"ts": 1}}`, `{"prompt": "a", "meta": {"ts": 5}}`), note: `"meta.ts" rise`},
		{name: "a trace with no output", content: withColumn("gen", "9", "2"), note: "the length of --output-tokens"},
		{name: "Azure's images", content: withColumn("NumImages", "0", "2"), note: `"NumImages" may be part of the load`},
		{name: "an unknown output length", content: `{"prompt": "a", "gen_len": 9}`, note: `"gen_len" may be`},
	}
}

func TestWhatIsLeftUnusedIsSaid(t *testing.T) {
	for _, c := range unusedCases() {
		if notes := mustOpen(t, c.content, c.o).Info().Notes; !strings.Contains(strings.Join(notes, "\n"), c.note) {
			t.Errorf("%s: the notes are %q, want %q among them", c.name, notes, c.note)
		}
	}
}

func TestWhatDoesNotMatterIsNotSaid(t *testing.T) {
	cases := append(publicShapes(),
		readCase{content: `{"prompt": "a", "id": "` + strings.Repeat("f", 64) + `", "topic": "small talk"}`},
		readCase{content: `{"prompt": "a", "output_tokens": 5, "max_tokens": 9, "output": ` + longText + `}`},
		readCase{content: withColumn("question_id", "1", "4", "9", "11", "20")},
		readCase{content: withColumn("x", "1", "2", "3", "4", "5")},
		readCase{content: withColumn("time", "5", "1", "4", "2", "3")},
		readCase{content: withColumn("time", "1", "2"), o: Options{Untimed: true}},
	)
	for _, name := range append(textFixtures(), "prompts.parquet", "messages.parquet", "mooncake.parquet") {
		cases = append(cases, readCase{content: fixture(t, name), o: Options{Name: name}})
	}
	for _, c := range cases {
		notes := strings.Join(mustOpen(t, c.content, c.o).Info().Notes, "\n")
		if strings.Contains(notes, "unused") || strings.Contains(notes, "not used") || strings.Contains(notes, "looks like") {
			t.Errorf("%q has the notes %q", c.content, notes)
		}
	}
}

func TestAFileThatWouldLoseMostOfItsTextIsRefused(t *testing.T) {
	document := `"` + strings.Repeat("word ", 100) + `"`
	for _, c := range []struct {
		content, advice string
		// tokens is the prompt's length under each --column that settles it.
		tokens map[string]int
	}{
		{`{"prompt": "a", "wiki": ` + document + `}`, `--column "wiki,prompt" to send it, or --column "prompt"`, map[string]int{"wiki,prompt": 101, "prompt": 1}},
		{lines("id,Question,wiki", "1,a,"+document), `--column "wiki,Question"`, map[string]int{"wiki,Question": 101, "Question": 1}},
		{`{"prompt": "a", "d1": ` + document + `, "d2": ` + document + `}`, `--column "d1,d2,prompt"`, map[string]int{"d1,d2,prompt": 201}},
		{`{"file": ` + document + `, "messages": [{"role": "user", "content": "a"}]}`, `--column "messages" to leave`, map[string]int{"messages": 1}},
		{`{"turns": [{"text": "a", "doc": ` + document + `}]}`, `--column "turns" to leave`, map[string]int{"turns": 1}},
		{`{"input_length": 7, "wiki": ` + document + `}`, `--column "input_length" to leave`, map[string]int{"input_length": 7}},
		{`{"input_length": 5000, "prompt": "cut short"}`, `about 2 tokens, and "input_length" says 5000; give --column "input_length"`, map[string]int{"input_length": 5000, "prompt": 2}},
	} {
		if _, err := openText(t, c.content, Options{}); err == nil || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%.40q: got %v, want an error with %s", c.content, err, c.advice)
		}
		for column, want := range c.tokens {
			wantFirstInput(t, mustOpen(t, c.content, Options{Column: column}), want)
		}
	}

	for content, want := range map[string]int{
		`{"prompt": "a", "rejected": ` + document + `, "test_list": [` + document + `]}`:                 1,
		`{"prompt": "a", "wiki": ` + document + "}\n" + strings.Repeat(`{"prompt": "a"}`+"\n", 9):        1,
		`{"turns": ["a"], "reference": [` + document + `]}`:                                              1,
		`{"prompt": ` + document + `, "input_length": 250}`:                                              100,
		`{"input": "a", "instructions": ` + document + `}`:                                               101,
		`{"question": "a", "context": [["Title", [` + document + `]]]}`:                                  102,
		`{"question": "a", "context": {"title": ["Title"], "sentences": [[` + document + `]]}}`:          102,
		`{"question": "a", "ctxs": [{"title": "Title", "text": ` + document + `, "has_answer": false}]}`: 102,
	} {
		wantFirstInput(t, mustOpen(t, content, Options{}), want)
	}
}

func wantFirstInput(t *testing.T, set *Set, want int) {
	t.Helper()
	if got := set.Outline(0).InputTokens; got != want {
		t.Errorf("the first prompt has %d tokens, want %d", got, want)
	}
}

func TestAnOutputsLengthIsFoundWhereLogsAndEnginesKeepIt(t *testing.T) {
	const asked, answered = `{"role": "user", "content": "q"}`, `{"role": "assistant", "content": "1 2 3", "reasoning_content": "4 5 6 7"}`
	for _, content := range []string{
		`{"inputs": "q", "parameters": {"max_new_tokens": 7}}`,
		`{"text": "q", "sampling_params": {"max_new_tokens": 7}}`,
		`{"prompt": "q", "options": {"num_predict": 7}}`,
		`{"prompt": "q", "n_predict": 7}`,
		`{"text": "q", "extra": {"max_tokens": 7}}`,
		`{"prompt": "q", "output_tokens": 7, "usage": {"completion_tokens": 9}}`,
		`{"messages": [` + asked + `], "max_tokens": 900, "usage": {"completion_tokens": 7}}`,
		`{"messages": [` + asked + `], "response": {"usage": {"output_tokens": 7}}}`,
		`{"messages": [` + asked + `, ` + answered + `]}`,
		`{"conversations": [` + asked + `, ` + answered + `]}`,
		`{"prompt": "q", "chosen": [` + asked + `, {"role": "assistant", "content": "1 2 3 4 5 6 7"}]}`,
		`{"problem": "q", "answer": "7", "solution": "1 2 3 4 5 6 7"}`,
		`{"isl": 500, "osl": 7}`,
	} {
		if got := mustOpen(t, content, Options{}).Outline(0).OutputTokens; got != 7 {
			t.Errorf("%s: the output has %d tokens, want 7", content, got)
		}
	}
}
