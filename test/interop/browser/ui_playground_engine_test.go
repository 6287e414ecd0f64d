//go:build interop

package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	hostileMarkup   = `<img src=x onerror=alert(1)><script>alert(2)</script>`
	longAnswerWords = 20_000
)

// A scriptedEngine speaks OpenAI's chat protocol. The last message chooses what it does.
type scriptedEngine struct {
	// tokenPeriod paces the long answers.
	tokenPeriod time.Duration
	cancelled   chan struct{}
	attempts    atomic.Int32
}

func startScriptedEngine(t *testing.T, tokenPeriod time.Duration) string {
	t.Helper()
	engine := &scriptedEngine{tokenPeriod: tokenPeriod, cancelled: make(chan struct{}, 16)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", engine.chat)
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"object":"list","data":[{"id":%q}]}`, hostileMarkup)
	})
	mux.HandleFunc("GET /picture.png", func(http.ResponseWriter, *http.Request) { t.Error("the page loaded an image") })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func (e *scriptedEngine) chat(w http.ResponseWriter, r *http.Request) {
	var body struct{ Messages []struct{ Content string } }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || len(body.Messages) == 0 {
		http.Error(w, `{"error":{"message":"messages are required"}}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	write := func(pieces ...string) {
		for _, piece := range pieces {
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":%q}}]}`+"\n\n", piece)
		}
		_ = http.NewResponseController(w).Flush() // a reader that has left is no error here
	}

	switch command := body.Messages[len(body.Messages)-1].Content; command {
	case "refuse":
		http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, hostileMarkup), http.StatusInternalServerError)
		return
	case "die":
		write("the ", "text ", "so ", "far")
		panic(http.ErrAbortHandler)
	case "hang":
		write("the ", "text ", "so ", "far")
		<-r.Context().Done()
		e.cancelled <- struct{}{}
		return
	case "await three cancellations":
		for range 3 {
			select {
			case <-e.cancelled:
			case <-r.Context().Done():
				return
			}
		}
		write("All three.")
	case "literal":
		write(strings.SplitAfter(strings.Join(literalLines(), "\n\n"), " ")...)
	case "finish once":
		switch e.attempts.Add(1) {
		case 1:
			write("the first answer")
		case 2:
			panic(http.ErrAbortHandler)
		default:
			write("another start")
			<-r.Context().Done()
			return
		}
	case "markdown":
		write(strings.SplitAfter(hostileMarkdown("http://"+r.Host), " ")...)
	case "tangle":
		write(strings.Repeat(">", 20_000), "\n\n", strings.Repeat("*a [b ", 3000))
	default:
		start := time.Now()
		for i := range longAnswerWords {
			time.Sleep(time.Until(start.Add(time.Duration(i) * e.tokenPeriod)))
			write(longAnswerToken(command, i))
		}
	}
	fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
}

// literalLines are to be shown as they are written, though Markdown would find marks in them.
func literalLines() []string {
	return []string{
		"5~10 ms and 20~30 ms", "2*3*4", "2**10 and 3**5", "(a+b)*(c+d)*e", "src/*/tests/*.go", "__init__.py", ".*a.*",
		"see [1]", "[1]: https://example.com", "[1]: https://example.org", "handlers[i](event)", `\\host\share and \(x\.y\)`,
		"| a |\n|---|\n| 1 | lost |",
	}
}

func hostileMarkdown(origin string) string {
	return strings.Join([]string{
		"<think>pondering</think># fish &amp; chips",
		hostileMarkup,
		"Inline " + hostileMarkup + " and <style>*{display:none}</style>",
		"![a picture](" + origin + "/picture.png) [safe](" + origin + "/safe)",
		"[a](javascript:alert(3)) [b](JaVa&#83;cript:alert(4)) [c](data:text/html,x) [d](/api/session) <javascript:alert(5)>",
		"| a | b |\n|---|--:|\n| 1 | 2 |",
		"- [x] done\n- **bold** and `code`",
		"```python\ndef f():\n    return '<b>'\n```",
		"```\"><img/src=x>\nplain\n```",
	}, "\n\n")
}

// longAnswerToken holds the word "w" and i. The shape is "paragraph" or "code" for one huge
// block, and anything else for prose with lists around a long listing.
func longAnswerToken(shape string, i int) string {
	word := fmt.Sprintf("w%d", i)
	codeFrom, codeTo := longAnswerWords/2, longAnswerWords/2+2000
	if shape == "code" {
		codeFrom, codeTo = 0, longAnswerWords-1
	}
	switch {
	case shape == "paragraph":
		return word + " "
	case i == codeFrom:
		return "\n\n```python\n" + word + " = "
	case i == codeTo:
		return word + "\n```\n\n"
	case i > codeFrom && i < codeTo:
		return fmt.Sprintf([]string{"%s = ", "%s(", "'%s', ", "%s) if ", "%s else None # ", "%s\n"}[(i-codeFrom)%6], word)
	case i%100 == 0:
		return "\n\n" + word + " "
	case i%100 >= 70 && i%10 == 0:
		return "\n- **" + word + "** "
	}
	return word + " "
}
