//go:build interop

package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

func TestEveryRouteOfVLLMThatGivesUsageIsMetered(t *testing.T) {
	const messages = `[{"role":"user","content":"Count."}]`
	const chat = `"model":"smol","max_tokens":4,"ignore_eos":true,"messages":`
	proxy := harness.StartProxy(t, harness.StartVLLM(t, testbed.StandIn{}, "--enable-scale-out"))
	post := func(path, body string) gjson.Result {
		t.Helper()
		response, err := http.Post(proxy.URL+path, "application/json", strings.NewReader(body))
		must.Succeed(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		must.Succeed(t, err)
		if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Request.URL.String(), proxy.URL) {
			t.Fatalf("%s got %s from %s: %s", path, response.Status, response.Request.URL, answer)
		}
		return gjson.ParseBytes(answer)
	}

	type row struct {
		Protocol      string
		Input, Output testbed.Tokens
	}
	var want []row
	for _, request := range []struct{ path, body, protocol string }{
		{"/invocations", `{` + chat + messages + `}`, "/invocations"},
		{"/v1/chat/completions/batch", `{` + chat + `[` + messages + `,` + messages + `]}`, "/v1/chat/completions/batch"},
		{"/inference/v1/generate", `{"model":"smol","token_ids":[1,2,3],"sampling_params":{"max_tokens":4}}`, "/inference/v1/generate"},
		// vLLM redirects this to its own address.
		{"/v1/chat/completions/", `{` + chat + messages + `}`, "openai-chat"},
	} {
		usage := post(request.path, request.body).Get("usage")
		count := func(key string) testbed.Tokens { return testbed.Tokens{N: int(usage.Get(key).Int()), Source: "server"} }
		want = append(want, row{request.protocol, count("prompt_tokens"), count("completion_tokens")})
	}
	post("/invocations", `{"stream":true,`+chat+messages+`}`)
	want = append(want, want[len(want)-1])
	post("/tokenize", `{"prompt":"Count."}`)

	var got []row
	for _, r := range harness.FinalRows(t, proxy) {
		got = append(got, row{r.Protocol, r.Input, r.Output})
	}
	harness.WantEqual(t, "rows", got, want)
}
