package transport

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func get(address string) Request {
	return Request{Head: must(http.NewRequest(http.MethodGet, address, nil))}
}

func post(address, body string) Request {
	return Request{Head: must(http.NewRequest(http.MethodPost, address, nil)), Body: strings.NewReader(body), Size: len(body)}
}

func TestAKeptHeadIsWhatNetHTTPWrites(t *testing.T) {
	const address = "http://server.test/v1/completions?key=1"
	header := http.Header{"X-Note": {"Content-Length: 0"}, "Content-Length": {"7"}}
	for _, proxy := range []*url.URL{nil, {Host: "proxy.test"}} {
		head := post(address, "").Head
		head.Header = header
		kept := must(new(heads).encode(head, proxy))
		for _, body := range []string{"{}", "", strings.Repeat("x", 5000)} {
			var got, want bytes.Buffer
			whole := must(http.NewRequest(http.MethodPost, address, strings.NewReader(body)))
			whole.Header = header
			write := whole.Write
			if proxy != nil {
				write = whole.WriteProxy
			}
			if kept.writeWith(&got, post(address, body)) != nil || write(&want) != nil || got.String() != want.String() {
				t.Errorf("got  %.300q\nwant %.300q", &got, &want)
			}
		}
	}
}

// A response must read the same after any other as it does alone.
func FuzzAResponseAfterAnother(f *testing.F) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	f.Add(chunked+"\r\n1\r\na", chunked+"\r\n1\r\nb")
	f.Add(chunked+"X-Replica: a\r\n\r\n", chunked+"X-Replica: b\r\n\r\n")
	f.Add(chunked+"x-id: a\r\nX-Id: b\r\n\r\n", chunked+"x-id: c\r\nX-Id: b\r\n\r\n")
	f.Add(chunked+"X-Id: a\r\n b\r\n\r\n", chunked+"X-Id: c\r\n b\r\n\r\n")
	f.Add(chunked+"Date: a\r\nX-Id: a\r\n\r\n", chunked+"Date:  b \r\nX-Id: \x00\r\n\r\n")
	f.Add(chunked+"Connection: keep-alive\r\n\r\n", chunked+"Connection: close\r\n\r\n")
	f.Add(chunked+"\r\n", chunked+"Connection: close\r\n\r\n")
	f.Add(chunked+"\n0\r\n\r\n", chunked+"\n0\r\n\r\n")
	f.Add(chunked+"\r\n", "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n")
	f.Add("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nb")
	f.Fuzz(func(t *testing.T, first, second string) {
		head := get("http://server.test/").Head
		read := func(h *heads, text string) []any {
			r := bufio.NewReader(strings.NewReader(text))
			_, _ = r.Peek(1)
			resp, err := h.read(r, head) //nolint:bodyclose // it is read from memory
			if err != nil {
				return []any{err.Error()}
			}
			body := io.Reader(resp.Body)
			if isChunked(resp) {
				body = r
			}
			rest, _ := io.ReadAll(body)
			return []any{resp.Status, resp.Header, resp.Close, string(rest)}
		}
		var used heads
		read(&used, first)
		if got, want := read(&used, second), read(new(heads), second); !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
