//go:build linux

package sequence

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tokenmeter/test/testbed"
)

const (
	chatRoute = "/v1/chat/completions"
	// patience only turns a hang into a failure.
	patience = time.Minute
)

var rowsWritten = regexp.MustCompile(`(?m)^tokenmeter_ledger_rows_written_total(?:\{.*\})? (\d+)$`)

// startUpstream gives each answer an id of its own.
func startUpstream(t *testing.T) string {
	var answers atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+chatRoute, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"answer%d","choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":1}}`, answers.Add(1))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

// A proxy is one process, and a caller that goes by its name.
type proxy struct {
	*testbed.Proxy
	s    *sequence
	name string
	// committed is how many rows it is known to have committed.
	committed int64
	sent      atomic.Int64

	sending atomic.Bool
	caller  sync.WaitGroup
}

func (s *sequence) startProxy(name string) *proxy {
	server, err := testbed.StartProxy(s.Context(), s.command, s.upstream, s.path, "--caller-header", "X-Caller")
	s.check(err)
	p := &proxy{Proxy: server, s: s, name: name}
	s.Cleanup(func() {
		p.stopTraffic()
		p.Stop()
	})
	return p
}

func (p *proxy) startTraffic() {
	if p.sending.Swap(true) {
		return
	}
	p.caller.Go(func() {
		client := &http.Client{Transport: &http.Transport{}, Timeout: patience}
		defer client.CloseIdleConnections()
		for {
			if err := p.send(client); err != nil {
				p.s.Error(err)
				return
			}
			if !p.sending.Load() {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
}

func (p *proxy) send(client *http.Client) error {
	request, err := http.NewRequest(http.MethodPost, p.URL+chatRoute, strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"Hi"}]}`))
	if err != nil {
		return err
	}
	request.Header.Set("X-Caller", p.name)
	p.sent.Add(1)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (p *proxy) stopTraffic() {
	p.sending.Store(false)
	p.caller.Wait()
}

func (p *proxy) askCommitted() {
	page, err := testbed.ReadPage(p.s.Context(), p.MetricsURL+"/metrics")
	p.s.check(err)
	match := rowsWritten.FindStringSubmatch(page)
	if match == nil {
		p.s.Fatalf("no count of rows is in:\n%s", page)
	}
	p.committed, err = strconv.ParseInt(match[1], 10, 64)
	p.s.check(err)
}

func (p *proxy) awaitCommit() {
	deadline := time.Now().Add(patience)
	for p.askCommitted(); p.committed < p.sent.Load(); p.askCommitted() {
		if time.Now().After(deadline) {
			p.s.Fatalf("%s committed %d of %d rows:\n%s", p.name, p.committed, p.sent.Load(), p.Output())
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// stop comes while the last rows are queued, or being written. Only a kill may lose those.
func (p *proxy) stop(signal syscall.Signal) {
	p.stopTraffic()
	p.askCommitted()
	p.s.check(p.Signal(signal))
	ctx, cancel := context.WithTimeout(p.s.Context(), patience)
	defer cancel()
	err := p.Wait(ctx)
	if signal != syscall.SIGKILL {
		p.s.check(err)
		p.committed = p.sent.Load()
	}
}
