//go:build interop

package proxy

import (
	"net"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

func TestClientsGetWhatTheEngineSaid(t *testing.T) {
	for _, engine := range []struct {
		name, model string
		start       func(*testing.T) string
		routes      []route
	}{
		{"llama.cpp", "tiny", func(t *testing.T) string { return harness.StartLlama(t, testbed.Tiny) }, sharedRoutes()},
		{"ollama", "tiny:latest", func(t *testing.T) string { return harness.StartOllama(t, testbed.Tiny) }, append(sharedRoutes(), ollamaRoutes()...)},
		// Neither real engine serves TGI's protocol.
		{"sim", "sim", func(t *testing.T) string { return harness.StartSim(t, "--engine", "tgi") }, tgiRoutes()},
	} {
		t.Run(engine.name, func(t *testing.T) {
			for _, x := range compare(t, engine.start(t), engine.model, engine.routes) {
				wantKept(t, x.String()+": input", x.direct.Input, x.row.Input)
				wantKept(t, x.String()+": output", x.direct.Output, x.row.Output)
			}
		})
	}
}

// wantKept checks that a count which the engine gave, if it did, was not replaced.
func wantKept(t *testing.T, what string, direct *int, got testbed.Tokens) {
	t.Helper()
	if direct != nil {
		harness.WantEqual(t, what, got, testbed.Tokens{N: *direct, Source: "server"})
	}
}

// This engine counts a whole answer but not a stream, so the one vouches for the other.
func TestClientsAcceptATokenizersCounts(t *testing.T) {
	weights, err := testbed.Tiny.File(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	exchanges := compare(t, harness.StartLlamaCppPython(t, testbed.Tiny), "tiny", chatRoutes(), "--tokenizer", weights)
	exact := 0
	for pair := range slices.Chunk(exchanges, 2) {
		whole, stream := pair[0], pair[1]
		wantInserted(t, stream)
		// On a busy machine a count may come too late, and is then rightly an estimate.
		if stream.proxied.Source != "estimate" {
			exact++
			harness.WantEqual(t, stream.String()+": input", stream.proxied.Input, whole.direct.Input)
			harness.WantEqual(t, stream.String()+": output", stream.proxied.Output, whole.direct.Output)
		}
	}
	if exact == 0 {
		t.Errorf("the tokenizer counted nothing: %+v", exchanges)
	}
}

func TestClientsAcceptEstimates(t *testing.T) {
	routes := append(chatRoutes(), route{"openai", "openai-responses"})
	for _, x := range compare(t, harness.StartSim(t, "--omit-usage"), "sim", routes) {
		wantInserted(t, x)
		harness.WantEqual(t, x.String()+": source", x.proxied.Source, "estimate")
	}
}

func wantInserted(t *testing.T, x exchange) {
	t.Helper()
	if x.direct.Input != nil || x.direct.Output != nil {
		t.Errorf("%v: the engine gave counts itself, so the proxy's are not tested", x.call)
	}
	want := "tokenizer"
	if x.row.Input.Source == "estimate" || x.row.Output.Source == "estimate" {
		want = "estimate"
	}
	if x.proxied.Source != want || x.row.Input.N == 0 || x.row.Output.N == 0 {
		t.Errorf("%v: the client saw the label %q on the counts of %+v", x.call, x.proxied.Source, x.row)
	}
}

func TestClientsRaiseTheirOwnErrorsForADeadUpstream(t *testing.T) {
	want := map[route]string{
		{"openai", "openai-chat"}:          "openai.InternalServerError",
		{"openai", "openai-completions"}:   "openai.InternalServerError",
		{"openai", "openai-responses"}:     "openai.InternalServerError",
		{"anthropic", "anthropic"}:         "anthropic.InternalServerError",
		{"ollama", "ollama-chat"}:          "ollama.ResponseError",
		{"ollama", "ollama-generate"}:      "ollama.ResponseError",
		{"huggingface_hub", "openai-chat"}: "huggingface_hub.HfHubHTTPError",
		{"huggingface_hub", "tgi"}:         "huggingface_hub.GenerationError",
	}
	proxy := harness.StartProxy(t, refusingURL(t))
	calls := callsTo(proxy.URL, "tiny", slices.Concat(sharedRoutes(), ollamaRoutes(), tgiRoutes()))
	for i, got := range ask(t, calls) {
		harness.WantEqual(t, calls[i].String(), got.Error, want[calls[i].route])
		harness.WantText(t, got.Message, "the upstream server did not answer")
	}
	var rows []testbed.LedgerRow
	for _, c := range calls {
		rows = append(rows, testbed.LedgerRow{Protocol: c.Protocol, Outcome: "connect", Stream: c.Stream})
	}
	harness.WantEqual(t, "rows", harness.FinalRows(t, proxy), rows, cmpopts.IgnoreFields(testbed.LedgerRow{}, "Caller"))
}

// refusingURL returns the near end of a connection. Nothing listens there, and unlike the
// port of a stopped server, no other process can take it.
func refusingURL(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return "http://" + conn.LocalAddr().String()
}
