package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestWhatIsKeptOfBodiesHasABudget(t *testing.T) {
	const room = 64 << 10
	padding := strings.Repeat(" ", 2*room)
	answer := `{"choices":[{"text":"a","finish_reason":"stop"}]}` + padding
	for name, tc := range map[string]struct {
		request, encoding, answer, fault string
	}{
		"a compressed request": {gzipped(wholeRequest + padding), "gzip", strings.TrimSpace(answer), "request_unreadable"},
		"a watched answer":     {wholeRequest, "identity", answer, "response_too_large"},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, answering(http.StatusOK, tc.answer), func(r *rig) {
				r.proxy.room.bodies.limit, r.proxy.room.answers.limit = room, room
				same(r, "answer", r.post(textPath, tc.request, "Content-Encoding", tc.encoding), tc.answer)
				r.entry()
				same(r, "fault", strings.Join(r.faults[:min(len(r.faults), 1)], ""), tc.fault)
			}, passthrough)
		})
	}
}

func TestAPromptIsHeldUntilItIsCounted(t *testing.T) {
	test(t, streaming(textEvent("a"), finishEvent, usageEvent, doneEvent), func(r *rig) {
		r.tokenizeTime = 2 * time.Second
		r.post(textPath, streamRequest+strings.Repeat(" ", smallBody))
		time.Sleep(time.Second)
		same(r, "held while counting", r.held() > 0, true)
		r.entry()
		same(r, "held afterwards", r.held(), 0)
	})
}

func TestACompressedStreamIsReadThoughTheCallerLeaves(t *testing.T) {
	for stream, want := range map[string]string{
		textEvent("a") + textEvent("b"):                       "cut_off 3/server 2/estimate",
		textEvent("a") + finishEvent + usageEvent + doneEvent: "ok 7/server 2/server",
	} {
		const checksum = 8
		packed := gzipped(stream)
		packed = packed[:len(packed)-checksum]
		test(t, func(w http.ResponseWriter, req *http.Request) {
			encoded("gzip", packed)(w, req)
			<-req.Context().Done()
		}, func(r *rig) {
			resp := r.open(textPath, usageRequest)
			_, err := io.ReadFull(resp.Body, make([]byte, len(packed)))
			r.must(err)
			resp.Body.Close()
			r.recorded(want)
		})
	}
}

func TestAnUnreadRequestStreamsIfItsResponseDoes(t *testing.T) {
	test(t, uncounted(), func(r *rig) {
		r.post(textPath, streamRequest+strings.Repeat(" ", 2<<20))
		same(r, "stream", r.entry().Stream, true)
	})
}
