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
		s.asked = append(s.asked, strings.TrimPrefix(req.Method, "GET")+req.URL.Path)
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

// known returns the signature of the named engine; of two, the last.
func known(name string) (found signature) {
	for _, s := range signatures() {
		if s.Name == name {
			found = s
		}
	}
	return found
}

// without is what detection knows of an engine that serves no metrics.
func without(name, version string, models []Model, context int) Info {
	s := known(name)
	return Info{Engine: s.Engine, Version: version, Models: models, ContextLength: context, MetricsHint: s.metricsHint}
}

func TestDetect(t *testing.T) {
	tgiInfo := respond(200, `{"model_id":"org/m","router":"text-generation-router","version":"3.3.4","max_total_tokens":4096}`)
	ollamaModels := models("eos:latest", "slow:latest", "tiny:latest", "utf8:latest")
	for _, loaded := range []int{0, 2, 3} {
		ollamaModels[loaded].ContextLength = 512
	}
	oneWorker := respond(200, `{"workers":[{"url":"http://a:1","worker_type":"regular"}]}`)
	const everyProbe = "/api/version /info /v2 /v1/llm/model-endpoints /metrics"

	for _, test := range []struct {
		name   string
		pages  pages
		want   Info
		probes string // after /v1/models
		takes  time.Duration
	}{
		{name: "llama.cpp, whose metrics reset when read", probes: "/props",
			pages: pages{"/v1/models": capture(t, "llama.cpp/v1-models"), "/props": capture(t, "llama.cpp/props")},
			want: Info{
				Engine: known("llama.cpp").Engine, Version: "b1-3c585b3", ContextLength: 512, MetricsPath: "/metrics",
				Models: []Model{{ID: "tiny", Label: "tiny", Aliases: []string{"tiny"}, ContextLength: 512}},
			}},
		{name: "llama.cpp, still loading", probes: "/props",
			pages: pages{"*": "HTTP/1.1 503 X\r\nServer: llama.cpp\r\nContent-Length: 0\r\n\r\n"}, want: without("llama.cpp", "", nil, 0)},
		{name: "Ollama", probes: "/api/version /api/tags /api/ps",
			pages: pages{
				"/v1/models": capture(t, "ollama/v1-models"), "/api/version": capture(t, "ollama/api-version"),
				"/api/tags": capture(t, "ollama/api-tags"), "/api/ps": capture(t, "ollama/api-ps"),
			},
			want: without("Ollama", "0.24.0", ollamaModels, 0)},
		{name: "a web front end with a version", probes: "/api/version /api/tags /info /v2 /v1/llm/model-endpoints /metrics",
			pages: pages{"/api/version": respond(200, `{"version":"0.6"}`)}},
		{name: "vLLM", probes: "/workers /v1/version /version /metrics",
			pages: pages{
				"/v1/models": respond(200, `{"data":[{"id":"m","owned_by":"vllm","max_model_len":8192}]}`),
				"/version":   respond(200, `{"version":"0.11.0"}`), "/metrics": respond(200, "vllm:num_requests_running{a=\"b\"} 0\n"),
			},
			want: Info{
				Engine: known("vLLM").Engine, Version: "0.11.0", MetricsPath: "/metrics",
				Models: []Model{{ID: "m", Label: "m", ContextLength: 8192}},
			}},
		{name: "vLLM's Rust front end", probes: "/workers /version /metrics", pages: pages{"/v1/models": listing("m", "vllm-frontend-rs")},
			want: without("vLLM", "", models("m"), 0)},
		{name: "vllm-router, whose /metrics is any worker's", probes: "/workers",
			pages: pages{"/v1/models": listing("m", "vllm"), "/workers": respond(200, `{"workers":[
				{"url":"http://b:1@0","worker_type":"decode"},{"url":"http://b:1@1","worker_type":"decode"},
				{"url":"http://me:secret@a:1","worker_type":"prefill"},{"url":"grpc://c:1","worker_type":"regular"}]}`)},
			want: Info{
				Engine: known("vllm-router").Engine, Models: models("m"),
				MetricsHint: "each of the router's workers has its own, at http://a:1 for prefill, http://b:1 for decode",
			}},
		{name: "sglang-router, which could not merge its workers' pages", probes: "/workers /engine_metrics",
			pages: pages{"/v1/models": listing("m", "local"), "/workers": oneWorker, "/engine_metrics": respond(200, "")},
			want:  Info{Engine: known("sglang-router").Engine, Models: models("m"), MetricsHint: "each of the router's workers has its own, at http://a:1"}},
		{name: "sglang-router, which could", probes: "/workers /engine_metrics",
			pages: pages{"/v1/models": listing("m", "local"), "/workers": oneWorker, "/engine_metrics": respond(200, "sglang_token_usage 0")},
			want:  Info{Engine: known("sglang-router").Engine, Models: models("m"), MetricsPath: "/engine_metrics"}},
		{name: "another owner called local", probes: "/workers " + everyProbe, pages: pages{"/v1/models": listing("m", "local")}, want: Info{Models: models("m")}},
		{name: "Dynamo", probes: "/live /metrics", pages: pages{"/v1/models": listing("m", "nvidia"), "/live": respond(200, `{"status":"live"}`)},
			want: without("Dynamo", "", models("m"), 0)},
		{name: "a hosted model of NVIDIA's", probes: "/live " + everyProbe, pages: pages{"/v1/models": listing("m", "nvidia")}, want: Info{Models: models("m")}},
		{name: "NIM", probes: "/workers /v1/version /v1/metrics",
			pages: pages{
				"/v1/models": listing("m", "vllm"), "/v1/version": respond(200, `{"release":"2.0.1","api":"3.1.0"}`),
				"/v1/metrics": respond(200, "num_requests_running 0"),
			},
			want: Info{Engine: known("NIM").Engine, Version: "2.0.1", Models: models("m"), MetricsPath: "/v1/metrics"}},
		{name: "Ray Serve",
			pages: pages{"/v1/models": respond(200, `{"data":[{"id":"m","owned_by":"organization-owner",
				"metadata":{"model_id":"m","input_modality":"text","max_request_context_length":4096}}]}`)},
			want: without("Ray Serve", "", []Model{{ID: "m", Label: "m", ContextLength: 4096}}, 0)},
		{name: "SGLang, whose other pages do harm", probes: "/workers /v1/version /metrics", pages: pages{"/v1/models": listing("m", "sglang")},
			want: without("SGLang", "", models("m"), 0)},
		{name: "TensorRT-LLM, whose /metrics empties a queue", probes: "/version /prometheus/metrics",
			pages: pages{"/v1/models": listing("m", "tensorrt_llm")}, want: without("TensorRT-LLM", "", models("m"), 0)},
		{name: "TGI", probes: "/api/version /info /metrics", pages: pages{"/v1/models": listing("org/m", "org/m"), "/info": tgiInfo},
			want: without("TGI", "3.3.4", models("org/m"), 4096)},
		{name: "TGI with no list of models", probes: "/api/version /info /metrics", pages: pages{"/info": tgiInfo},
			want: without("TGI", "3.3.4", models("org/m"), 4096)},
		{name: "Triton", probes: "/api/version /info /v2 POST/v2/repository/index",
			pages: pages{
				"/v2":                  respond(200, `{"name":"triton","version":"2.60.0"}`),
				"/v2/repository/index": respond(200, `[{"name":"a","version":"1"},{"name":"a","version":"2"},{"name":"b"}]`),
			},
			want: without("Triton", "2.60.0", models("a", "b"), 0)},
		{name: "Scale", probes: "/api/version /info /v2 /v1/llm/model-endpoints",
			pages: pages{"/v1/llm/model-endpoints": respond(200, `{"model_endpoints":[{"name":"m"}]}`)},
			want:  without("Scale LLM Engine", "", models("m"), 0)},
		{name: "an unknown server", probes: everyProbe, pages: pages{"/v1/models": listing("m", "acme"), "/info": respond(200, `{"version":"1"}`)},
			want: Info{Models: models("m")}},
		{name: "HTML", probes: everyProbe, pages: pages{"*": respond(200, `<html>{"version":"1","data":[{"id":"m"}]}</html>`)}},
		{name: "401", probes: everyProbe, pages: pages{"*": respond(401, `{"version":"1","data":[{"id":"m"}]}`)}},
		{name: "not HTTP", probes: "PRI* " + everyProbe, pages: pages{"*": "SSH-2.0-OpenSSH\r\n"}},
		{name: "a redirect", probes: everyProbe, pages: pages{"*": "HTTP/1.1 302 X\r\nLocation: /away\r\nContent-Length: 0\r\n\r\n"}},
		{name: "everything hangs", pages: pages{"*": hang}, takes: 11 * time.Second},
		{name: "a body hangs", pages: pages{"*": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"}, takes: 11 * time.Second},
		{name: "a page hangs", probes: "/workers", pages: pages{"/v1/models": listing("m", "vllm"), "*": hang},
			want: Info{Engine: known("vLLM").Engine, Models: models("m")}, takes: 3 * time.Second},
		{name: "one hang ends the guessing", probes: "/api/version", pages: pages{"/v1/models": listing("m", "acme"), "*": hang},
			want: Info{Models: models("m")}, takes: 3 * time.Second},
		{name: "keys and escapes are not shown", probes: "/workers /v1/version /version /metrics",
			pages: pages{"/v1/models": listing(key+`\u001b`, "vllm"), "/version": respond(200, `{"version":"`+key+`\n1"}`)},
			want:  without("vLLM", "*** 1", []Model{{ID: key + "\x1b", Label: "***\uFFFD"}}, 0)},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, start := &site{pages: test.pages}, time.Now()
				got, err := detect(t.Context(), t, transport.Options{Dial: server.dial})
				if err != nil || time.Since(start) != test.takes {
					t.Errorf("took %s, want %s; error %v", time.Since(start), test.takes, err)
				}
				test.want.Stalled = test.takes > 0
				if diff := cmp.Diff(test.want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				want := strings.Fields("/v1/models " + test.probes)
				synctest.Wait()
				if diff := cmp.Diff(want, server.asked); diff != "" {
					t.Errorf("requests (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestDetectBoundsTheModels(t *testing.T) {
	server := &site{pages: pages{"/v1/models": respond(200, `{"data":[`+strings.Repeat(`{"id":"a"},{"id":"b"},`, maxModels)+`{}]}`)}}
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
