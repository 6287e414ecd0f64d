package scrape

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/transport"
)

func TestURLForms(t *testing.T) {
	for typed, page := range map[string]string{
		"": "/metrics", "/": "/metrics", "/v1": "/metrics", "/v1/models": "/metrics", "/metrics": "/metrics", "/metrics/": "/metrics",
		"/prometheus/metrics": "/prometheus/metrics", "/engine_metrics": "/engine_metrics", "/stats": "/stats",
		"/llm": "/llm/metrics", "/llm/v1": "/llm/metrics", "/llm/metrics": "/llm/metrics",
	} {
		synctest.Test(t, func(t *testing.T) {
			site, target := open(t, "127.0.0.1:1"+typed, routes{page: text(running)})
			mustBeUp(t, target)
			asked, dials := len(site.asked), site.dials
			mustBeUp(t, target)
			if got := site.asked[asked:]; len(got) != 1 || site.dials != dials || target.Page() != "http://127.0.0.1:1"+page {
				t.Errorf("%q: it reads %s, and a later scrape asked for %q on %d new connections", typed, target.Page(), got, site.dials-dials)
			}
		})
	}
}

func TestACustomPageIsNotGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, target := open(t, "127.0.0.1:1/stats", routes{"/stats": text("<html>")})
		if got := target.Scrape(t.Context()); !strings.Contains(got.Problem, "HTML") {
			t.Errorf("got %+v", got)
		}
		site.become(routes{"/stats": text(running)})
		mustBeUp(t, target)
	})
}

func TestTensorRTsQueueIsLeftAlone(t *testing.T) {
	on, models := text("trtllm_num_requests_running 1\n"), listing("m", "tensorrt_llm")
	for name, c := range map[string]struct {
		routes routes
		state  enginemetrics.State
		reads  int
	}{
		"metrics on":      {routes{"/v1/models": models, tensorRTPath: on}, enginemetrics.Up, 0},
		"metrics off":     {routes{"/v1/models": models}, enginemetrics.Off, 0},
		"too slow to say": {routes{"/v1/models": hang, tensorRTPath: on}, enginemetrics.Up, 1},
	} {
		c.routes[usualPath] = text("[]")
		for _, typed := range []string{"", "/v1", usualPath, tensorRTPath} {
			synctest.Test(t, func(t *testing.T) {
				site, target := open(t, "127.0.0.1:1"+typed, c.routes)
				for range 3 {
					if got := target.Scrape(t.Context()); got.State != c.state || got.Engine != "TensorRT-LLM" {
						t.Errorf("%s, %q: got %+v", name, typed, got)
					}
				}
				if n := site.timesAsked(usualPath); n > c.reads {
					t.Errorf("%s, %q: /metrics was read %d times", name, typed, n)
				}
			})
		}
	}
}

func TestHints(t *testing.T) {
	for hint, routes := range map[string]routes{
		"with --metrics":              {"/v1/models": listing("m", "llamacpp"), usualPath: status(501, "")},
		"?model=NAME":                 {"/v1/models": listing("m", "llamacpp"), usualPath: status(400, "")},
		"with --enable-metrics":       {"/v1/models": listing("m", "sglang")},
		"without --disable-log-stats": {"/v1/models": listing("m", "vllm"), usualPath: text("python_info 1\n")},
		"return_perf_metrics":         {"/v1/models": listing("m", "tensorrt_llm")},
		"until its first request":     {"/info": text(`{"router":"text-generation-router"}`), usualPath: text("")},
		"usually 8002":                {"/v2": text(`{"name":"triton"}`)},
		"Ollama has none":             {"/api/version": text(`{"version":"1"}`), "/api/tags": text(`{"models":[]}`)},
	} {
		for _, typed := range []string{"", usualPath} {
			synctest.Test(t, func(t *testing.T) {
				_, target := open(t, "127.0.0.1:1"+typed, routes)
				if got := target.Scrape(t.Context()); got.State != enginemetrics.Off || got.Engine == "" || !strings.Contains(got.Problem, hint) {
					t.Errorf("got %+v, want %q", got, hint)
				}
			})
		}
	}
}

func TestPagesAreToldApart(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"localhost:1/metrics", "127.0.0.1:1/metrics", true},
		{"http://GPU/metrics", "http://gpu:80/metrics", true},
		{"gpu/metrics?a=1&b=2", "gpu/metrics?b=2&a=1", true},
		{"gpu/metrics?model=" + key, "gpu/metrics?model=other", false},
		{"gpu:1/metrics", "gpu:2/metrics", false},
	} {
		a, b := newTarget(t, c.a, transport.Options{}), newTarget(t, c.b, transport.Options{})
		Number([]*Target{a, b})
		if (a.Page() == b.Page()) != c.same || a.URL() == b.URL() || strings.Contains(a.Page()+a.URL(), key) {
			t.Errorf("%+v: %s reads %s, and %s reads %s", c, a.URL(), a.Page(), b.URL(), b.Page())
		}
		a.Close()
		b.Close()
	}
}

func TestTheWrongScheme(t *testing.T) {
	server := httptest.NewServer(text(running))
	defer server.Close()
	for scheme, want := range map[string]string{"https": "so use http://", "grpc": "a gRPC port has no metrics"} {
		target := newTarget(t, scheme+"://"+server.Listener.Addr().String(), transport.Options{})
		if got := target.Scrape(t.Context()); got.State == enginemetrics.Up || !strings.Contains(got.Problem, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
		target.Close()
	}
}

func llama(model, started, tokens string) routes {
	return routes{
		"/v1/models": listing(model, "llamacpp"),
		usualPath:    text("llamacpp:tokens_predicted_total "+tokens+"\n", startHeader, started),
	}
}

func TestAServerThatVanishesAndReturns(t *testing.T) {
	busy := llama("a", "1", "130")
	busy["/v1/models"] = hang
	synctest.Test(t, func(t *testing.T) {
		site, target := open(t, "127.0.0.1:1", nil)
		for i, step := range []struct {
			routes          routes
			model           string // empty if it is down
			tokens, seconds float64
			restarted       bool
		}{
			{},
			{routes: llama("a", "1", "100"), model: "a"},
			{},
			{busy, "a", 30, 2 + identifyTimeout.Seconds(), false},
			{llama("b", "2", "500"), "b", 500, 1, true},
		} {
			time.Sleep(time.Second)
			site.become(step.routes)
			got := target.Scrape(t.Context())
			if step.model == "" {
				if got.State != enginemetrics.Down || got.Models != nil {
					t.Errorf("step %d: got %+v", i, got)
				}
			} else if m := got.Models[0]; m.Name != step.model || m.Increases[enginemetrics.OutputTokens] != step.tokens ||
				got.Seconds != step.seconds || got.Restarted != step.restarted {
				t.Errorf("step %d: got %+v", i, got)
			}
		}
	})
}

func TestAKnownServerIsNeverProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, target := open(t, "127.0.0.1:1/metrics", nil)
		target.Know(engine.Info{Models: []engine.Model{{Label: "known"}}, MetricsPath: usualPath})
		target.Scrape(t.Context())
		site.become(llama("other", "1", "1"))
		if got := mustBeUp(t, target); got.Models[0].Name != "known" || len(site.asked) != 1 {
			t.Errorf("got %+v, after asking for %q", got, site.asked)
		}
	})
}
