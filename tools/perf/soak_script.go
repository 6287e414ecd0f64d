//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
)

// A fate is what becomes of one of the soak's requests.
type fate string

const (
	streams          fate = "a stream with usage"
	streamsUnasked   fate = "a stream whose caller wants no usage"
	answersWhole     fate = "a whole answer"
	omitsUsage       fate = "a stream that the engine does not count"
	closesAfter      fate = "a stream whose connection is then closed unannounced"
	leavesUploading  fate = "the caller leaves during its request"
	leavesWaiting    fate = "the caller leaves before the response"
	leavesMidStream  fate = "the caller leaves in mid-stream"
	leavesAtFinish   fate = "the caller leaves at the finish reason, before the usage"
	sendsImage       fate = "a stream with an image, whose caller wants no usage"
	reranks          fate = "a route of no protocol, with usage"
	speaks           fate = "a route of no protocol, with no usage"
	failsWithUsage   fate = "an error event with usage"
	refuses          fate = "status 500"
	limitsRate       fate = "status 429"
	neverAnswers     fate = "the connection closes with no response"
	breaksOff        fate = "the connection closes in mid-stream"
	endsEarly        fate = "the stream ends with no finish reason"
	sendsErrorEvent  fate = "an error event"
	sendsBrokenEvent fate = "an event that is not JSON"
)

// A script is all that the caller and the upstream do for one request. Both derive it from
// the request's number, so the truth is known without asking the proxy.
type script struct {
	number        int
	fate          fate
	outcome       string // in the ledger; empty if it is unmetered
	input, output int    // the output is as much as is ever sent
}

func scriptFor(number int) script {
	random := rand.New(rand.NewPCG(1, uint64(number)))
	s := script{number: number, input: 1 + random.IntN(400), output: 1 + random.IntN(16)}
	draw := random.IntN(100)
	for _, share := range []struct {
		percent int
		fate    fate
		outcome string
	}{
		{24, streams, "ok"}, {20, streamsUnasked, "ok"}, {15, answersWhole, "ok"}, {5, omitsUsage, "ok"}, {5, closesAfter, "ok"},
		{1, sendsImage, "ok"}, {1, reranks, "ok"}, {1, speaks, ""}, {2, leavesAtFinish, "ok"}, {1, failsWithUsage, "stream_error"},
		{1, leavesUploading, "cut_off"}, {3, leavesWaiting, "cut_off"}, {7, leavesMidStream, "cut_off"},
		{2, refuses, "http"}, {2, limitsRate, "rate_limited"}, {2, neverAnswers, "connect"},
		{2, breaksOff, "truncated"}, {2, endsEarly, "truncated"}, {2, sendsErrorEvent, "stream_error"}, {2, sendsBrokenEvent, "malformed"},
	} {
		if s.fate, s.outcome = share.fate, share.outcome; draw < share.percent {
			break
		}
		draw -= share.percent
	}
	return s
}

const (
	// soakWord is one token, whether an estimate goes by events or by bytes.
	soakWord   = " tok"
	soakError  = `{"error":{"message":"injected fault","type":"server_error"}}`
	doneEvent  = "data: [DONE]\n\n"
	soakHeader = "X-Request-Number"
)

func (s script) whole() bool { return s.fate == answersWhole || s.fate == reranks || s.fate == speaks }

func (s script) asksUsage() bool {
	return s.fate != streamsUnasked && s.fate != sendsImage && !s.whole()
}

func (s script) path() string {
	switch s.fate {
	case reranks:
		return "/v1/rerank"
	case speaks:
		return "/v1/audio/speech"
	default:
		return "/v1/chat/completions"
	}
}

func (s script) image() string {
	if s.fate != sendsImage {
		return ""
	}
	return strings.Repeat("QUJD", 16<<10+s.number%1000)
}

func (s script) request() string {
	options := ""
	if s.asksUsage() {
		options = `,"stream_options":{"include_usage":true}`
	}
	if s.fate == sendsImage {
		options = `,"image":"` + s.image() + `"`
	}
	return fmt.Sprintf(`{"model":"soak","messages":[{"role":"user","content":%q}],"stream":%t%s}`,
		strings.Repeat(soakWord, s.input), !s.whole(), options)
}

func (s script) status() int {
	switch s.fate {
	case refuses:
		return http.StatusInternalServerError
	case limitsRate:
		return http.StatusTooManyRequests
	case neverAnswers:
		return http.StatusBadGateway
	default:
		return http.StatusOK
	}
}

// response returns the upstream's body, write by write.
func (s script) response(withUsage bool) []string {
	object := func(members string) string {
		return fmt.Sprintf(`{"id":"soak-%d","model":"soak",%s}`, s.number, members)
	}
	event := func(data string) string { return "data: " + data + "\n\n" }
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, s.input, s.output, s.input+s.output)
	writes := slices.Repeat([]string{event(object(`"choices":[{"index":0,"delta":{"content":"` + soakWord + `"}}]`))}, s.output)
	switch s.fate {
	case refuses, limitsRate:
		return []string{soakError}
	case speaks:
		return []string{object(`"audio":"QUJD"`)}
	case failsWithUsage:
		return append(writes, event(object(`"error":{"message":"injected fault"},`+usage)))
	case answersWhole, reranks:
		message := fmt.Sprintf(`{"role":"assistant","content":%q}`, strings.Repeat(soakWord, s.output))
		return []string{object(`"choices":[{"index":0,"message":` + message + `,"finish_reason":"stop"}],` + usage)}
	case leavesMidStream, breaksOff, endsEarly:
		return writes
	case sendsErrorEvent:
		return append(writes, event(soakError))
	case sendsBrokenEvent:
		return append(writes, event(`{"choices":[`), doneEvent)
	}
	// An event may come in pieces.
	finish := event(object(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`))
	cut := 1 + s.number%(len(finish)-1)
	writes = append(writes, finish[:cut], finish[cut:])
	if withUsage && s.fate != omitsUsage {
		writes = append(writes, event(object(`"choices":[],`+usage)))
	}
	return append(writes, doneEvent)
}
