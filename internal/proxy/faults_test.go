package proxy

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, text)
	w.Close()
	return packed.String()
}

func encoded(encoding, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Encoding", encoding)
		streaming(body)(w, req)
	}
}

func TestAFaultNeverHarmsTheResponse(t *testing.T) {
	counted := textEvent("a") + finishEvent + usageEvent + doneEvent
	huge := textEvent(strings.Repeat("z", maxHeldResponse)) + finishEvent + doneEvent
	errorEvent := `data: {"error":{"message":"worker died"}}` + "\n\n"
	for name, tc := range map[string]struct {
		request, answer string
		send            func(string) http.HandlerFunc
		entry, fault    string
	}{
		"a request that is not JSON": {request: "{oops", answer: counted, entry: "ok 7/server 2/server", fault: "request_unreadable"},
		"a request past the limit": {request: usageRequest + strings.Repeat(" ", 2<<20), answer: counted,
			entry: "ok 7/server 2/server", fault: "request_too_large"},
		"an event that is not JSON": {answer: textEvent("a") + "data: {oops\n\n" + doneEvent, entry: "malformed 3/server 1/estimate", fault: "response_unreadable"},
		"HTML":                      {answer: "<html>Hello</html>", entry: "malformed 0/ 0/", fault: "response_unreadable"},
		"an error under 200":        {answer: textEvent("a") + errorEvent + doneEvent, entry: "stream_error 3/server 1/estimate"},
		"no end":                    {answer: textEvent("a") + `data: {"cho`, entry: "truncated 3/server 1/estimate"},
		"lines that end in CR":      {answer: strings.ReplaceAll(counted, "\n", "\r"), entry: "ok 7/server 2/server"},
		"a huge event":              {answer: huge, entry: "ok 3/server 0/", fault: "response_too_large"},
		"gzip": {answer: gzipped(counted), send: func(body string) http.HandlerFunc { return encoded("gzip", body) },
			entry: "ok 7/server 2/server"},
		"an unknown encoding": {answer: "\x01\x02", send: func(body string) http.HandlerFunc { return encoded("br", body) },
			entry: "ok 3/server 0/", fault: "response_unreadable"},
		"a refusal": {answer: `{"error":"slow down"}`, send: func(body string) http.HandlerFunc { return answering(429, body) },
			entry: "rate_limited 0/ 0/"},
	} {
		t.Run(name, func(t *testing.T) {
			answer := streaming(tc.answer)
			if tc.send != nil {
				answer = tc.send(tc.answer)
			}
			if tc.request == "" {
				tc.request = usageRequest
			}
			test(t, answer, func(r *rig) {
				if got := r.post(textPath, tc.request); got != tc.answer || r.bodies[0] != tc.request {
					r.Errorf("got %.200q from %.200q", got, r.bodies[0])
				}
				r.recorded(tc.entry)
				same(r, "faults", strings.Join(r.faults, " "), tc.fault)
				same(r, "logged", strings.Contains(r.log.String(), "kind="+tc.fault), tc.fault != "")
			})
		})
	}
}

func TestACallerThatLeavesCancelsTheUpstream(t *testing.T) {
	cancelled := make(chan time.Time, 1)
	test(t, func(w http.ResponseWriter, req *http.Request) {
		streaming(textEvent("a"), textEvent("b"), textEvent("c"))(w, req)
		<-req.Context().Done()
		cancelled <- time.Now()
	}, func(r *rig) {
		resp := r.open(textPath, streamRequest)
		_, err := io.ReadFull(resp.Body, make([]byte, 3*len(textEvent("a"))))
		r.must(err)
		left := time.Now()
		resp.Body.Close()
		same(r, "times", r.recorded("cut_off 3/server 3/estimate").Times, map[meter.Key]float64{meter.TTFT: 10})
		same(r, "cancelled after", (<-cancelled).Sub(left), 0)
	})
}

func TestAnUpstreamThatBreaksOffBreaksTheResponse(t *testing.T) {
	test(t, func(w http.ResponseWriter, req *http.Request) {
		streaming(textEvent("a"), "data: {")(w, req)
		panic(http.ErrAbortHandler)
	}, func(r *rig) {
		resp := r.open(textPath, streamRequest)
		defer resp.Body.Close()
		if answer, err := io.ReadAll(resp.Body); err == nil || string(answer) != textEvent("a")+"data: {" {
			r.Errorf("got %q and %v", answer, err)
		}
		r.recorded("truncated 3/server 1/estimate")
	})
}

func TestADeadUpstreamGivesTheProtocolsError(t *testing.T) {
	for path, message := range map[string]string{
		"/v1/chat/completions": "error.message", "/api/chat": "error", "/v1/messages": `[[type].#(=="error"),error.message].1`,
	} {
		test(t, nil, func(r *rig) {
			r.back.Close()
			resp := r.open(path, `{"model":"m","messages":[{"role":"user","content":"hi"}]}`)
			defer resp.Body.Close()
			answer, _ := io.ReadAll(resp.Body)
			if resp.StatusCode != http.StatusBadGateway || !strings.Contains(gjson.GetBytes(answer, message).Str, "upstream") {
				r.Errorf("%s: got %d %s", path, resp.StatusCode, answer)
			}
			r.recorded("connect 0/ 0/")
		})
	}
}

func TestAConnectionThatDiedIdleIsNoFailure(t *testing.T) {
	requests := 0
	test(t, func(w http.ResponseWriter, req *http.Request) {
		if requests++; requests == 2 {
			panic(http.ErrAbortHandler)
		}
		uncounted()(w, req)
	}, func(r *rig) {
		same(r, "answer", r.post(textPath, streamRequest), r.post(textPath, streamRequest))
		same(r, "requests and entries", []int{requests, len(r.settled())}, []int{3, 2})
	})
}

func TestASlowCallerIsNotBlamedOnTheEngine(t *testing.T) {
	test(t, streaming(textEvent("a"), textEvent("b"), textEvent("c"), textEvent("d"), finishEvent, usageEvent, doneEvent), func(r *rig) {
		resp := r.open(textPath, streamRequest)
		defer resp.Body.Close()
		time.Sleep(5 * time.Second)
		_, err := io.Copy(io.Discard, resp.Body)
		r.must(err)
		e := r.recorded("ok 7/server 2/server")
		same(r, "times", e.Times, map[meter.Key]float64{meter.TTFT: 10})
		same(r, "marked", e.SlowCaller, true)
	})
}

func TestCallersThatStallAreDropped(t *testing.T) {
	const head = "POST " + textPath + " HTTP/1.1\r\nHost: x\r\n"
	for name, tc := range map[string]struct {
		sent    string
		limit   time.Duration
		entries int
	}{
		"in the header": {head, headerTimeout, 0},
		"in the body":   {head + "Content-Length: 9\r\n\r\n{", bodyTimeout, 1},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, nil, func(r *rig) {
				conn, err := r.front.dial(r.Context(), "", "")
				r.must(err)
				began := time.Now()
				fmt.Fprint(conn, tc.sent)
				_, _ = io.Copy(io.Discard, conn)
				same(r, "dropped after", time.Since(began).Truncate(time.Second), tc.limit)
				same(r, "entries", len(r.settled()), tc.entries)
			})
		})
	}
	t.Run("in the answer", func(t *testing.T) {
		test(t, func(w http.ResponseWriter, req *http.Request) {
			streaming(textEvent("a"), textEvent("b"))(w, req)
			<-req.Context().Done()
		}, func(r *rig) {
			resp := r.open(textPath, streamRequest)
			defer resp.Body.Close()
			time.Sleep(2 * writeTimeout)
			same(r, "outcome", r.entry().Outcome, meter.CutOff)
		})
	})
}
