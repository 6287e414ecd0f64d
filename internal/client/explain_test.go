package client

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

// retryAfters are by the fake clock, which begins with the year 2000.
func retryAfters() map[string]time.Duration {
	return map[string]time.Duration{
		"7": 7 * time.Second, "0.25": 250 * ms, "99999999999999999999": 24 * time.Hour,
		"Sat, 01 Jan 2000 00:01:30 GMT": 90 * time.Second, "Saturday, 01-Jan-00 00:01:30 GMT": 90 * time.Second,
		"Fri, 31 Dec 1999 23:00:00 GMT": 0, "Fri, 31 Dec 9999 23:00:00 GMT": 24 * time.Hour,
		"": 0, "0": 0, "-5": 0, "NaN": 0, "soon": 0, "7s": 0,
	}
}

func TestRetryAfter(t *testing.T) {
	for text, want := range retryAfters() {
		synctest.Test(t, func(t *testing.T) {
			c, _ := serve(t, script{raw("HTTP/1.1 429 X\r\nRetry-After: " + text + "\r\nContent-Length: 0\r\n\r\n")})
			r := send(t.Context(), c).Record
			if r.Outcome != meter.RateLimited || r.RetryAfter.Duration() != want || strings.Contains(r.Error, "Retry-After of "+want.String()) != (want > 0) {
				t.Errorf("%q: got %s (%s) and a wait of %s, want %s", text, r.Outcome, r.Error, r.RetryAfter.Duration(), want)
			}
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	for text := range retryAfters() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if wait := retryAfter(http.Header{"Retry-After": {text}}); wait < 0 || wait > 24*time.Hour {
			t.Errorf("%q gives %s", text, wait)
		}
	})
}

func TestEachOutputIsReportedAsItComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, stream(at(5, delta(`"role":"assistant"`)), at(10, text("a")), at(30, text("b")), at(40, usage(5, 2))))
		var seen []time.Duration
		req, sent := request(), time.Now().Add(dialTime)
		req.OnOutput = func() { seen = append(seen, time.Since(sent)) }
		c.Do(t.Context(), &req, func() bool { return true })
		if len(seen) != 2 || seen[0] != 10*ms || seen[1] != 30*ms {
			t.Errorf("output at %v", seen)
		}
	})
}
