package scrape

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"tokenmeter/internal/enginemetrics"
)

func TestReplicasThatTakeTurnsAreToldFromRestarts(t *testing.T) {
	const down = -1
	letters := map[enginemetrics.State]string{enginemetrics.Up: "+", enginemetrics.Down: "d", enginemetrics.Unreadable: "u"}
	settled := []int{900, 10, 910, 20}
	for i := range quietPages {
		settled = append(settled, 30+i)
	}
	for name, c := range map[string]struct {
		counts []int
		want   string
	}{
		"one restart":               {[]int{900, 10, 20, 30}, "++++"},
		"two, each after an outage": {[]int{900, down, 10, down, 5}, "+d+d+"},
		"turns":                     {[]int{900, 10, 910, 20, 920, down, 930}, "+++uudu"},
		"turns that end":            {settled, "+++" + strings.Repeat("u", quietPages) + "+"},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, target := open(t, "http://gpu:8000", nil)
			var got string
			for _, count := range c.counts {
				page := text(fmt.Sprintf("vllm:generation_tokens_total %d\n", count))
				if count == down {
					page = status(503, "")
				}
				server.become(routes{"/metrics": page})
				s := target.Scrape(t.Context())
				if got += letters[s.State]; s.State == enginemetrics.Unreadable && (len(s.Models) > 0 || !s.Restarted) {
					t.Errorf("%s: a page that cannot be trusted gave %+v", name, s.Sample)
				}
			}
			if got != c.want {
				t.Errorf("%s: got the states %s, want %s", name, got, c.want)
			}
		})
	}
}

func TestARouterIsNamedAndNotReadAsAnEngine(t *testing.T) {
	for _, c := range []struct {
		routes          routes
		engine, problem string
	}{
		{routes{"/metrics": text("vllm_router_active_workers 2\n")}, "vllm-router", "give each worker's URL"},
		{routes{"/metrics": text("smg_http_connections_active 0\n")}, "sglang-router", "give each worker's URL"},
		{routes{
			"/v1/models": listing("m", "vllm"), "/metrics": text(running),
			"/workers": text(`{"workers":[{"url":"http://a:1","worker_type":"regular"}]}`),
		}, "vllm-router", "at http://a:1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, target := open(t, "http://router:8000/metrics", c.routes)
			if got := target.Scrape(t.Context()); got.State != enginemetrics.Off || got.Engine != c.engine || !strings.Contains(got.Problem, c.problem) {
				t.Errorf("got %+v, want %s to be off with %q", got, c.engine, c.problem)
			}
		})
	}
}
