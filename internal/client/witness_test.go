package client_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire/openai"
)

func TestAWitnessDropsTheTextOfAHugeAnswerAndStillMetersIt(t *testing.T) {
	w := client.NewWitness(openai.Chat{}, http.Header{"Content-Type": {"text/event-stream"}}, time.Now())
	for range 30 {
		w.Push([]byte(`data: {"choices":[{"delta":{"content":"`+strings.Repeat("word ", 20_000)+`"}}]}`+"\n\n"), time.Now())
	}
	w.Push([]byte(`data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n"), time.Now())
	text, kept := w.Answer()
	if r := w.Record(true, false); kept || text != "" || r.Outcome != meter.OK || r.Output.Source != meter.Estimate || r.Output.N < 400_000 {
		t.Errorf("kept %d bytes, and ended %s with %+v", len(text), r.Outcome, r.Output)
	}
}
