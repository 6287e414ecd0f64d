package wire_test

import (
	"testing"

	"tokenmeter/internal/wire"
)

func TestIsOverload(t *testing.T) {
	unavailable := func(message string) string { return `{"error":{"message":"` + message + `","code":503}}` }
	for name, c := range map[string]struct {
		status int
		body   string
		want   bool
	}{
		"Anthropic":           {529, "", true},
		"Groq's flex tier":    {498, "", true},
		"vLLM's queue":        {503, unavailable("The engine is currently busy and cannot accept new requests."), true},
		"vLLM's backlog":      {503, unavailable("The engine has reached its prefill token backlog limit."), true},
		"vLLM in a stream":    {200, unavailable("The engine is currently busy and cannot accept new requests."), true},
		"SGLang's queue":      {503, `{"object":"error","message":"The request queue is full.","code":503}`, true},
		"SGLang's wait":       {200, `{"type":"abort","status_code":503,"message":"Request waiting timeout reached."}`, true},
		"Ollama":              {503, `{"error":"server busy, please try again.  maximum pending requests exceeded"}`, true},
		"Dynamo":              {503, `{"message":"Service temporarily overloaded"}`, true},
		"by its code alone":   {503, `{"error":{"message":"Try later.","code":"server_is_overloaded"}}`, true},
		"in a list":           {503, `[{"error":{"code":503,"message":"The model is overloaded.","status":"UNAVAILABLE"}}]`, true},
		"TGI in a stream":     {200, `{"error":{"message":"Model is overloaded","http_status_code":422}}`, true},
		"loading":             {503, unavailable("Loading model"), false},
		"loading in a stream": {200, unavailable("Loading model"), false},
		"a faulted vLLM":      {503, `{"type":"error","error":{"type":"overloaded_error","message":"The engine has faulted."}}`, false},
		"a router alone":      {503, "No available workers (all circuits open or unhealthy)", false},
		"a gateway's page":    {503, "<h1>503 Service Temporarily Unavailable</h1>", false},
		"no body":             {503, "", false},
		"a busy device":       {500, `{"error":"CUDA-capable device(s) is/are busy or unavailable"}`, false},
		"a quoted prompt":     {400, `{"error":"invalid input: the lorry was overloaded"}`, false},
	} {
		if got := wire.IsOverload(c.status, c.body); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
