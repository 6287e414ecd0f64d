//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/test/testbed"
)

// soakPatience only turns a hang into a failure.
const soakPatience = 30 * time.Second

// soakPeers plays both the callers and the upstream.
type soakPeers struct {
	proxyURL string
	// disturb is called before each request, by its number.
	disturb func(number int)
	client  *http.Client
	// waiting has, by number, how to cancel each caller that leaves once the upstream has its request.
	waiting sync.Map
	// told has, by number, the input count that the proxy put into a response.
	told sync.Map
	// uncancelled counts the upstream's requests that outlived their callers.
	uncancelled atomic.Int64
}

// serve is the upstream.
func (p *soakPeers) serve(w http.ResponseWriter, r *http.Request) {
	number, numberErr := strconv.Atoi(r.Header.Get(soakHeader))
	body, err := io.ReadAll(r.Body)
	s := scriptFor(number)
	if numberErr != nil || err != nil || gjson.GetBytes(body, "messages.0.content").Str != strings.Repeat(soakWord, s.input) ||
		gjson.GetBytes(body, "image").Str != s.image() {
		http.Error(w, "the request was damaged", http.StatusBadRequest)
		return
	}
	switch s.fate {
	case neverAnswers:
		panic(http.ErrAbortHandler)
	case leavesWaiting:
		if cancel, ok := p.waiting.LoadAndDelete(number); ok {
			cancel.(context.CancelFunc)()
		}
		p.awaitCancel(r)
		return
	case answersWhole, reranks, speaks, refuses, limitsRate:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(s.status())
		fmt.Fprint(w, s.response(true)[0])
		return
	}

	writes := s.response(gjson.GetBytes(body, "stream_options.include_usage").Bool())
	if s.fate == closesAfter {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			all := strings.Join(writes, "")
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(all), all)
			conn.Close()
		}
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	// The header goes at once, which is what makes a stock reverse proxy cut streams.
	for _, write := range append([]string{""}, writes...) {
		if s.fate == leavesAtFinish && strings.Contains(write, `"usage"`) {
			time.Sleep(20 * time.Millisecond)
		}
		fmt.Fprint(w, write)
		w.(http.Flusher).Flush()
	}
	switch s.fate {
	case breaksOff:
		panic(http.ErrAbortHandler)
	case leavesMidStream:
		p.awaitCancel(r)
	}
}

func (p *soakPeers) awaitCancel(r *http.Request) {
	select {
	case <-r.Context().Done():
	case <-time.After(soakPatience):
		p.uncancelled.Add(1)
	}
}

// call plays one caller, and returns an error unless it got exactly what the upstream sent.
func (p *soakPeers) call(ctx context.Context, s script) error {
	if s.fate == leavesUploading {
		return p.abandonUpload(s)
	}
	ctx, cancel := context.WithTimeout(ctx, soakPatience)
	defer cancel()
	request, err := newChatRequest(ctx, p.proxyURL, s.request())
	if err != nil {
		return err
	}
	request.URL.Path = s.path()
	request.Header.Set(soakHeader, strconv.Itoa(s.number))
	if s.fate == leavesWaiting {
		p.waiting.Store(s.number, cancel)
	}
	response, err := p.client.Do(request)
	if s.fate == leavesWaiting && errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	defer response.Body.Close()

	want := strings.Join(s.response(s.asksUsage()), "")
	body := io.Reader(response.Body)
	if s.fate == leavesAtFinish {
		want = strings.TrimSuffix(strings.Join(s.response(false), ""), doneEvent)
	}
	if s.fate == leavesMidStream || s.fate == leavesAtFinish {
		body = io.LimitReader(body, int64(len(want)))
	}
	read, err := io.ReadAll(body)
	got := string(read)
	switch {
	case response.StatusCode != s.status():
		return fmt.Errorf("got %s: %q", response.Status, got)
	case s.fate == breaksOff && !errors.Is(err, io.ErrUnexpectedEOF), s.fate != breaksOff && err != nil:
		return errors.Join(fmt.Errorf("the body did not end as the upstream's did, after %q", got), err)
	case s.fate == neverAnswers && gjson.Get(got, "error.message").Exists():
		return nil
	case s.fate == omitsUsage:
		return p.readInserted(s, got, want)
	case got != want:
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

// readInserted expects the stream that was sent, with one more event before its end.
func (p *soakPeers) readInserted(s script, got, sent string) error {
	rest, began := strings.CutPrefix(got, strings.TrimSuffix(sent, doneEvent)+"data: ")
	inserted, ended := strings.CutSuffix(rest, "\n\n"+doneEvent)
	usage := gjson.Get(inserted, "usage")
	if !began || !ended || !gjson.Valid(inserted) || usage.Get("completion_tokens").Int() != int64(s.output) {
		return fmt.Errorf("got %q, want %q with a usage event", got, sent)
	}
	p.told.Store(s.number, testbed.Tokens{N: int(usage.Get("prompt_tokens").Int()), Source: "estimate"})
	return nil
}

func (p *soakPeers) abandonUpload(s script) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.proxyURL, "http://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	body := s.request()
	_, err = fmt.Fprintf(conn, "POST /v1/chat/completions HTTP/1.1\r\nHost: soak\r\n%s: %d\r\nContent-Length: %d\r\n\r\n%s",
		soakHeader, s.number, len(body), body[:len(body)/2])
	return err
}
