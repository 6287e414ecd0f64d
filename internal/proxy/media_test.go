package proxy

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/wire"
)

const chatPath = "/v1/chat/completions"

func imageRequest(size int) string {
	image := `{"type":"image_url","image_url":{"url":"data:image\/png;base64,` + strings.Repeat("QUJD", size/4) + `"}}`
	return `{"model":"m","stream":true,"messages":[{"role":"user","content":[` + image + `,{"type":"text","text":"a \"b\" c\\"}]}]}`
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The upstream answers none until it has them all, which is more than the room for bodies.
func TestLargeBodiesAreReleasedOnceSent(t *testing.T) {
	const streams, size = 200, 1 << 20
	for name, tc := range map[string]struct {
		request string
		mayKeep int
	}{
		"images": {imageRequest(size), crowdedRoom},
		"text":   {`{"model":"m","stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("word", size/4) + `"}]}`, crowdedRoom + promptsRoom},
	} {
		t.Run(name, func(t *testing.T) {
			var callers sync.WaitGroup
			test(t, nil, func(r *rig) {
				answer := make(chan struct{})
				r.forgets, r.answer = true, func(w http.ResponseWriter, req *http.Request) {
					<-answer
					streaming(textEvent("a"), finishEvent, usageEvent, doneEvent)(w, req)
				}
				r.proxy.catalog.current.Load().find("m").capability(requestKind{"openai-chat", true}).givesInput.Store(true)
				before := liveHeap()
				for range streams {
					callers.Go(func() { same(r, "answer", r.post(chatPath, tc.request), textEvent("a")+finishEvent+doneEvent) })
				}
				time.Sleep(3 * time.Second)
				synctest.Wait()
				const eachStream = 100 << 10
				if held := liveHeap() - before; held > tc.mayKeep+streams*eachStream {
					r.Errorf("%d MiB are held", held>>20)
				}
				same(r, "requests that asked for usage", r.asked, streams)
				close(answer)
				callers.Wait()
				same(r, "rows", strings.Count(r.ledger(), "ok in=7 out=2"), streams)
				same(r, "faults", r.faults, nil)
			}, func(c *Config) { c.MaxBody = 32 << 20 })
		})
	}
}

func TestAnImageReachesTheUpstreamWhole(t *testing.T) {
	request := imageRequest(2 * smallBody)
	for _, crowded := range []int64{0, crowdedRoom} {
		test(t, func(w http.ResponseWriter, req *http.Request) {
			if body, _ := io.ReadAll(req.Body); string(body) != request {
				answering(http.StatusBadRequest, `{"error":"unknown field"}`)(w, req)
				return
			}
			uncounted()(w, req)
		}, func(r *rig) {
			r.proxy.room.bodies.used.Add(crowded)
			defer r.proxy.room.bodies.used.Add(-crowded)
			r.post(chatPath, request)
			same(r, "requests", r.bodies, []string{strings.TrimSuffix(request, "}") + `,"stream_options":{"include_usage":true}}`, request})
			same(r, "source of a count that lacks the image", r.entry().Input.Source, "estimate")
		})
	}
}

func TestAPromptWithNoRoomIsEstimated(t *testing.T) {
	test(t, uncounted(), func(r *rig) {
		r.proxy.room.prompts.limit = 0
		r.post(textPath, `{"stream":true,"prompt":"`+strings.Repeat(" tok", smallBody)+`"}`)
		e := r.recorded(fmt.Sprint("ok ", smallBody, "/estimate 4/server"))
		same(r, "bytes hashed", e.PromptBytes, 4*smallBody)
		same(r, "faults", r.faults, []string{"request_too_large"})
	}, func(c *Config) { c.PrefixKey = []byte("k") })
}

func TestStalledUploadsHoldNoOneUpForLong(t *testing.T) {
	test(t, streaming(textEvent("a"), finishEvent, usageEvent, doneEvent), func(r *rig) {
		for range 2 {
			conn, err := r.front.dial(r.Context(), "", "")
			r.must(err)
			defer conn.Close()
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", chatPath, 30<<20, strings.Repeat(" ", smallBody))
		}
		synctest.Wait()
		for _, tc := range []struct {
			size  int
			waits time.Duration
		}{{1 << 10, 0}, {1 << 20, turnTime}} {
			began := time.Now()
			r.post(chatPath, imageRequest(tc.size))
			same(r, "wait", time.Since(began).Round(time.Second), tc.waits)
		}
	}, func(c *Config) { c.MaxBody = 32 << 20 })
}

// An edit of the lean text must be the edit of the whole, wherever the media lie.
func FuzzEditsOfALeanBody(f *testing.F) {
	f.Add(`{"a":"\\","url":"`, `","stream_options":{"include_usage":false}}`)
	f.Add(` {"stream_options":null,"images":["x","`, `\/"],"data":"a b"} `)
	f.Add(`{"stream_options":{"url" : "`, `"}}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		const path = "stream_options.include_usage"
		body := []byte(before + strings.Repeat("QUJD", smallBody/4) + after)
		document := cutMedia(body)
		if _, err := wire.ParseObject(string(body)); err != nil {
			return
		}
		if _, err := wire.ParseObject(string(document.text)); err != nil {
			t.Fatalf("the lean text is not JSON: %s", document.text)
		}
		changed, want := wire.SetRaw(document.text, path, "true"), wire.SetRaw(body, path, "true")
		if len(changed)-len(document.text) != len(want)-len(body) || changed == nil {
			return // it replaces media, and no editor does
		}
		if e := document.editTo(changed); !slices.Equal(slices.Concat(body[:e.from], e.text, body[e.to:]), want) {
			t.Fatalf("got the edit %d to %d: %s", e.from, e.to, e.text)
		}
	})
}
