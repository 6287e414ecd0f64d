//go:build interop

package agreement

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

// A witness is a relay that reads the answers for itself, with none of the product's code.
type witness struct {
	url string

	mu sync.Mutex
	// answers has those to each prompt, in order.
	answers map[string][]answer
}

// An answer is a text without its spaces. It is cut if the token limit ended it.
type answer struct {
	text string
	cut  bool
}

// agrees follows the manual: the same text in other tokens meets the limit elsewhere, even inside a character.
func (a answer) agrees(b answer) bool {
	return a.text == b.text || a.cut && strings.HasPrefix(b.text, a.text) || b.cut && strings.HasPrefix(a.text, b.text)
}

// The prompts that count are numbered, and the probes are not.
var numbered = regexp.MustCompile(`^\d+\) `)

func startWitness(t *testing.T, upstream string) *witness {
	t.Helper()
	address, err := url.Parse(upstream)
	if err != nil {
		t.Fatal(err)
	}
	w := &witness{answers: map[string][]answer{}}
	// llama.cpp closes a connection after a stream, without saying so.
	transport := &http.Transport{DisableKeepAlives: true}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(request))
		prompt := gjson.GetBytes(request, "messages.0.content").Str
		relay := httputil.NewSingleHostReverseProxy(address)
		relay.Transport = transport
		relay.ModifyResponse = func(response *http.Response) error {
			stream, err := io.ReadAll(response.Body)
			_ = response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(stream))
			if numbered.MatchString(prompt) {
				w.note(prompt, string(stream))
			}
			return err
		}
		relay.ServeHTTP(out, r)
	}))
	t.Cleanup(server.Close)
	w.url = server.URL
	return w
}

// note reads OpenAI's events and Ollama's lines.
func (w *witness) note(prompt, stream string) {
	var text strings.Builder
	var ending string
	for line := range strings.Lines(stream) {
		event := gjson.Parse(strings.TrimPrefix(line, "data: "))
		text.WriteString(event.Get("choices.0.delta.content").Str + event.Get("message.content").Str)
		ending += event.Get("choices.0.finish_reason").Str + event.Get("done_reason").Str
	}
	a := answer{strings.Join(strings.Fields(text.String()), ""), ending == "length"}
	if a.cut {
		a.text = strings.TrimRight(a.text, "\uFFFD")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers[prompt] = append(w.answers[prompt], a)
}

// countAgreement returns figures by the names that check gives them.
func countAgreement(baseline, server *witness) map[string]int64 {
	baseline.mu.Lock()
	defer baseline.mu.Unlock()
	server.mu.Lock()
	defer server.mu.Unlock()
	counts := map[string]int64{"prompts": 0, "agreed": 0, "baseline_repeated": 0, "server_repeated": 0}
	count := func(name string, answers ...answer) {
		if !slices.ContainsFunc(answers, func(later answer) bool { return !answers[0].agrees(later) }) {
			counts[name]++
		}
	}
	for prompt, old := range baseline.answers {
		counts["prompts"]++
		count("agreed", old[0], server.answers[prompt][0])
		count("baseline_repeated", old...)
		count("server_repeated", server.answers[prompt]...)
	}
	return counts
}
