package sim

import (
	"fmt"
	"slices"
	"testing"

	"tokenmeter/internal/wire"
	wireanthropic "tokenmeter/internal/wire/anthropic"
	wireollama "tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

func TestAConversationIsCountedAndCachedOnEveryRoute(t *testing.T) {
	// The texts, the tools, the call, the image, and a header for each of four runs.
	const firstTokens, answerTokens = 13 + 32 + 10 + imageTokens + 4*templateTokens/2, 64
	for path, route := range map[string]struct {
		protocol wire.Protocol
		answer   string
	}{
		chatPath:        {openai.Chat{}, "choices.0.message.content"},
		"/v1/responses": {openai.Responses{}, "output.0.content.0.text"},
		"/v1/messages":  {wireanthropic.Messages{}, "content.0.text"},
		"/api/chat":     {wireollama.Chat{}, "message.content"},
	} {
		t.Run(route.protocol.Traits().Name, func(t *testing.T) {
			r := startOnLoopback(t, DefaultConfig())
			req := wiretest.Conversation()
			req.Model, req.MaxTokens = "sim", answerTokens
			send := func() reply {
				call, err := route.protocol.Encode(req)
				must(t, err)
				return r.post(path, string(call.Body))
			}
			answer := send().get(route.answer)
			req.Conversation = slices.Concat(req.Conversation, []wire.Message{
				wire.TextMessage(wire.AssistantRole, answer), wire.TextMessage(wire.UserRole, "go on"),
			})
			send()

			var got []string
			for _, timing := range r.timings() {
				got = append(got, fmt.Sprint(timing.InputTokens, timing.CachedTokens))
			}
			slices.Sort(got)
			const seen = firstTokens + answerTokens
			expect(t, "input and cached tokens", got, []string{fmt.Sprint(firstTokens, 0), fmt.Sprint(seen+2+templateTokens, seen-seen%blockTokens)})
		})
	}
}

func TestOnlyTheSameImageHitsTheCache(t *testing.T) {
	r := startOnLoopback(t, DefaultConfig())
	var got []string
	for _, url := range []string{"a", "b", "a"} {
		body := `{"max_tokens":1,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"` + url + `"}}]}]}`
		got = append(got, r.post(chatPath, body).get("usage.prompt_tokens_details.cached_tokens"))
	}
	expect(t, "cached tokens", got, []string{"0", "0", "256"})
}

func TestADialogueHasTheTokensOfItsText(t *testing.T) {
	for _, d := range []dialogue{{{"a"}}, {{"a", "b"}, {"c"}}, {nil, {"a"}, {imageText("b"), "c"}}} {
		expect(t, d.text(), len(textIDs(d.text())), len(d.tokens()))
	}
}
