package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/client"
	"tokenmeter/internal/transport"
)

const (
	key = "CANARY-123"
	// hang is a response that never comes.
	hang = "hang"
)

// pages maps a path, or "*" for any other, to a raw response.
type pages map[string]string

func capture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func respond(status int, body string) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
}

func listing(id, owner string) string {
	return respond(200, `{"data":[{"id":"`+id+`","owned_by":"`+owner+`","aliases":null}]}`)
}

func models(ids ...string) (list []Model) {
	for _, id := range ids {
		list = append(list, Model{ID: id, Label: id})
	}
	return list
}

// A site is a server in memory, which notes what it is asked.
type site struct {
	pages pages
	mu    sync.Mutex
	asked []string
}

func (s *site) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		req, err := http.ReadRequest(bufio.NewReader(far))
		if err != nil {
			return
		}
		s.mu.Lock()
		s.asked = append(s.asked, req.Method+" "+req.URL.Path)
		s.mu.Unlock()
		for _, response := range []string{s.pages[req.URL.Path], s.pages["*"], respond(404, "not found")} {
			if response == hang {
				break
			} else if response != "" {
				fmt.Fprint(far, response)
				break
			}
		}
		_, _ = io.Copy(io.Discard, far) // until the client leaves
	}()
	return near, nil
}

func detect(ctx context.Context, t *testing.T, options transport.Options) (Info, error) {
	t.Helper()
	endpoint, err := client.ParseEndpoint("http://server.test", nil)
	if err != nil {
		t.Fatal(err)
	}
	server := client.NewServer(endpoint, client.Access{APIKey: key, Transport: options})
	defer server.Close()
	return Detect(ctx, server)
}

func TestDetect(t *testing.T) {
	llama := Engine{Name: "llama.cpp", ForcesLength: true, AnswersAnyModel: true}
	vllm := Engine{Name: "vLLM", ForcesLength: true}
	tgi := Engine{Name: "TGI", Protocol: "tgi", AnswersAnyModel: true}
	tgiInfo := respond(200, `{"model_id":"org/m","router":"text-generation-router","version":"3.3.4"}`)
	const everyProbe = "/api/version /info"

	for _, test := range []struct {
		name   string
		pages  pages
		want   Info
		probes string // after /v1/models
		takes  time.Duration
	}{
		{name: "llama.cpp", probes: "/props",
			pages: pages{"/v1/models": capture(t, "llama.cpp/v1-models"), "/props": capture(t, "llama.cpp/props")},
			want:  Info{llama, "b1-3c585b3", []Model{{"tiny", "tiny", []string{"tiny"}}}, 512}},
		{name: "llama.cpp, still loading", probes: "/props",
			pages: pages{"*": "HTTP/1.1 503 X\r\nServer: llama.cpp\r\nContent-Length: 0\r\n\r\n"}, want: Info{Engine: llama}},
		{name: "Ollama", probes: "/api/version",
			pages: pages{"/v1/models": capture(t, "ollama/v1-models"), "/api/version": capture(t, "ollama/api-version")},
			want:  Info{Engine{Name: "Ollama"}, "0.24.0", models("eos:latest", "slow:latest", "tiny:latest", "utf8:latest"), 0}},
		{name: "vLLM", probes: "/version",
			pages: pages{
				"/v1/models": respond(200, `{"data":[{"id":"m","owned_by":"vllm","max_model_len":8192}]}`),
				"/version":   respond(200, `{"version":"0.11.0"}`),
			},
			want: Info{vllm, "0.11.0", models("m"), 8192}},
		{name: "SGLang is asked nothing more", pages: pages{"/v1/models": listing("m", "sglang")},
			want: Info{Engine: Engine{Name: "SGLang", ForcesLength: true}, Models: models("m")}},
		{name: "TGI", probes: everyProbe, pages: pages{"/v1/models": listing("org/m", "org/m"), "/info": tgiInfo},
			want: Info{tgi, "3.3.4", models("org/m"), 0}},
		{name: "TGI with no list of models", probes: everyProbe, pages: pages{"/info": tgiInfo}, want: Info{tgi, "3.3.4", models("org/m"), 0}},
		{name: "an unknown server", probes: everyProbe, pages: pages{"/v1/models": listing("m", "acme"), "/info": respond(200, `{"version":"1"}`)},
			want: Info{Models: models("m")}},
		{name: "HTML", probes: everyProbe, pages: pages{"*": respond(200, `<html>{"version":"1","data":[{"id":"m"}]}</html>`)}},
		{name: "401", probes: everyProbe, pages: pages{"*": respond(401, `{"version":"1","data":[{"id":"m"}]}`)}},
		{name: "not HTTP", probes: everyProbe, pages: pages{"*": "SSH-2.0-OpenSSH\r\n"}},
		{name: "a redirect", probes: everyProbe, pages: pages{"*": "HTTP/1.1 302 X\r\nLocation: /away\r\nContent-Length: 0\r\n\r\n"}},
		{name: "everything hangs", pages: pages{"*": hang}, takes: 11 * time.Second},
		{name: "a body hangs", pages: pages{"*": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"}, takes: 11 * time.Second},
		{name: "the version hangs", probes: "/version", pages: pages{"/v1/models": listing("m", "vllm"), "*": hang},
			want: Info{Engine: vllm, Models: models("m")}, takes: 3 * time.Second},
		{name: "one hang ends the guessing", probes: "/api/version", pages: pages{"/v1/models": listing("m", "acme"), "*": hang},
			want: Info{Models: models("m")}, takes: 3 * time.Second},
		{name: "keys and escapes are not shown", probes: "/version",
			pages: pages{"/v1/models": listing(key+`\u001b`, "vllm"), "/version": respond(200, `{"version":"`+key+`\n1"}`)},
			want:  Info{vllm, "*** 1", []Model{{ID: key + "\x1b", Label: "***\uFFFD"}}, 0}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, start := &site{pages: test.pages}, time.Now()
				got, err := detect(t.Context(), t, transport.Options{Dial: server.dial})
				if err != nil || time.Since(start) != test.takes {
					t.Errorf("took %s, want %s; error %v", time.Since(start), test.takes, err)
				}
				if diff := cmp.Diff(test.want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				want := []string{"GET /v1/models"}
				for path := range strings.FieldsSeq(test.probes) {
					want = append(want, "GET "+path)
				}
				synctest.Wait()
				if diff := cmp.Diff(want, server.asked); diff != "" {
					t.Errorf("requests (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestDetectBoundsTheModels(t *testing.T) {
	server := &site{pages: pages{"/v1/models": respond(200, `{"data":[`+strings.Repeat(`{"id":"m"},`, 2*maxModels)+`{}]}`)}}
	if got, err := detect(t.Context(), t, transport.Options{Dial: server.dial}); err != nil || len(got.Models) != maxModels {
		t.Errorf("%d models, error %v", len(got.Models), err)
	}
}

func TestDetectFailsOnAnUnreachableServer(t *testing.T) {
	for want, dial := range map[string]func(context.Context, string, string) (net.Conn, error){
		"check that the server is running": func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
		"within 10s":                       func(ctx context.Context, _, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := detect(t.Context(), t, transport.Options{Dial: dial})
			if _, ok := errors.AsType[*client.UnreachableError](err); !ok || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestDetectStopsWhenInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		server, start := &site{pages: pages{"*": hang}}, time.Now()
		if _, err := detect(ctx, t, transport.Options{Dial: server.dial}); !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}
