//go:build interop

package proxy

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// A route is an official client, and a protocol that it speaks.
type route struct {
	Client   string `json:"client"`
	Protocol string `json:"protocol"`
}

func chatRoutes() []route {
	return []route{{"openai", "openai-chat"}, {"openai", "openai-completions"}, {"huggingface_hub", "openai-chat"}}
}

// sharedRoutes are those that both llama.cpp and Ollama serve.
func sharedRoutes() []route {
	return append(chatRoutes(), route{"openai", "openai-responses"}, route{"anthropic", "anthropic"})
}

func ollamaRoutes() []route { return []route{{"ollama", "ollama-chat"}, {"ollama", "ollama-generate"}} }
func tgiRoutes() []route    { return []route{{"huggingface_hub", "tgi"}} }

// A call and its answer are those of ask.py.
type call struct {
	route
	Stream bool   `json:"stream"`
	URL    string `json:"url"`
	Model  string `json:"model"`
}

func (c call) String() string { return fmt.Sprintf("%s/%s/stream=%t", c.Client, c.Protocol, c.Stream) }

type answer struct {
	Text, Source, Error, Message string
	Input, Output                *int
}

// callsTo returns a whole call and then a streamed one, for each route.
func callsTo(url, model string, routes []route) (calls []call) {
	for _, r := range routes {
		calls = append(calls, call{r, false, url, model}, call{r, true, url, model})
	}
	return calls
}

// ask makes the calls one after another, in one process, since the clients are slow to import.
func ask(t *testing.T, calls []call) []answer {
	t.Helper()
	python, err := testbed.Python(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	script, err := filepath.Abs("ask.py")
	if err != nil {
		t.Fatal(err)
	}
	argument, err := json.Marshal(calls)
	if err != nil {
		t.Fatal(err)
	}
	result := harness.Run(t, []string{"HF_HUB_DISABLE_TELEMETRY=1"}, python, "-I", script, string(argument)).WantExit(t, 0)
	return harness.Decode[[]answer](t, result.Stdout)
}

// An exchange is one call through the proxy, beside the same call made directly.
type exchange struct {
	call
	direct, proxied answer
	row             testbed.LedgerRow
}

// compare makes each call both ways. It checks that the text is the same, and that the ledger
// has what the client was told.
func compare(t *testing.T, upstream, model string, routes []route, proxyFlags ...string) []exchange {
	t.Helper()
	proxy := harness.StartProxy(t, upstream, proxyFlags...)
	calls := callsTo(proxy.URL, model, routes)
	answers := ask(t, append(callsTo(upstream, model, routes), calls...))
	rows := harness.FinalRows(t, proxy)
	if len(rows) != len(calls) {
		t.Fatalf("got %d rows for %d calls: %+v\nanswers: %+v", len(rows), len(calls), rows, answers)
	}
	exchanges := make([]exchange, len(calls))
	for i, c := range calls {
		x := exchange{c, answers[i], answers[len(calls)+i], rows[i]}
		if x.direct.Text == "" || x.proxied.Text != x.direct.Text {
			t.Errorf("%v: got %+v through the proxy, and %+v directly", c, x.proxied, x.direct)
		}
		if x.row.Outcome != "ok" || x.row.Protocol != c.Protocol || x.row.Stream != c.Stream {
			t.Errorf("%v: got the row %+v", c, x.row)
		}
		harness.WantEqual(t, c.String()+": the input told, against the ledger's", x.proxied.Input, &x.row.Input.N)
		harness.WantEqual(t, c.String()+": the output told, against the ledger's", x.proxied.Output, &x.row.Output.N)
		exchanges[i] = x
	}
	return exchanges
}
