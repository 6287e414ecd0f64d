package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/tgi"
)

// A responder answers request n, counted from 0. With a status of 0 it hangs.
type responder func(n int, path, body string) (status int, answer string)

func completion(_ int, _, body string) (int, string) {
	words := len(strings.Fields(gjson.Get(body, "messages.0.content").Str))
	return 200, fmt.Sprintf(`{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, 8+words)
}

func uncounted(int, string, string) (int, string) {
	return 200, `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`
}

// failing gives the status to the requests from first to last, and leaves the rest to otherwise.
func failing(status, first, last int, otherwise responder) responder {
	return func(n int, path, body string) (int, string) {
		if n >= first && n <= last {
			return status, "no"
		}
		return otherwise(n, path, body)
	}
}

func newPreflight(t *testing.T, protocol wire.Protocol, respond responder) *Preflight {
	t.Helper()
	var requests atomic.Int64
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			for reader := bufio.NewReader(far); ; {
				req, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				body, _ := io.ReadAll(req.Body) // a failure shows in the next read
				if status, answer := respond(int(requests.Add(1))-1, req.URL.Path, string(body)); status != 0 {
					fmt.Fprintf(far, "HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(answer), answer)
				}
			}
		}()
		return near, nil
	}
	endpoint, err := client.ParseEndpoint("http://server.test", nil)
	if err != nil {
		t.Fatal(err)
	}
	server := client.NewServer(endpoint, client.Access{Transport: transport.Options{Dial: dial}})
	t.Cleanup(server.Close)
	return &Preflight{
		Client:   &client.Client{Server: server, Protocol: protocol, Timeout: time.Minute},
		Workload: newWorkload(t), MaxOutput: 500, Budget: new(Budget),
	}
}

func TestPreflight(t *testing.T) {
	const ever = 99
	for _, test := range []struct {
		name     string
		protocol wire.Protocol
		respond  responder
		statuses []int
		refusal  string
	}{
		{"no counts to calibrate by", openai.Chat{}, uncounted, []int{200}, ""},
		{"a chance failure is retried", openai.Chat{}, failing(503, 0, 1, uncounted), []int{503, 503, 200}, ""},
		{"but not for ever", openai.Chat{}, failing(429, 0, ever, nil), []int{429, 429, 429}, "HTTP 429: no"},
		{"a wrong key is not", openai.Chat{}, failing(401, 0, ever, nil), []int{401}, "HTTP 401: no"},
		{"nor is a timeout", openai.Chat{}, failing(0, 0, ever, nil), []int{0}, "no output within the --timeout of 1m0s"},
		{"a server that worked once is measured", openai.Chat{}, failing(503, 1, ever, completion), []int{200, 503, 503, 503}, ""},
		{"unless the prompt is at fault", openai.Chat{}, failing(400, 1, ever, completion), []int{200, 400}, "HTTP 400: no"},
		{"the protocol adapts", openai.Chat{}, func(n int, path, body string) (int, string) {
			if gjson.Get(body, "max_completion_tokens").Int() != probeOutput {
				return 400, "use max_completion_tokens"
			}
			return uncounted(n, path, body)
		}, []int{400, 200}, ""},
		{"both forms are missing", tgi.Protocol{}, func(_ int, path, _ string) (int, string) { return 404, path }, []int{404, 404}, "HTTP 404: /generate"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPreflight(t, test.protocol, test.respond)
				var message string
				err := p.Run(t.Context())
				if refusal, ok := errors.AsType[*RefusalError](err); ok {
					message = refusal.Error()
				} else if err != nil {
					t.Fatal(err)
				}
				var statuses []int
				for _, r := range p.Records {
					statuses = append(statuses, r.Status)
				}
				check(t, "statuses", statuses, test.statuses)
				check(t, "refusal", message, test.refusal)
			})
		})
	}
}

func TestPreflightCalibratesAndPays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPreflight(t, openai.Chat{}, completion)
		if err := p.Run(t.Context()); err != nil || !p.Workload.Scale().Calibrated {
			t.Fatalf("scale %+v, error %v", p.Workload.Scale(), err)
		}
		used := 0
		for _, r := range p.Records {
			used += r.Input.N + r.Output.N
		}
		check(t, "spent", p.Budget.spent, used)
	})
}

func TestPreflightKeepsToTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPreflight(t, openai.Chat{}, completion)
		p.Budget.Limit = 30
		if err := p.Run(t.Context()); !errors.Is(err, ErrBudget) || len(p.Records) != 1 {
			t.Errorf("%d requests, error %v", len(p.Records), err)
		}
	})
}

func TestPreflightIsInterrupted(t *testing.T) {
	for name, status := range map[string]int{"in a request": 0, "between tries": 503} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(probePause/2, cancel)
			if err := newPreflight(t, openai.Chat{}, failing(status, 1, 99, completion)).Run(ctx); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}
