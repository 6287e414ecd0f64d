package transport

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
)

func TestHTTP1Responses(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	for _, test := range []struct {
		name, response, body string
		err                  error
		reusable             bool
	}{
		{"kept alive", ok, "ok", nil, true},
		{"after early hints", "HTTP/1.1 103 Early Hints\r\n\r\n" + ok, "ok", nil, true},
		{"no body", "HTTP/1.1 204 No Content\r\n\r\n", "", nil, true},
		{"followed by junk", ok + "junk", "ok", nil, false},
		{"an endless header", "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxHeaderBytes), "", errHeaderTooLarge, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool, network := newPipePool(t)
				conn := must(pool.Get(t.Context()))
				defer conn.Close()
				go func() {
					must(http.ReadRequest(bufio.NewReader(network.far[0])))
					_, _ = io.WriteString(network.far[0], test.response)
				}()
				var body []byte
				resp, err := conn.RoundTrip(t.Context(), get("http://server.test/"))
				if err == nil {
					body, err = io.ReadAll(resp.Body)
					resp.Body.Close()
				}
				if reusable := conn.link.Available() > 0; string(body) != test.body || !errors.Is(err, test.err) || reusable != test.reusable {
					t.Errorf("got %q, %v, reusable %t", body, err, reusable)
				}
			})
		})
	}
}

func TestRefusalOfAnUnreadRequestIsHeard(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}))
	defer server.Close()
	conn := must(poolFor(t, server, Options{}).Get(t.Context()))
	defer conn.Close()
	resp, err := conn.RoundTrip(t.Context(), post(server.URL, strings.Repeat("x", 32<<20)))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("got status %d", resp.StatusCode)
	}
}

func TestSOCKSProxy(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	asked := make(chan string, 1)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		must(io.ReadFull(conn, make([]byte, 3)))
		must(conn.Write([]byte{5, 0}))
		request := make([]byte, 5+len("gpu.test")+2)
		must(io.ReadFull(conn, request))
		asked <- string(request[5 : len(request)-2])
		must(conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}))
		must(http.ReadRequest(bufio.NewReader(conn)))
		must(io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"))
	}()
	pool := NewPool("http", "gpu.test:8000", Options{Proxy: http.ProxyURL(&url.URL{Scheme: "socks5", Host: listener.Addr().String()})})
	conn := must(pool.Open(t.Context()))
	defer conn.Close()
	if got, host := fetch(t, conn, "http://gpu.test:8000/"), <-asked; got != "ok" || host != "gpu.test" {
		t.Errorf("got %q through a proxy that was asked for %q", got, host)
	}
}
