//go:build interop

package proxy

import (
	"bytes"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

// llama.cpp closes each stream's connection while promising to keep it.
func TestBackToBackStreamsToLlama(t *testing.T) {
	const streams, tokens = 500, 4
	proxy := harness.StartProxy(t, harness.StartLlama(t, testbed.Tiny))
	// Unlike bench, this caller never sends a request again, which could hide a failure.
	for i := range streams {
		if _, err := streamWhole(t.Context(), proxy.URL, "Request "+strconv.Itoa(i), tokens); err != nil {
			t.Fatalf("stream %d: %v", i, err)
		}
	}
	rows := harness.FinalRows(t, proxy)
	harness.WantEqual(t, "rows", len(rows), streams)
	for _, row := range rows {
		if row.Outcome != "ok" || row.Input.Source != "server" || row.Output != (testbed.Tokens{N: tokens, Source: "server"}) {
			t.Fatalf("want a success with the engine's own counts, got %+v", row)
		}
	}
}

func TestWebSocketPassesThrough(t *testing.T) {
	const path = "/v1/realtime?model=tiny"
	upstream := httptest.NewServer(websocket.Handler(func(conn *websocket.Conn) {
		// The server speaks first, as OpenAI's realtime API does. The client sees any failure.
		err := websocket.Message.Send(conn, conn.Request().RequestURI+" "+conn.Request().Header.Get("Authorization"))
		for err == nil {
			var message []byte
			if err = websocket.Message.Receive(conn, &message); err == nil {
				err = websocket.Message.Send(conn, message)
			}
		}
	}))
	t.Cleanup(upstream.Close)
	proxy := harness.StartProxy(t, upstream.URL)

	config, err := websocket.NewConfig("ws"+strings.TrimPrefix(proxy.URL, "http")+path, proxy.URL)
	must.Succeed(t, err)
	config.Protocol = []string{"realtime"}
	config.Header.Set("Authorization", "Bearer unchecked")
	conn, err := config.DialContext(t.Context())
	must.Succeed(t, err)
	defer conn.Close()
	must.Succeed(t, conn.SetDeadline(time.Now().Add(patience)))

	var greeting string
	must.Succeed(t, websocket.Message.Receive(conn, &greeting))
	harness.WantEqual(t, "the request that the server saw", greeting, path+" Bearer unchecked")
	// A frame has three forms of length.
	for _, size := range []int{1, 1 << 10, 1 << 20} {
		var got []byte
		sent := bytes.Repeat([]byte{0, 0xff, '\n'}, size)
		must.Succeed(t, websocket.Message.Send(conn, sent))
		must.Succeed(t, websocket.Message.Receive(conn, &got))
		if !bytes.Equal(got, sent) {
			t.Errorf("a message of %d bytes came back changed, as %d", len(sent), len(got))
		}
	}
	must.Succeed(t, conn.Close())
	harness.WantEqual(t, "rows", harness.FinalRows(t, proxy), nil)
}
