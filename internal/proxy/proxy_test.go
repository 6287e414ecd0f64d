package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"tokenmeter/internal/meter"
)

// raw sends a request as it is written, and returns the response and its connection.
func (r *rig) raw(request string) (*http.Response, *bufio.ReadWriter) {
	r.Helper()
	conn, err := r.front.dial(r.Context(), "", "")
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	go fmt.Fprint(conn, request)
	both := bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	resp, err := http.ReadResponse(both.Reader, nil)
	r.must(err)
	return resp, both
}

func TestOtherRequestsPassUntouchedToTheOneUpstream(t *testing.T) {
	test(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintln(w, req.Method, req.Host, req.RequestURI, req.Header)
	}, func(r *rig) {
		resp, _ := r.raw("PUT http://elsewhere.test/a%2Fb?x=%zz;y HTTP/1.1\r\nHost: elsewhere.test\r\nX-Forwarded-For: a\r\nContent-Length: 2\r\n\r\nhi")
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		same(r, "request", string(answer), "PUT engine.test /a%2Fb?x=%zz;y map[Content-Length:[2] X-Forwarded-For:[a]]\n")
		same(r, "header", fmt.Sprint(resp.StatusCode, resp.Header), fmt.Sprintf("418 map[Content-Length:[%d]]", len(answer)))

		tunnel, _ := r.raw("CONNECT elsewhere.test:443 HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n")
		defer tunnel.Body.Close()
		same(r, "a tunnel", tunnel.StatusCode, http.StatusMethodNotAllowed)
		for _, path := range []string{"/", "/v1/threads/t/messages", "/v1/messages/count_tokens"} {
			r.post(path, `{"role":"user"}`)
		}
		same(r, "entries", len(r.settled()), 0)
	})
}

func TestAnUpgradeIsCarriedBothWays(t *testing.T) {
	test(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	}, func(r *rig) {
		resp, conn := r.raw("GET /v1/realtime HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		defer resp.Body.Close()
		time.Sleep(time.Hour)
		fmt.Fprintln(conn, "ping")
		r.must(conn.Flush())
		echo, _ := conn.ReadString('\n')
		same(r, "echo", echo, "ping\n")
		r.shutDown()
		same(r, "entries", r.ledger(), "unmetered /v1/realtime m ok")
	})
}

func TestNothingIsHeldBack(t *testing.T) {
	for _, first := range []string{textEvent("a"), ": ping\n", "plain text"} {
		test(t, func(w http.ResponseWriter, req *http.Request) {
			streaming(first)(w, req)
			<-req.Context().Done()
		}, func(r *rig) {
			began, resp := time.Now(), r.open(textPath, streamRequest)
			defer resp.Body.Close()
			_, err := io.ReadFull(resp.Body, make([]byte, len(first)))
			r.must(err)
			same(r, first, time.Since(began), 10*ms)
		})
	}
}

func TestConcurrencyHasNoHiddenCap(t *testing.T) {
	const streams = 300
	var arrived, callers sync.WaitGroup
	test(t, func(w http.ResponseWriter, req *http.Request) {
		arrived.Done()
		arrived.Wait()
		uncounted()(w, req)
	}, func(r *rig) {
		arrived.Add(streams)
		for range streams {
			callers.Go(func() { r.post(textPath, streamRequest) })
		}
		callers.Wait()
		same(r, "entries", len(r.settled()), streams)
	})
}

func TestDrainingFinishesWhatItCanAndRecordsTheRest(t *testing.T) {
	test(t, func(w http.ResponseWriter, req *http.Request) {
		streaming(textEvent("a"))(w, req)
		wait, _ := time.ParseDuration(req.Header.Get("Wait"))
		time.Sleep(wait)
		streaming(finishEvent, usageEvent, doneEvent)(w, req)
	}, func(r *rig) {
		var callers sync.WaitGroup
		for _, wait := range []string{"20s", "40s"} {
			resp := r.open(textPath, streamRequest, "Wait", wait)
			callers.Go(func() {
				defer resp.Body.Close()
				_, _ = io.Copy(io.Discard, resp.Body)
			})
		}
		began := time.Now()
		r.shutDown()
		same(r, "took", time.Since(began).Round(time.Second), 25*time.Second)
		callers.Wait()
		same(r, "outcomes", []meter.Outcome{r.entries[0].Outcome, r.entries[1].Outcome}, []meter.Outcome{meter.OK, meter.CutOff})
	})
}

func TestHealth(t *testing.T) {
	test(t, nil, func(r *rig) {
		status := func(path string) int {
			resp, _ := r.raw("GET /_tokenmeter" + path + " HTTP/1.1\r\nHost: x\r\n\r\n")
			defer resp.Body.Close()
			return resp.StatusCode
		}
		same(r, "up", []int{status("/healthz"), status("/readyz"), status("/other")}, []int{200, 200, 404})
		r.back.Close()
		same(r, "down", []int{status("/healthz"), status("/readyz")}, []int{200, 503})
	})
}

func TestCallersAreToldApartWithoutTheirKeys(t *testing.T) {
	const key, hash = "CANARY-123", "accf26ecc028c4e5"
	for _, tc := range []struct {
		chosen string
		header []string
		want   string
	}{
		{"", nil, ""},
		{"", []string{"Authorization", "Bearer " + key}, hash},
		{"", []string{"X-Api-Key", key}, hash},
		{"X-Team", []string{"X-Team", "search", "Api-Key", key}, "search"},
		{"X-Team", []string{"Api-Key", key}, hash},
		{"Cf-Access-Jwt-Assertion", []string{"Cf-Access-Jwt-Assertion", key}, hash},
		{"X-Team", []string{"X-Team", key, "Api-Key", key}, hash},
		{"X-Session-Token", []string{"X-Session-Token", key}, hash},
	} {
		test(t, answering(401, `{"error":"bad key `+key+`"}`), func(r *rig) {
			model := "m"
			if tc.want == hash && tc.chosen == "" {
				model = key
			}
			r.post(textPath+"?key="+key, `{"model":"`+model+`","prompt":"`+key+`"}`, tc.header...)
			same(r, "caller", r.entry().Caller, tc.want)
			if kept := fmt.Sprint(r.entries, r.labels, r.log.String()); strings.Contains(kept, key) {
				r.Errorf("the key is in %s", kept)
			}
		}, func(c *Config) { c.CallerHeader = tc.chosen })
	}
}
