//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
)

// plainProxyCommand makes this program the proxy's baseline, in a process of its own.
const plainProxyCommand = "plain-proxy"

// servePlainProxy is the least that a Go proxy of streams can do: it flushes at once, keeps
// its connections, and reads a request's body first, without which it would cut streams.
func servePlainProxy(ctx context.Context, upstream string) error {
	target, err := url.Parse(upstream)
	if err != nil || target.Hostname() != "127.0.0.1" {
		return fmt.Errorf("%s is not a server on 127.0.0.1", upstream)
	}
	forwarder := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true},
		FlushInterval: -1,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forwarder.ServeHTTP(w, r)
	}))
	defer server.Close()
	fmt.Println(server.URL)
	<-ctx.Done()
	return nil
}
