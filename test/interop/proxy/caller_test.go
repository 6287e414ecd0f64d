//go:build interop

package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// patience only turns a hang into a failure.
const patience = time.Minute

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for began := time.Now(); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// openStream asks for a chat stream, with no usage. llama.cpp answers to any model's name.
func openStream(ctx context.Context, url, prompt string, tokens int) (*http.Response, error) {
	body := fmt.Sprintf(`{"model":"sim","messages":[{"role":"user","content":%q}],"max_tokens":%d,"ignore_eos":true,"stream":true}`, prompt, tokens)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.GetBody = nil // so that it cannot be sent twice
	return (&http.Client{Timeout: patience}).Do(request)
}

// streamWhole reads a stream, which must reach its limit and end cleanly, and returns its id.
func streamWhole(ctx context.Context, url, prompt string, tokens int) (id string, err error) {
	response, err := openStream(ctx, url, prompt, tokens)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	events := string(body)
	if !strings.Contains(events, `"finish_reason":"length"`) || !strings.HasSuffix(events, "data: [DONE]\n\n") || strings.Contains(events, `"prompt_tokens"`) {
		return "", fmt.Errorf("want a whole stream with no usage, got %s: %s", response.Status, events)
	}
	return gjson.Get(strings.TrimPrefix(events, "data: "), "id").Str, nil
}
