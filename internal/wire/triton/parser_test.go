package triton

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/wiretest"
)

// A response maps outputs to values: strings, int32, uint32 or int64.
type response map[string]any

// A form is a way to write a call's responses. Only gRPC marks the last as final.
type form func(t testing.TB, responses []response) string

func asEvents(t testing.TB, responses []response) (body string) {
	for _, r := range responses {
		event, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		body += wiretest.Events(string(event))
	}
	return body
}

func asMessages(typed bool) form {
	return func(t testing.TB, responses []response) (body string) {
		for i, r := range responses {
			message := r.message(typed)
			message.InferResponse.Parameters = finalFlag(i == len(responses)-1)
			body += frame(t, message)
		}
		return body
	}
}

func finalFlag(final bool) map[string]*kserve.InferParameter {
	return map[string]*kserve.InferParameter{
		"triton_final_response": {ParameterChoice: &kserve.InferParameter_BoolParam{BoolParam: final}},
		"sequence_end":          {ParameterChoice: &kserve.InferParameter_BoolParam{BoolParam: true}},
	}
}

func frame(t testing.TB, message *kserve.ModelStreamInferResponse) string {
	return string(wire.FrameMessage(marshal(t, message)))
}

func (r response) message(typed bool) *kserve.ModelStreamInferResponse {
	infer := &kserve.ModelInferResponse{ModelName: "m"}
	message := &kserve.ModelStreamInferResponse{InferResponse: infer}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if name == "error" {
			message.ErrorMessage = fmt.Sprint(r[name])
			continue
		}
		tensor, contents := &kserve.InferTensor{Name: name, Shape: []int64{1, 1}}, &kserve.InferTensorContents{}
		raw, _ := binary.Append(nil, binary.LittleEndian, r[name]) // a string is written below
		switch value := r[name].(type) {
		case string:
			tensor.Datatype, contents.BytesContents = "BYTES", [][]byte{[]byte(value)}
			raw = append(binary.LittleEndian.AppendUint32(nil, uint32(len(value))), value...)
		case int32:
			tensor.Datatype, contents.IntContents = "INT32", []int32{value}
		case uint32:
			tensor.Datatype, tensor.Shape, contents.UintContents = "UINT32", nil, []uint32{value}
		case int64:
			tensor.Datatype, contents.Int64Contents = "INT64", []int64{value}
		}
		if infer.Outputs = append(infer.Outputs, tensor); typed {
			tensor.Contents = contents
		} else {
			infer.RawOutputContents = append(infer.RawOutputContents, raw)
		}
	}
	return message
}

func vllmStep(text string, tokens uint32, reason string) response {
	return response{"text_output": text, "num_input_tokens": uint32(7), "num_output_tokens": tokens, "finish_reason": reason}
}

func timedStep(last int64, reused int32) response {
	const arrival = int64(1_800_000_000_000_000_001) // which a float64 cannot hold
	if last > 0 {
		last += arrival
	}
	return response{
		"text_output": "a", "kv_cache_reused_blocks": reused,
		"arrival_time_ns": arrival, "first_scheduled_time_ns": arrival + 10, "first_token_time_ns": arrival + 30, "last_token_time_ns": last,
	}
}

func malformed(problem string) wiretest.Result {
	return wiretest.Result{Outcome: wiretest.Malformed, Message: problem}
}

// sharedCases must decode alike in every form.
func sharedCases(t testing.TB, write form) (cases []wiretest.Case) {
	add := func(name string, want wiretest.Result, responses ...response) {
		cases = append(cases, wiretest.Case{Name: name, Body: write(t, responses), Want: want})
	}
	ns := func(n time.Duration) *time.Duration { return &n }
	usage := func(output int) wire.Usage { return wire.Usage{Input: new(7), Output: &output} }

	add("counts are summed", wiretest.Result{Text: "aab é", Outputs: 3, Finish: "length", Usage: usage(5)},
		vllmStep("a", 1, "None"), vllmStep("ab", 2, "None"), vllmStep("", 1, "None"), vllmStep(" é", 1, "length"))
	counted := func(counts ...uint32) (steps []response) {
		for _, n := range counts {
			steps = append(steps, vllmStep("a", n, ""))
		}
		return steps
	}
	add("a running total is not summed", wiretest.Result{Text: "aaaaaaaa", Outputs: 8, Usage: usage(7)}, counted(1, 2, 3, 4, 5, 7, 7, 0)...)
	add("counts that fall are no total", wiretest.Result{Text: "aaaaaaa", Outputs: 7, Usage: usage(22)}, counted(1, 2, 3, 4, 5, 6, 1)...)
	add("no counts and a bare end", wiretest.Result{Text: "a", Outputs: 1}, response{"text_output": "a", "batch_index": int32(0)}, response{})
	add("an end before the finish reason", wiretest.Result{Text: "a", Outputs: 1, Usage: usage(1), Outcome: wiretest.Truncated},
		vllmStep("a", 1, "None"), response{})
	add("times", wiretest.Result{Text: "aa", Outputs: 2, Timings: wire.Timings{Queue: ns(10), Prefill: ns(20), Decode: ns(40)}},
		timedStep(0, 0), timedStep(70, 0), response{})
	add("no last token's time, and cache hits", wiretest.Result{Text: "a", Outputs: 1, Timings: wire.Timings{Queue: ns(10)}}, timedStep(0, 3))
	add("times as strings", wiretest.Result{Text: "a", Outputs: 1, Timings: wire.Timings{Decode: ns(4)}},
		response{"text_output": "a", "first_token_time_ns": "5", "last_token_time_ns": "9"})
	add("error", wiretest.Result{Text: "a", Outputs: 1, Outcome: wiretest.Failed, Message: "out of memory"},
		response{"text_output": "a"}, response{"error": "out of memory", "text_output": "N/A"})
	add("full queue", wiretest.Result{Outcome: wiretest.Overloaded, Message: "Exceeds maximum queue size"}, response{"error": "Exceeds maximum queue size"})
	add("abort", wiretest.Result{Finish: "abort", Outcome: wiretest.Failed, Message: "the server gave up the answer, with the finish reason abort"},
		response{"finish_reason": "abort"})
	add("negative count", malformed("-1 is not a count of tokens"), response{"num_output_tokens": int32(-1)})
	add("huge count", malformed("4294967295 is not a count of tokens"), response{"num_input_tokens": uint32(1<<32 - 1)})
	add("a number for text", malformed("an output is not text"), response{"text_output": int32(1)})
	add("text for a number", malformed("an output is not a whole number"), response{"num_input_tokens": "few"})
	return cases
}

func grpcCases(t testing.TB) []wiretest.Case {
	cases := append(sharedCases(t, asMessages(false)), sharedCases(t, asMessages(true))...)
	add := func(name string, want wiretest.Result, change func(*kserve.ModelInferResponse)) {
		message := response{"text_output": "hi"}.message(false)
		message.InferResponse.Parameters = finalFlag(true)
		change(message.InferResponse)
		cases = append(cases, wiretest.Case{Name: name, Body: frame(t, message), Want: want})
	}
	type infer = *kserve.ModelInferResponse
	wrongSize := malformed("an output does not hold what its type and shape say")
	add("never final", wiretest.Result{Text: "hi", Outputs: 1, Outcome: wiretest.Truncated}, func(r infer) { r.Parameters = finalFlag(false) })
	add("two strings", wiretest.Result{Text: "hihi", Outputs: 1}, func(r infer) {
		r.Outputs[0].Shape[1], r.RawOutputContents[0] = 2, slices.Repeat(r.RawOutputContents[0], 2)
	})
	add("no strings", wiretest.Result{}, func(r infer) { r.Outputs[0].Shape[1], r.RawOutputContents[0] = 0, nil })
	add("no text output", wiretest.Result{Outcome: wiretest.Failed, Message: "the model ended the response without sending its text output"},
		func(r infer) { r.Outputs, r.RawOutputContents = nil, nil })
	add("cut string", wrongSize, func(r infer) { r.RawOutputContents[0] = r.RawOutputContents[0][:5] })
	add("cut length", wrongSize, func(r infer) { r.RawOutputContents[0] = r.RawOutputContents[0][:3] })
	add("too few elements", wrongSize, func(r infer) { r.Outputs[0].Shape[1] = 2 })
	add("no contents", wrongSize, func(r infer) { r.RawOutputContents = nil })
	add("unknown type", wrongSize, func(r infer) { r.Outputs[0].Datatype = "TEXT" })
	add("negative shape", malformed("an output has an impossible shape"), func(r infer) { r.Outputs[0].Shape = []int64{-1, -1} })
	add("overflowing shape", malformed("an output has an impossible shape"), func(r infer) { r.Outputs[0].Shape = []int64{1 << 32, 1 << 32} })
	add("spare contents", malformed("a response has 1 outputs and 2 raw contents"), func(r infer) { r.RawOutputContents = append(r.RawOutputContents, nil) })
	return append(cases, wiretest.Case{
		Name: "not protobuf", Body: string(wire.FrameMessage([]byte("\x12\x05ab"))), Want: malformed("a gRPC message is not a response of Triton's"),
	})
}

func httpCases(t testing.TB) []wiretest.Case {
	return append(sharedCases(t, asEvents), []wiretest.Case{
		{
			Name: "whole", Body: `{"model_name":"m","num_output_tokens":[2,3],"text_output":["a","b"]}`,
			Want: wiretest.Result{Text: "ab", Outputs: 1, Whole: true, Usage: wire.Usage{Output: new(5)}},
		},
		{Name: "whole error", Body: `{"error":"expects 1 response"}`, Want: wiretest.Result{Outcome: wiretest.Failed, Message: "expects 1 response"}},
		{Name: "whole without text", Body: `{"model_name":"m"}`, Want: malformed("a response without the model's text output")},
		{Name: "events without text", Body: wiretest.Events(`{"model_name":"m"}`), Want: wiretest.Result{Outcome: wiretest.Truncated}},
		{
			Name: "cut event", Body: wiretest.Events(`{"text_output":"a"}`) + `data: {"text_out`,
			Want: wiretest.Result{Text: "a", Outputs: 1, Outcome: wiretest.Truncated},
		},
		{Name: "not JSON", Body: wiretest.Events(`{"text_output"`), Want: malformed("invalid JSON")},
	}...)
}

func TestGRPCResponses(t *testing.T) { wiretest.Run(t, GRPC{}, grpcCases(t)) }
func TestHTTPResponses(t *testing.T) { wiretest.Run(t, HTTP{}, httpCases(t)) }

// The LLM API model takes the most paths through a parser.
func FuzzGRPC(f *testing.F) {
	p, _ := configured(f, "llmapi")
	wiretest.Fuzz(f, p, grpcCases(f))
}

func FuzzHTTP(f *testing.F) {
	_, p := configured(f, "llmapi")
	wiretest.Fuzz(f, p, httpCases(f))
}

func TestCumulativeText(t *testing.T) {
	accumulating := `{"parameters":{"accumulate_tokens":{"string_value":"True"}},` + declare(`{"name":"x"}`)[1:]
	for _, c := range []struct {
		name, model, texts, want string
		outputs                  int
	}{
		{"LLM API", "llmapi", "a|ab|ab|abc", "abc", 3},
		{"BLS that accumulates", accumulating, "a|ab|abc", "abc", 3},
		{"BLS that does not", "tensorrt_llm_bls", "a|ab|abc", "aababc", 3},
		{"half a character", "llmapi", "a|a\ufffd|aé", "aé", 2},
		{"revised text", "llmapi", "a|aè|aéz", "aèéz", 3},
		{"edited to send deltas", "llmapi", "a|b|b|bc", "abbbc", 4},
	} {
		var responses []response
		for text := range strings.SplitSeq(c.texts, "|") {
			responses = append(responses, response{"text_output": text})
		}
		want := wiretest.Result{Text: c.want, Outputs: c.outputs}
		overGRPC, overHTTP := configured(t, c.model)
		wiretest.Run(t, overGRPC, []wiretest.Case{{Name: c.name, Body: asMessages(false)(t, responses), Want: want}})
		wiretest.Run(t, overHTTP, []wiretest.Case{{Name: c.name, Body: asEvents(t, responses), Want: want}})
	}
}

func TestAMessageAllocatesOnlyItsText(t *testing.T) {
	step := timedStep(70, 0)
	maps.Copy(step, vllmStep(" word", 1, "None"))
	message := step.message(false)
	message.InferResponse.Parameters = finalFlag(false)
	data, parser := marshal(t, message), GRPC{}.NewParser(nil, &wire.Reply{})
	allocations := testing.AllocsPerRun(100, func() {
		if delta, err := parser.Event("", data); err != nil || delta.Text != " word" {
			t.Fatalf("got %+v, %v", delta, err)
		}
	})
	if allocations > 1 {
		t.Errorf("got %v allocations a message, want 1", allocations)
	}
}
