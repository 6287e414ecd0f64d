package playground

import (
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"tokenmeter/internal/meter"
)

// A Notice is something to know before believing an answer's figures.
type Notice struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (a *Answer) notices(r *meter.Record, stall time.Duration) []Notice {
	notices := []Notice{}
	if r.Outcome != meter.OK {
		return notices
	}
	add := func(applies bool, code, format string, args ...any) {
		if applies && !a.ask.Fresh {
			notices = append(notices, Notice{code, fmt.Sprintf(format, args...)})
		}
	}
	hidden, read := r.MayRepeat && !r.Cached.Known(), r.Input.N-r.Cached.N
	add(hidden, "cache_hidden", "This engine hides its cache hits, and has seen much of this prompt before, so its prefill speed is unknown.")
	add(!hidden && read < shortPrompt, "short_prompt", "With so few prompt tokens to read, prefill speed is mostly fixed overhead.")
	contextLength := a.info.ContextOf(a.ask.Model)
	add(contextLength > 0 && r.Input.N == contextLength && a.counted.N > contextLength, "prompt_cut",
		"The conversation is longer than the context of %d tokens, and the engine left part of it out.", contextLength)
	add(r.Output.N >= a.request.MaxTokens || r.FinishReason == "length", "limit", "The answer ran into a limit: the %d tokens asked for, or the model's context.", a.request.MaxTokens)
	add(!a.protocol.Traits().Converses && len(a.ask.turns()) > 1, "transcript", "This protocol has no messages, so the conversation went as one text.")
	if load := r.Server.Load; load != nil {
		add(load.Duration() > time.Second/2, "model_load", "The engine spent %.1f s loading the model, which is part of TTFT and the total time.", load.Seconds())
	}

	// One request is a stage too, and gets the findings that do not need many.
	tally := meter.NewTally(meter.Stage{Stream: a.request.Stream})
	tally.Add(r)
	summary := tally.Summarize(meter.Ending{Reason: meter.EndedByCount, Sent: 1, LongestStall: meter.ToMicros(stall)})
	for _, finding := range summary.Verdict.Findings {
		switch finding.Code {
		case meter.ClientLag, meter.HiddenReasoning, meter.TokensHeldBack, meter.UsageMismatch, meter.UnreadContent, meter.UnknownFinish:
			notices = append(notices, Notice{finding.Code, finding.Message})
		case meter.BufferedStream:
			notices = append(notices, Notice{finding.Code, "The answer came in lumps, or all at once. If something on the way buffers the stream " +
				"(nginx: proxy_buffering), TTFT is too long and decode speed cannot be measured."})
		}
	}
	return notices
}

// explainFailure adds the next step to what the server said.
func (a *Answer) explainFailure(r *meter.Record) string {
	var next string
	switch {
	case !r.Outcome.Failed():
		return ""
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		next = "Add the endpoint again with its key, or start tokenmeter ui with --api-key."
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed, r.Outcome == meter.Malformed:
		next = "Check the model's name, and that the server speaks this protocol."
	case r.Outcome == meter.Truncated && a.info.CutsStreams:
		next = "This engine ends an answer when another request comes: ask it one thing at a time."
	case r.Outcome == meter.Connect:
		next = "Check that the server is up."
	case r.Outcome == meter.RateLimited:
		next = "Check the server's load and your quota."
	case r.Status == http.StatusBadRequest, r.Status == http.StatusUnprocessableEntity:
		next = "Check the settings, and that the conversation fits the model's context."
	default:
		next = "Check the server's log."
	}
	return sentence(r.Error) + " " + next
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimRight(text[size:], ". ") + "."
}
