package load

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
)

func TestAnAnswerThatCannotWaitIsRecordedAsUnchecked(t *testing.T) {
	req := wire.Request{Schema: json.RawMessage(`{"type":"string"}`)}
	checker, err := NewChecker(&client.Client{Server: new(client.Server), Protocol: openai.Chat{}}, req)
	if err != nil {
		t.Fatal(err)
	}
	large := wire.NewTranscript(wire.Request{Transcribe: true})
	large.Add(wire.Delta{Text: `"` + strings.Repeat("a", wire.MaxTranscript-2) + `"`})

	c, stuck, release := startChecking(checker), make(chan struct{}), make(chan struct{})
	submit := func(done func()) *meter.Record {
		k := checker.plan(&req, job{}, &meter.Stage{ForcedLength: true})
		k.record, k.transcript, k.done = &meter.Record{Outcome: meter.OK, FinishReason: "stop"}, large, done
		c.then(k)
		return k.record
	}
	submit(func() {
		close(stuck)
		<-release
	})
	<-stuck
	const room, excess = maxUncheckedBytes / wire.MaxTranscript, 3
	handedOn := make(chan struct{}, room+excess)
	var records []*meter.Record
	for range room + excess {
		records = append(records, submit(func() { handedOn <- struct{}{} }))
	}
	close(release)
	c.finish()

	counts := map[meter.Judgement]int{}
	for _, r := range records {
		counts[r.Check.Judgement]++
	}
	if counts[meter.ValidAnswer] != room || counts[meter.UncheckedAnswer] != excess || len(handedOn) != len(records) {
		t.Errorf("judged %v, and handed on %d", counts, len(handedOn))
	}
}

func TestSlowChecksDoNotHoldUpTheEndOfAStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := wire.Request{Schema: json.RawMessage(`{"type":"string"}`)}
		checker, err := NewChecker(&client.Client{Server: new(client.Server), Protocol: openai.Chat{}}, req)
		if err != nil {
			t.Fatal(err)
		}
		c, began, checked := startChecking(checker), time.Now(), 0
		for range 1000 {
			k := checker.plan(new(req), job{}, new(meter.Stage))
			k.record, k.transcript = &meter.Record{Outcome: meter.OK}, wire.NewTranscript(*k.req)
			k.done = func() {
				if k.record.Check.Judgement != meter.UncheckedAnswer {
					checked++
					time.Sleep(time.Second)
				}
			}
			c.then(k)
		}
		c.finish()
		if took := time.Since(began); checked != 6 || took != maxCheckingWait+time.Second {
			t.Errorf("checked %d in %v", checked, took)
		}
	})
}
