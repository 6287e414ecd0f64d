package wire_test

import (
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/sse"
	"tokenmeter/internal/wire/wiretest"
)

const (
	textLine = `{"response":"x","done":false}`
	lastLine = `{"response":"y","done":true}`
)

func lineCases() []wiretest.Case {
	type result = wiretest.Result
	lines := wiretest.Lines
	both := result{Text: "xy", Outputs: 2}
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Outcome: outcome, Message: message}
	}
	return []wiretest.Case{
		{Name: "LF", Body: lines(textLine, lastLine), Want: both},
		{Name: "CRLF", Body: textLine + "\r\n" + lastLine + "\r\n", Want: both},
		{Name: "blank lines and a byte order mark", Body: "\ufeff" + lines("", textLine, "", " \t", lastLine), Want: both},
		{Name: "no last line end", Body: textLine + "\n" + lastLine, Want: both},
		{Name: "bytes after the end", Body: lines(textLine, lastLine, "{oops"), Want: both},
		{Name: "as events, through a gateway", Body: wiretest.Events(textLine, lastLine), Want: both},
		{Name: "one line is an event", Body: lines(lastLine), Want: result{Text: "y", Outputs: 1}},
		{Name: "one line without its end is whole", Body: lastLine, Want: result{Text: "y", Outputs: 1, Whole: true}},
		{Name: "indented JSON is whole", Body: "{\n \"response\": \"y\",\n \"done\": true\n}\n", Want: result{Text: "y", Outputs: 1, Whole: true}},
		{Name: "cut between lines", Body: lines(textLine), Want: afterX(wiretest.Truncated, "")},
		{Name: "cut inside a line", Body: lines(textLine) + lastLine[:9], Want: afterX(wiretest.Truncated, "")},
		{Name: "a bad line", Body: lines(textLine, "oops", lastLine), Want: afterX(wiretest.Malformed, "invalid JSON")},
		{Name: "a bad first line", Body: lines("{oops", lastLine), Want: result{Outcome: wiretest.Malformed, Message: "invalid JSON"}},
		{Name: "an error without its line end", Body: lines(textLine) + `{"error":"no"}`, Want: afterX(wiretest.Failed, "no")},
		{Name: "empty", Want: result{Outcome: wiretest.Truncated}},
		{Name: "a page", Body: "Ollama is running", Want: result{Outcome: wiretest.Malformed, Message: "neither JSON nor an event stream"}},
	}
}

func TestLines(t *testing.T) { wiretest.Run(t, ollama.Generate{}, lineCases()) }

func FuzzLines(f *testing.F) { wiretest.Fuzz(f, ollama.Generate{}, lineCases()) }

func TestALineIsBounded(t *testing.T) {
	wiretest.Run(t, ollama.Generate{}, []wiretest.Case{{
		Name: "an endless line", Body: wiretest.Lines(textLine) + strings.Repeat("z", sse.MaxEventSize+1),
		Want: wiretest.Result{Text: "x", Outputs: 1, Outcome: wiretest.Malformed, Message: sse.ErrTooLarge.Error()},
	}})
}

func TestALineIsEmittedByThePushThatEndsIt(t *testing.T) {
	var text string
	decoder := wire.NewDecoder(ollama.Generate{}, nil, func(d wire.Delta) { text += d.Text })
	for _, step := range []struct {
		push, text string
		trailing   bool
	}{
		{textLine, "", false},
		{"\n", "x", false},
		{textLine + "\n" + textLine[:5], "xx", true},
		{textLine[5:] + "\n", "xxx", false},
		{"\n", "xxx", true},
	} {
		if err := decoder.Push([]byte(step.push)); err != nil || text != step.text || decoder.Trailing() != step.trailing {
			t.Fatalf("after %q: text %q, trailing %t, %v; want %q, %t", step.push, text, decoder.Trailing(), err, step.text, step.trailing)
		}
	}
}
