package openai_test

import (
	"net/http"
	"testing"
	"time"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

// These follow each engine's source or SDK. Only llama.cpp's timings have captures.
func TestTimings(t *testing.T) {
	const (
		counts  = `"prompt_tokens":7,"completion_tokens":1`
		seconds = `"queue_time":0.015,"prompt_time":0.04,"completion_time":1.2,"total_time":1.24`
		metrics = `"metrics":{"queue_time_ms":15,"time_to_first_token_ms":40,"generation_time_ms":1200,"tokens_per_second":3}`
		choice  = `"choices":[{"message":{"content":"x"},"finish_reason":"stop"}]`
	)
	queued := wire.Timings{Queue: new(15 * time.Millisecond)}
	all := micros(40_000, 1_200_000)
	all.Queue = queued.Queue
	streamed := func(timings wire.Timings) result {
		return result{Text: "x", Outputs: 1, Finish: "stop", Usage: usage(7, 1), Timings: timings}
	}
	whole := func(timings wire.Timings) result {
		want := streamed(timings)
		want.Whole = true
		return want
	}
	const plain = `{` + choice + `,"usage":{` + counts + `}}`
	wiretest.Run(t, openai.Chat{}, []wiretest.Case{
		{Name: "vLLM", Body: finished(x, `{"choices":[],"usage":{`+counts+`},`+metrics+`}`), Want: streamed(all)},
		{Name: "vLLM whole", Body: `{` + choice + `,"usage":{` + counts + `},` + metrics + `,"timings":null}`, Want: whole(all)},
		{Name: "vLLM's nulls", Body: finished(x, `{"usage":{`+counts+`},"metrics":{"queue_time_ms":15,"generation_time_ms":null}}`), Want: streamed(queued)},
		{Name: "Groq", Body: finished(x, `{"x_groq":{"usage":{`+counts+`,`+seconds+`}}}`), Want: streamed(all)},
		{Name: "Groq whole", Body: `{` + choice + `,"usage":{` + counts + `,` + seconds + `},"x_groq":{"id":"r"}}`, Want: whole(all)},
		{Name: "Cerebras", Body: finished(x, `{"usage":{`+counts+`},"time_info":{`+seconds+`}}`), Want: streamed(all)},
		{Name: "impossible times", Body: finished(x, `{"usage":{`+counts+`},"time_info":{"queue_time":-1,"prompt_time":"1","completion_time":1e30}}`),
			Want: streamed(wire.Timings{})},
		{Name: "TGI", Header: http.Header{"X-Queue-Time": {"15"}, "X-Inference-Time": {"1240"}}, Body: plain, Want: whole(queued)},
		{Name: "a gateway's queue time", Header: http.Header{"X-Queue-Time": {"15"}}, Body: plain, Want: whole(wire.Timings{})},
		{Name: "llama.cpp without cache_n", Body: finished(x, `{"usage":{`+counts+`},"timings":{"prompt_n":2}}`),
			Want: result{Text: "x", Outputs: 1, Finish: "stop", Usage: cachedUsage(7, 5, 1)}},
	})
}
