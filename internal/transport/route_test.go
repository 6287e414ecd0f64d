package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
)

// poolFor returns a Pool that trusts a loopback server.
func poolFor(t *testing.T, server *httptest.Server, options Options) *Pool {
	if config := server.Client().Transport.(*http.Transport).TLSClientConfig; config != nil {
		options.TLS = config.Clone()
		options.TLS.NextProtos = nil
	}
	u := must(url.Parse(server.URL))
	pool := NewPool(u.Scheme, u.Host, options)
	t.Cleanup(pool.Close)
	return pool
}

func fetch(t *testing.T, conn *Conn, address string) string {
	t.Helper()
	resp, err := conn.RoundTrip(t.Context(), get(address))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body)))
}

func tellProtocol(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Proto, r.Header.Get("Accept-Encoding"))
}

func TestHTTP2IsOnlyByChoice(t *testing.T) {
	for _, secure := range []bool{false, true} {
		for want, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
			t.Run(fmt.Sprintf("%s, TLS %t", want, secure), func(t *testing.T) {
				server := httptest.NewUnstartedServer(http.HandlerFunc(tellProtocol))
				defer server.Close()
				if server.EnableHTTP2 = secure; secure {
					server.StartTLS()
				} else {
					server.Config.Protocols = new(http.Protocols)
					server.Config.Protocols.SetHTTP1(true)
					server.Config.Protocols.SetUnencryptedHTTP2(true)
					server.Start()
				}
				pool := poolFor(t, server, Options{HTTP2: http2})
				for round := range 2 {
					conn := must(pool.Get(t.Context()))
					before := time.Now()
					if got := fetch(t, conn, server.URL); got != want {
						t.Errorf("the server saw %q", got)
					}
					if _, fresh := conn.Opening(); fresh && round > 0 && http2 {
						t.Error("the connection was not reused")
					}
					if conn.Started().Before(before) || conn.Arrival().At.IsZero() {
						t.Errorf("started %s after the call, arrival %+v", conn.Started().Sub(before), conn.Arrival())
					}
					pool.Put(conn)
				}
			})
		}
	}
}

// serveProxy answers plain requests itself, and tunnels any other to target.
func serveProxy(target string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic YW5uOnB3": // ann:pw
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			fmt.Fprint(w, "proxied ", r.RequestURI)
		default:
			near, _, err := w.(http.Hijacker).Hijack()
			if err != nil {
				panic(err)
			}
			defer near.Close()
			far := must(net.Dial("tcp", target))
			defer far.Close()
			fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.Copy(far, near)
		}
	}
}

func TestProxies(t *testing.T) {
	plain, secure := httptest.NewServer(http.HandlerFunc(tellProtocol)), httptest.NewTLSServer(http.HandlerFunc(tellProtocol))
	defer plain.Close()
	defer secure.Close()
	proxy := httptest.NewServer(serveProxy(secure.Listener.Addr().String()))
	defer proxy.Close()
	through := func(password string) Options {
		return Options{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String(), User: url.UserPassword("ann", password)})}
	}

	for server, want := range map[*httptest.Server]string{plain: "proxied " + plain.URL + "/x", secure: "HTTP/1.1"} {
		conn := must(poolFor(t, server, through("pw")).Open(t.Context()))
		if got := fetch(t, conn, server.URL+"/x"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		conn.Close()
	}
	if _, err := poolFor(t, secure, through("wrong")).Open(t.Context()); err == nil {
		t.Error("a tunnel that was refused opened")
	}
}

func TestProxyIsChosenByTheWholeAddress(t *testing.T) {
	for _, address := range []string{"gpu.test:8000", "[::1]:8000"} {
		var asked string
		_, _ = NewPool("http", address, Options{
			Proxy: func(r *http.Request) (*url.URL, error) { asked = r.URL.Host; return nil, nil },
			Dial:  func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported },
		}).Open(t.Context())
		if asked != address {
			t.Errorf("asked about %q, want %q", asked, address)
		}
	}
}
