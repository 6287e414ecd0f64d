package wiretest

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tokenmeter/internal/wire"
)

// The counts that an editor is given. Label follows them in the object that it writes.
const (
	Input  = 70
	Output = 30
	Label  = `"` + wire.SourceKey + `":"estimate"`
)

// A Relayer is a protocol that a proxy can relay.
type Relayer interface {
	wire.Protocol
	wire.Relayer
}

// An Ask is a wire.Ask in a form that is easy to write down.
type Ask struct {
	Model, Chat              string
	Stream, Several, Partial bool
	Texts                    []string
	TokenIDs                 int
	Sent                     string // the request as the editor changed it, if it did
	Foreign                  bool   // the request is another protocol's
}

// An AskCase is a request, and what it asks for. An empty Path is the protocol's first route.
type AskCase struct {
	Name, Path, Request string
	Want                Ask
}

// RunAsks checks each case in a subtest.
func RunAsks(t *testing.T, p Relayer, cases []AskCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			got := Ask{Foreign: true}
			if ask, editor, ok := p.Relay(routeOf(p, c.Path), gjson.Parse(c.Request)); ok {
				got = Ask{
					Model: ask.Model, Chat: string(ask.Chat), Stream: ask.Stream, Several: ask.Several, Partial: ask.Partial,
					Texts: ask.Texts, TokenIDs: ask.TokenIDs, Sent: string(editor.Request([]byte(c.Request))),
				}
			}
			if diff := cmp.Diff(c.Want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func routeOf(p wire.Protocol, path string) wire.Route {
	if path == "" {
		return p.Traits().Routes[0]
	}
	return wire.Route{Path: path}
}

// A RelayCase is an exchange with an engine. An empty Path is the protocol's first route.
type RelayCase struct {
	Name, Path, Request, Response string
	// Want is what the caller gets, if that is not Response.
	Want string
	// Meter, if set, is what the proxy reads in Response.
	Meter *Result
}

// RunRelays checks each case in a subtest. Where counts were written, it also checks that
// a second proxy would read them and find nothing to add.
func RunRelays(t *testing.T, p Relayer, cases []RelayCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			got, want := relay(t, p, c), c.Want
			if want == "" {
				want = c.Response
			}
			if got.body != want {
				t.Fatalf("got\n%s\nwant\n%s", got.body, want)
			}
			if diff := cmp.Diff(c.Meter, &got.meter); c.Meter != nil && diff != "" {
				t.Errorf("metered (-want +got):\n%s", diff)
			}
			if !strings.Contains(got.body, Label) {
				return
			}
			c.Response = got.body
			again := relay(t, p, c)
			if usage := again.meter.Usage; again.body != got.body || usage.Input == nil || (usage.Output == nil && !p.Traits().Embeds) {
				t.Errorf("a second proxy read %s and sent\n%s", cmp.Diff(wire.Usage{}, usage), again.body)
			}
		})
	}
}

// RunCaptures relays the answers that match a pattern, all of which have counts. Each must
// pass unchanged, and get ours once the keys that hold its own are taken out.
func RunCaptures(t *testing.T, p Relayer, request string, dir fs.FS, pattern string, keys ...string) {
	t.Helper()
	names, err := fs.Glob(dir, pattern+".txt")
	if err != nil || len(names) == 0 {
		t.Fatalf("no capture matches %s: %v", pattern, err)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			_, _, body := ReadCapture(t, dir, strings.TrimSuffix(name, ".txt"))
			original := relay(t, p, RelayCase{Request: request, Response: body})
			if original.body != body || original.counted > 0 {
				t.Errorf("after %d counts, it became\n%s", original.counted, original.body)
			}
			filled := relay(t, p, RelayCase{Request: request, Response: without(t, body, keys)}).body
			want, got := original.meter, decode(p, nil, []byte(filled))
			if got.Text != want.Text || got.Outcome != OK || strings.Count(filled, Label) != 1 ||
				!cmp.Equal(wire.Usage{Input: got.Usage.Input, Output: got.Usage.Output}, Usage(Input, Output)) {
				t.Errorf("without its counts, it became\n%s", filled)
			}
		})
	}
}

// without deletes keys from the JSON on each line.
func without(t *testing.T, body string, keys []string) string {
	t.Helper()
	var out strings.Builder
	for line := range strings.Lines(body) {
		start, end := strings.IndexByte(line, '{'), strings.LastIndexByte(line, '}')+1
		if start >= 0 {
			data := line[start:end]
			for _, key := range keys {
				var err error
				if data, err = sjson.Delete(data, key); err != nil {
					t.Fatal(err)
				}
			}
			line = line[:start] + data + line[end:]
		}
		out.WriteString(line)
	}
	return out.String()
}

// CheckMiddle checks that an event in the middle of a stream costs no allocation.
func CheckMiddle(t *testing.T, p Relayer, request, event string) {
	t.Helper()
	_, editor, _ := p.Relay(routeOf(p, ""), gjson.Parse(request))
	editor.Request([]byte(request))
	data, reply := []byte(event), &wire.Reply{}
	if n := testing.AllocsPerRun(10, func() { editor.Event(data, reply, nil) }); n > 0 {
		t.Errorf("%v allocations for %s", n, event)
	}
}

// CheckFailure checks the body of a 502, and that any message survives in any status.
func CheckFailure(t *testing.T, p Relayer, want string) {
	t.Helper()
	if got := p.Failure(502, "down"); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	const message = "a \"quote\", \\ \x01\n<é>"
	for _, status := range []int{400, 413, 429, 503, 504} {
		if body := p.Failure(status, message); wire.ErrorMessage(string(body)) != message {
			t.Errorf("status %d: %s", status, body)
		}
	}
}

// FuzzRelay checks, from the cases on, that nothing panics and that valid JSON stays valid.
func FuzzRelay(f *testing.F, p Relayer, asks []AskCase, relays []RelayCase) {
	f.Helper()
	for _, c := range asks {
		f.Add(c.Request, relays[0].Response)
	}
	for _, c := range relays {
		f.Add(c.Request, c.Response)
		for _, odd := range []string{`null`, `[]`, `[7]`, `"a"`, ` {} `, `{"usage":7,"details":[],"output":"a","meta_info":true,"response":[]}`} {
			f.Add(c.Request, odd)
		}
	}
	f.Fuzz(func(t *testing.T, request, response string) {
		body, err := wire.ParseObject(request)
		if err != nil {
			return
		}
		for _, route := range p.Traits().Routes {
			ask, editor, ok := p.Relay(route, body)
			if !ok {
				continue
			}
			relay(t, p, RelayCase{Path: route.Path, Request: request, Response: response})
			checkValid(t, []byte(request), ask.Chat, editor.Request([]byte(request)))
			// Whatever the parser made of it, which an editor must not rely on.
			data := []byte(response)
			count := func() (wire.Counts, bool) { return wire.Counts{Input: Input, Output: Output}, true }
			checkValid(t, data, editor.Whole(data, count))
			for _, event := range [][]byte{data, nil} {
				events, _ := editor.Event(event, &wire.Reply{Complete: true, FinishReason: "stop"}, count)
				checkValid(t, data, events...)
			}
		}
	})
}

func checkValid(t *testing.T, source []byte, edits ...[]byte) {
	t.Helper()
	for _, edited := range edits {
		if edited != nil && gjson.ValidBytes(source) && !gjson.ValidBytes(edited) {
			t.Fatalf("%q became %q", source, edited)
		}
	}
}

type relayed struct {
	body    string
	meter   Result
	counted int // the times that counts were asked for
}

// relay does what a proxy does, for a stream with each event's data on one line.
func relay(t *testing.T, p Relayer, c RelayCase) (got relayed) {
	t.Helper()
	ask, editor, ok := p.Relay(routeOf(p, c.Path), gjson.Parse(c.Request))
	if !ok {
		t.Fatalf("%s is not its request", c.Request)
	}
	editor.Request([]byte(c.Request))
	got.meter = decode(ask.Protocol, nil, []byte(c.Response)).Result
	failed := got.meter.Outcome != OK
	count := func() (wire.Counts, bool) {
		got.counted++
		return wire.Counts{Input: Input, Output: Output, Source: "estimate"}, !failed
	}
	if json.Valid([]byte(c.Response)) {
		if got.body = string(editor.Whole([]byte(c.Response), count)); got.body == "" {
			got.body = c.Response
		}
		return got
	}

	prefix, end := "data: ", "\n\n"
	if p.Traits().Framing == wire.JSONLines {
		prefix, end = "", "\n"
	}
	var out strings.Builder
	decoder := wire.NewDecoder(ask.Protocol, nil, func(wire.Delta) {})
	edit := func(frame, head string, data []byte) {
		kept := bytes.Clone(data)
		events, changed := editor.Event(data, decoder.Reply(), count)
		if !bytes.Equal(data, kept) {
			t.Fatalf("the editor altered %s", kept)
		}
		if !changed {
			out.WriteString(frame)
		}
		for _, event := range events {
			out.WriteString(head + prefix + string(event) + end)
		}
		clear(data) // as the next read would overwrite it
	}
	for frame := range strings.SplitAfterSeq(c.Response, end) {
		_ = decoder.Push([]byte(frame)) // the outcome is known already
		if head, data, found := strings.Cut(strings.TrimSuffix(frame, end), prefix); found && data != "" {
			edit(frame, head, []byte(data))
		} else {
			out.WriteString(frame)
		}
	}
	if !decoder.Reply().Ended {
		edit("", "", nil)
	}
	got.body = out.String()
	return got
}
