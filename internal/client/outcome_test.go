package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

func TestFailures(t *testing.T) {
	first := at(10, text("a"))
	for _, test := range []struct {
		name    string
		script  script
		outcome meter.Outcome
		message string
		end     time.Duration
	}{
		{"an error in a 200 stream", begun(first, at(20, `data: {"error":{"message":"worker died","code":500}}`+"\n\n"), chunk(doneEvent), endBody),
			meter.StreamError, "worker died", 20 * ms},
		{"an error in a 200 body", script{whole(200, `{"error":"worker died"}`)}, meter.StreamError, "worker died", 0},
		{"overload in a 200 stream", begun(chunk(`data: {"error":{"message":"busy","code":429}}` + "\n\n")), meter.RateLimited, "busy", 0},
		{"the body ends after one event", begun(first, endBody), meter.Truncated, "ended before", 10 * ms},
		{"the connection ends after one event", begun(first, hangUp), meter.Truncated, "mid-answer", 10 * ms},
		{"the connection ends before [DONE]", begun(first, chunk(finishEvent), hangUp), meter.Truncated, "mid-answer", 10 * ms},
		{"[DONE] with no finish", begun(first, chunk(doneEvent), endBody), meter.Truncated, "ended before", 10 * ms},
		{"an empty body", script{whole(200, "")}, meter.Truncated, "ended before", 0},
		{"half a header", script{raw("HTTP/1.1 200 OK\r\n"), hangUp}, meter.Truncated, "header", 0},
		{"no response", script{until(40), hangUp}, meter.Connect, "before any response", 40 * ms},
		{"bad JSON", begun(first, chunk("data: {oops\n\n")), meter.Malformed, "{oops", 10 * ms},
		{"HTML", script{whole(200, "<html>Sign in</html>")}, meter.Malformed, "Sign in", 0},
		{"not HTTP", script{raw("SSH-2.0-OpenSSH\r\n")}, meter.Malformed, "not HTTP", 0},
		{"an endless line", begun(chunk("data: "), forever(0, strings.Repeat("z", 1<<20))), meter.Malformed, "limit of 16 MiB", 0},
		{"a refusal that quotes the request", script{whole(422, `{"detail":[{"input":{"content":"x"}},{"loc":["min_tokens"]}]}`)}, meter.HTTP, "min_tokens", 0},
		{"503", script{until(5), whole(503, `{"error":{"message":"loading"}}`)}, meter.HTTP, "HTTP 503: loading", 5 * ms},
		{"503 for a full queue", script{whole(503, `{"error":{"message":"The request queue is full."}}`)}, meter.RateLimited, "HTTP 503", 0},
		{"529", script{whole(529, "")}, meter.RateLimited, "HTTP 529", 0},
		{"an error with no body", script{whole(502, "")}, meter.HTTP, "HTTP 502: Bad Gateway", 0},
		{"an error whose body hangs", script{raw("HTTP/1.1 500 X\r\nContent-Length: 99\r\n\r\noh"), hold}, meter.HTTP, "HTTP 500: oh", time.Second},
		{"429", script{whole(429, "slow down")}, meter.RateLimited, "slow down", 0},
		{"a redirect", script{raw("HTTP/1.1 307 X\r\nLocation: /new?sig=1\r\nContent-Length: 0\r\n\r\n")}, meter.HTTP, "redirected to /new,", 0},
		{"silence", script{hold}, meter.Timeout, "no output within the --timeout of 30s", timeout},
		{"endless comments", begun(first, forever(700*ms, ": ping\n\n")), meter.Timeout, "had not ended within the --timeout", timeout},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, m := serve(t, test.script, stream(first))
				r := &send(t.Context(), c).Record
				if r.Outcome != test.outcome || !strings.Contains(r.Error, test.message) || r.End.Duration() != test.end {
					t.Errorf("got %s (%s) at %s, want %s (%s) at %s", r.Outcome, r.Error, r.End.Duration(), test.outcome, test.message, test.end)
				}
				checkFigures(t, r, figures{meter.TTFT: undefined, meter.E2E: undefined, meter.OutputTokens: undefined})
				if sent := m.requests.Load(); sent != 1 {
					t.Errorf("sent %d times", sent)
				}
				if next := send(t.Context(), c).Record; next.Outcome != meter.OK || next.Resent {
					t.Errorf("the next request suffered: %+v", next)
				}
			})
		})
	}
}

func TestAnErrorHoldsAnAnswerOnlyIfTextIsKept(t *testing.T) {
	for cause, answer := range map[string]script{
		"invalid JSON":            begun(chunk(`data: {"choices":[{"delta":{"content":"a "private" word"}}]}` + "\n\n")),
		"no choices":              {whole(200, `{"type":"message","content":[{"type":"text","text":"private"}]}`)},
		"error parsing tool call": {whole(500, `{"error":"error parsing tool call: raw='private', err=invalid character 'p'"}`)},
		"Failed to parse input":   {whole(500, `{"error":{"message":"Failed to parse input at pos 12: private"}}`)},
	} {
		for _, keep := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c, _ := serve(t, answer)
				c.KeepText = keep
				if got := send(t.Context(), c).Record.Error; !strings.Contains(got, cause) || strings.Contains(got, "private") != keep {
					t.Errorf("with KeepText %t, the error is %q", keep, got)
				}
			})
		}
	}
}

func TestAnErrorHoldsThePromptOnlyIfTextIsKept(t *testing.T) {
	const prompt = "My patient's private notes follow.\nShe was born in Zürich, and her private number is 12."
	for keep, want := range map[bool]string{false: "input: '(the prompt is left out)', loc: max_tokens", true: "private number"} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := serve(t, script{whole(400, `{"error":"input: 'My patient's private notes follow.\\nShe was born in Z\\u00fcrich, and her private number is 12.', loc: max_tokens"}`)})
			c.KeepText = keep
			result, _ := c.Do(t.Context(), &wire.Request{Prompt: prompt, Stream: true}, func() bool { return true })
			if got := result.Record.Error; !strings.Contains(got, want) {
				t.Errorf("with KeepText %t, the error is %q", keep, got)
			}
		})
	}
}

func TestCutOffGivesOnlyItsTTFT(t *testing.T) {
	for ttft, answer := range map[float64]script{10: begun(at(10, text("a")), at(20, text("b")), hold), undefined: {hold}} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := serve(t, answer)
			ctx, cancel := context.WithTimeout(t.Context(), dialTime+time.Second)
			defer cancel()
			r := &send(ctx, c).Record
			if r.Outcome != meter.CutOff || r.Error != "" || r.End.Duration() != time.Second {
				t.Errorf("got %s (%s) at %s", r.Outcome, r.Error, r.End.Duration())
			}
			checkFigures(t, r, figures{meter.TTFT: ttft, meter.TPOT: undefined, meter.E2E: undefined})
		})
	}
}

func TestFailedOpeningKeepsItsTimeAndGivesAdvice(t *testing.T) {
	for advice, cause := range map[string]error{
		"check that the server is running": syscall.ECONNREFUSED,
		"ulimit -n":                        &net.OpError{Op: "dial", Err: syscall.EMFILE},
		"out of ports":                     syscall.EADDRNOTAVAIL,
		"check the host name":              &net.DNSError{Err: "no such host"},
		"NO_PROXY":                         &net.OpError{Op: "proxyconnect", Err: syscall.ECONNREFUSED},
		"--ca-cert":                        &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}},
		"use http://":                      tls.RecordHeaderError{},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newClient(t, "http://server.test", Access{Transport: transport.Options{Dial: func(context.Context, string, string) (net.Conn, error) {
				time.Sleep(3 * time.Second)
				return nil, cause
			}}})
			r := send(t.Context(), c).Record
			if r.Outcome != meter.Connect || !strings.Contains(r.Error, advice) || r.Connect == nil || r.Connect.Duration() != 3*time.Second {
				t.Errorf("want %q and 3 s of connecting, got %+v", advice, r)
			}
			if r.Input.Known() || r.Output.Known() {
				t.Errorf("counted %+v and %+v", r.Input, r.Output)
			}
		})
	}
}
