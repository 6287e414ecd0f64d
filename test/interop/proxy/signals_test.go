//go:build interop

package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"time"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

const (
	firstHalf  = `data: {"choices":[{"index":0,"delta":{"content":"one"}}]}` + "\n\n"
	secondHalf = `data: {"choices":[{"index":0,"delta":{"content":" two"},"finish_reason":"length"}]}` + "\n\ndata: [DONE]\n\n"
)

// startHeldEngine serves streams that stop halfway until released is closed.
func startHeldEngine(t *testing.T, released <-chan struct{}) string {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then does net/http notice a caller leaving
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, firstHalf)
		w.(http.Flusher).Flush()
		select {
		case <-released:
			fmt.Fprint(w, secondHalf)
		case <-r.Context().Done():
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func TestSIGTERMDrains(t *testing.T) {
	const streams = 8
	for _, test := range []struct {
		name, drain string
		finishes    bool
		outcome     string
	}{
		{"running streams finish", patience.String(), true, "ok"},
		{"those that outlast the limit are cut off", "100ms", false, "cut_off"},
	} {
		t.Run(test.name, func(t *testing.T) {
			released := make(chan struct{})
			proxy := harness.StartProxy(t, startHeldEngine(t, released), "--drain", test.drain)
			var bodies []io.Reader
			for range streams {
				response, err := openStream(t.Context(), proxy.URL, "Count.", 2)
				must.Succeed(t, err)
				defer response.Body.Close()
				_, err = io.ReadFull(response.Body, make([]byte, len(firstHalf)))
				must.Succeed(t, err)
				bodies = append(bodies, response.Body)
			}

			must.Succeed(t, proxy.Signal(syscall.SIGTERM))
			if test.finishes {
				await(t, "the proxy to say that it is not ready", func() bool {
					response, err := http.Get(proxy.MetricsURL + "/readyz")
					must.Succeed(t, err)
					defer response.Body.Close()
					return response.StatusCode == http.StatusServiceUnavailable
				})
				close(released)
			}
			for _, body := range bodies {
				rest, err := io.ReadAll(body)
				if test.finishes && (err != nil || string(rest) != secondHalf) || !test.finishes && err == nil {
					t.Errorf("a stream went on with %q and ended with %v", rest, err)
				}
			}
			must.Succeed(t, proxy.Wait(t.Context()))
			rows, err := testbed.ReadLedger(t.Context(), proxy.Ledger)
			must.Succeed(t, err)
			harness.WantEqual(t, "rows", len(rows), streams)
			for _, row := range rows {
				harness.WantEqual(t, "outcome", row.Outcome, test.outcome)
			}
		})
	}
}

func TestLedgerSurvivesSIGKILL(t *testing.T) {
	const callers, settledRequests, mayLose = 8, 200, time.Second
	sim := harness.StartSim(t, "--ttft", "20ms")
	proxy := harness.StartProxy(t, sim)

	var mutex sync.Mutex
	ended := map[string]time.Time{}
	endedBefore := func(limit time.Time) (ids []string) {
		mutex.Lock()
		defer mutex.Unlock()
		for id, at := range ended {
			if at.Before(limit) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for {
				id, err := streamWhole(t.Context(), proxy.URL, "Count.", 4)
				if err != nil {
					return
				}
				mutex.Lock()
				ended[id] = time.Now()
				mutex.Unlock()
			}
		})
	}
	await(t, "enough requests", func() bool { return len(endedBefore(time.Now().Add(-mayLose))) >= settledRequests })
	killed := time.Now()
	must.Succeed(t, proxy.Signal(syscall.SIGKILL))
	load.Wait()
	if proxy.Wait(t.Context()) == nil {
		t.Fatal("the proxy exited by itself")
	}

	// The product's own reader is the first to meet what was left.
	usage := harness.Decode[[]struct{ Requests int }](t, harness.Tokenmeter(t, "usage", proxy.Ledger, "--json").WantExit(t, 0).Stdout)
	restarted := harness.StartProxyOn(t, proxy.Ledger, sim)
	newest, err := streamWhole(t.Context(), restarted.URL, "Count.", 4)
	must.Succeed(t, err)
	rows := harness.FinalRows(t, restarted)
	harness.WantEqual(t, "usage before the restart", usage, []struct{ Requests int }{{len(rows) - 1}})

	stored := map[string]int{}
	for _, row := range rows {
		stored[row.ResponseID]++
	}
	for _, id := range append(endedBefore(killed.Add(-mayLose)), newest) {
		if stored[id] != 1 {
			t.Fatalf("%s has %d rows, though it ended %v before the kill", id, stored[id], killed.Sub(ended[id]))
		}
	}
}
