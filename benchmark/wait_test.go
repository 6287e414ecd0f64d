package benchmark

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/sim"
)

// handleInMemory serves a handler for as long as the test.
func handleInMemory(t *testing.T, handler http.Handler) dialer {
	t.Helper()
	open, closeListener := context.WithCancel(context.Background())
	listener, server := pipes{make(chan net.Conn), open.Done(), closeListener}, &http.Server{Handler: handler, ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.dial
}

// A state is how a server behaves before it is ready.
type state func(*testing.T) dialer

func failingWith(err error) state {
	return func(*testing.T) dialer {
		return func(context.Context, string, string) (net.Conn, error) { return nil, err }
	}
}

// answering has a list of models unless that is empty, and refuses all else.
func answering(models string, status int, message string) state {
	return func(t *testing.T) dialer {
		return handleInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/models" && models != "" {
				fmt.Fprintf(w, `{"data":%s}`, models)
				return
			}
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error":{"message":%q}}`, message)
		}))
	}
}

func hangingUp(t *testing.T) dialer {
	return handleInMemory(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
}

func silent(t *testing.T) dialer {
	return handleInMemory(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
}

// runAfter measures a server that is in a state for its first 40 s, and returns how long that took.
func runAfter(t *testing.T, before state, cfg sim.Config, flags string) (took time.Duration, notes string, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		began, starting, ready := time.Now(), before(t), serveInMemory(t, cfg)
		options := Options{Note: func(line string) { notes += line + "\n" }, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			switch {
			case strings.HasPrefix(address, "down."):
				return nil, syscall.ECONNREFUSED
			case time.Since(began) < 40*time.Second && !strings.HasPrefix(address, "ready."):
				return starting(ctx, network, address)
			}
			return ready(ctx, network, address)
		}}
		_, err = Run(t.Context(), typed(t, Spec{URL: "http://127.0.0.1"}, "-n 1 --output-tokens 2 --no-metrics "+flags), options)
		took = time.Since(began)
	})
	return took, notes, err
}

func TestWaitOutlastsWhatAStartingServerDoes(t *testing.T) {
	triton := sim.DefaultConfig()
	triton.Engine = "triton"
	for name, c := range map[string]struct {
		before state
		cfg    sim.Config
		flags  string
	}{
		"a refused connection":  {failingWith(syscall.ECONNREFUSED), sim.DefaultConfig(), ""},
		"the second of two":     {failingWith(syscall.ECONNREFUSED), sim.DefaultConfig(), "--url ready.test:1 --replica-urls 127.0.0.1:2 -c 2 -n 2"},
		"a baseline":            {failingWith(syscall.ECONNREFUSED), sim.DefaultConfig(), "--url ready.test:1 --against 127.0.0.1:2 --repeat 2"},
		"a name with no host":   {failingWith(&net.DNSError{Err: "no such host"}), sim.DefaultConfig(), ""},
		"a port that hangs up":  {hangingUp, sim.DefaultConfig(), ""},
		"loading":               {answering("", 503, "Loading model"), sim.DefaultConfig(), ""},
		"listed, and loading":   {answering(`[{"id":"sim"}]`, 503, "Loading model"), sim.DefaultConfig(), ""},
		"no backend":            {answering("", 404, "page not found"), sim.DefaultConfig(), ""},
		"an empty list":         {answering("[]", 400, "model is required"), sim.DefaultConfig(), ""},
		"a model still to come": {answering(`[{"id":"other"}]`, 404, "no such model"), sim.DefaultConfig(), "-m sim"},
		"Triton with no model":  {answering("", 400, "unknown model"), triton, "--protocol triton-http -m ensemble"},
	} {
		took, notes, err := runAfter(t, c.before, c.cfg, "--wait 1m "+c.flags)
		if err != nil || took < 40*time.Second || took > 45*time.Second || strings.Count(notes, "Waiting for http") != 2 {
			t.Errorf("%s: %v after %s, with the notes:\n%s", name, err, took, notes)
		}
	}
}

func TestWaitEndsAtOnceOnWhatItCannotMend(t *testing.T) {
	const ofVLLM = `[{"id":"other","owned_by":"vllm"}]`
	for _, c := range []struct {
		before      state
		flags, want string
	}{
		{answering("", 401, "invalid key"), "", "--api-key"},
		{answering("", 401, "invalid key"), "--protocol triton-http -m ensemble", "--api-key"},
		{answering("", 401, "invalid key"), "--url down.test:1 --replica-urls 127.0.0.1:2 -c 2 -n 2", "--api-key"},
		{failingWith(x509.UnknownAuthorityError{}), "", "--ca-cert"},
		{answering(ofVLLM, 404, "no such model"), "-m sim", `has no model "sim"`},
		{answering(`[{"id":"a"},{"id":"b"}]`, 503, "loading"), "", "choose one with -m"},
		{answering(ofVLLM, 400, "top_k is wrong"), "--extra top_k=x", "top_k is wrong"},
	} {
		took, _, err := runAfter(t, c.before, sim.DefaultConfig(), "--wait 1m "+c.flags)
		if err == nil || !strings.Contains(err.Error(), c.want) || took >= time.Second {
			t.Errorf("got %v after %s, want %q at once", err, took, c.want)
		}
	}
}

func TestWaitEndsOnTimeWithTheLastObstacle(t *testing.T) {
	for want, before := range map[string]state{"Loading model": answering("", 503, "Loading model"), "it has not answered": silent} {
		took, _, err := runAfter(t, before, sim.DefaultConfig(), "--wait 30s")
		_, isUsage := errors.AsType[*Error](err)
		if err == nil || isUsage || !strings.Contains(err.Error(), "not ready within 30s") || !strings.Contains(err.Error(), want) || took.Round(time.Second) != 30*time.Second {
			t.Errorf("got %v after %s, want %q", err, took, want)
		}
	}
}

func TestWaitCountsTowardsTheCapOnTokens(t *testing.T) {
	sent := map[string]int{}
	for _, wait := range []string{"", "--wait 1m"} {
		synctest.Test(t, func(t *testing.T) {
			spec := typed(t, Spec{URL: "http://127.0.0.1"}, "-d 1h --input-tokens 16 --output-tokens 2 --warmup 0 --max-total-tokens 500 --no-metrics "+wait)
			result, err := Run(t.Context(), spec, Options{Dial: serveInMemory(t, sim.DefaultConfig())})
			if result == nil {
				t.Fatal(err)
			}
			sent[wait] = result.Stages[0].Requests.Sent
		})
	}
	if fewer := sent[""] - sent["--wait 1m"]; fewer < 1 || fewer > 2 {
		t.Errorf("the requests that fit are %v, but that of --wait costs more than one and less than two", sent)
	}
}
