// Package wiretest drives a protocol's decoder in tests. Every check also proves
// that the result does not depend on where the network splits the body.
package wiretest

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// An Outcome is how decoding ended.
type Outcome string

// The outcomes. OK is the zero value.
const (
	OK         Outcome = ""
	Truncated  Outcome = "truncated"
	Malformed  Outcome = "malformed"
	Failed     Outcome = "failed"     // the server reported an error
	Overloaded Outcome = "overloaded" // and said that it had no room
	Unknown    Outcome = "unknown"    // an error that no decoder may return
)

// A Result is what a caller learns from one response.
type Result struct {
	Text, Reasoning, ToolCall string
	Outputs                   int  // the deltas that carried output
	Whole                     bool // not streamed
	Finish                    string
	Usage                     wire.Usage
	Timings                   wire.Timings
	Unread                    wire.Unread
	Vectors                   int
	Outcome                   Outcome
	Message                   string // the server's words, or the problem of a malformed response
}

// A Case is a response and what it should decode to.
type Case struct {
	Name   string
	Header http.Header
	Body   string
	Want   Result
}

// Run checks each case in a subtest: in one piece, in small pieces, and cut in
// two at every byte. A body over 16 KiB gets only a few sizes of piece.
func Run(t *testing.T, p wire.Protocol, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			body := []byte(c.Body)
			whole := decode(p, c.Header, body)
			if diff := cmp.Diff(c.Want, whole.Result); diff != "" {
				t.Fatalf("in one piece (-want +got):\n%.4000s", diff)
			}
			sizes := []int{1021, 64 << 10}
			if len(body) <= 16<<10 {
				sizes = []int{1, 7}
				for at := range body {
					agree(t, whole, decode(p, c.Header, body[:at], body[at:]), "split at", at)
				}
			}
			for _, size := range sizes {
				agree(t, whole, decode(p, c.Header, slices.Collect(slices.Chunk(body, size))...), "pieces of", size)
			}
		})
	}
}

// RunCuts checks that a body is no success if it is cut anywhere before its first
// mention of end, the mark of a finished answer.
func RunCuts(t *testing.T, p wire.Protocol, body, end string) {
	t.Helper()
	before, _, found := strings.Cut(body, end)
	if !found {
		t.Fatalf("the body has no %s", end)
	}
	for at := range len(before) + 1 {
		if got := decode(p, nil, []byte(body[:at])); got.Outcome != Truncated && got.Outcome != Malformed {
			t.Fatalf("cut after %q: outcome %q, want truncated or malformed", body[:at], got.Outcome)
		}
	}
}

// CheckEncode checks the call for a request, and that the protocol's traits are true of it.
func CheckEncode(t *testing.T, p wire.Protocol, req wire.Request, path, body string) {
	t.Helper()
	call, err := wire.Build(p, req, nil)
	if err != nil || call.Route.Path != path || string(call.Body) != body {
		t.Fatalf("got %s %s, %v\nwant %s %s", call.Route.Path, call.Body, err, path, body)
	}
	traits := p.Traits()
	if !slices.Contains(traits.Routes, call.Route) {
		t.Errorf("%s does not list its route %+v", traits.Name, call.Route)
	}
	for field, want := range map[string]bool{traits.StreamField: req.Stream, traits.ForceField: req.ForceLength} {
		if got := gjson.Get(body, field); field != "" && got.Bool() != want {
			t.Errorf("%s is %q, want %t", field, got.Raw, want)
		}
	}
	holdsLimit := func(field string) bool { return gjson.Get(body, field).Int() == int64(req.MaxTokens) }
	if !traits.Embeds && !slices.ContainsFunc(traits.LimitFields, holdsLimit) {
		t.Errorf("none of %q holds the limit", traits.LimitFields)
	}
}

// Fuzz checks, from the cases' bodies on, that no body panics, gives an error of
// no known kind, or decodes differently in pieces.
func Fuzz(f *testing.F, p wire.Protocol, seeds []Case) {
	f.Helper()
	for i, c := range seeds {
		f.Add([]byte(c.Body), uint8(i))
	}
	f.Fuzz(func(t *testing.T, body []byte, extra uint8) {
		whole := decode(p, nil, body)
		if whole.Outcome == Unknown {
			t.Fatalf("an error of no known kind: %s", whole.Error)
		}
		for _, size := range []int{1, 2 + int(extra)} {
			agree(t, whole, decode(p, nil, slices.Collect(slices.Chunk(body, size))...), "pieces of", size)
		}
	})
}

// Events frames each payload as a server-sent event.
func Events(payloads ...string) string {
	return "data: " + strings.Join(payloads, "\n\ndata: ") + "\n\n"
}

// Lines frames each payload as a line.
func Lines(payloads ...string) string { return strings.Join(payloads, "\n") + "\n" }

// A transcript adds to a Result the details that must also agree between splits.
type transcript struct {
	Result
	Deltas []wire.Delta
	Reply  wire.Reply
	Error  string
}

func agree(t *testing.T, whole, pieces transcript, how string, n int) {
	if !reflect.DeepEqual(whole, pieces) { // cmp.Diff is too slow for every split
		t.Helper()
		t.Fatalf("%s %d (-one piece +pieces):\n%.4000s", how, n, cmp.Diff(whole, pieces))
	}
}

func decode(p wire.Protocol, header http.Header, pieces ...[]byte) transcript {
	var got transcript
	decoder := wire.NewDecoder(p, header, func(delta wire.Delta) {
		got.Deltas = append(got.Deltas, delta)
		got.Text += delta.Text
		got.Reasoning += delta.Reasoning
		got.ToolCall += delta.ToolCall
		if delta.IsOutput() {
			got.Outputs++
		}
	})
	if err := push(decoder, pieces); err != nil {
		got.Error = err.Error()
		got.Outcome, got.Message = classify(err)
	}
	got.Reply = *decoder.Reply()
	got.Whole = !decoder.Streamed() && len(got.Deltas) > 0
	got.Finish, got.Usage, got.Timings = got.Reply.FinishReason, got.Reply.Usage, got.Reply.Timings
	got.Vectors, got.Unread = got.Reply.Vectors, got.Reply.Unread
	return got
}

// push wipes its buffer after every piece, as a read loop would overwrite it.
func push(decoder *wire.Decoder, pieces [][]byte) error {
	var buffer []byte
	for _, piece := range pieces {
		buffer = append(buffer[:0], piece...)
		if err := decoder.Push(buffer); err != nil {
			return err
		}
		clear(buffer)
	}
	return decoder.Close()
}

func classify(err error) (Outcome, string) {
	if failure, ok := errors.AsType[*wire.ServerError](err); ok {
		if failure.Overloaded {
			return Overloaded, failure.Message
		}
		return Failed, failure.Message
	}
	if malformed, ok := errors.AsType[*wire.MalformedError](err); ok {
		return Malformed, malformed.Problem
	}
	if errors.Is(err, wire.ErrTruncated) {
		return Truncated, ""
	}
	return Unknown, err.Error()
}
