package playground

import (
	"net"
	"slices"
	"strings"
	"sync"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// An exposure is how much of a prompt an engine's cache may hold from earlier requests.
type exposure int

const (
	unseen       exposure = iota
	partlySeen            // too little to withhold a speed, and enough to move it
	templateSeen          // of a prompt so short that the chat template is much of it
	repeated
)

const (
	// shortPrompt is the size of text, in tokens, beside which a chat template matters.
	shortPrompt = 128
	// noticeableShare of a prompt, if cached, moves its speed by as much as wins a race.
	noticeableShare = 0.03
	freshTokens     = 512
	// freshOutput is few tokens, but enough for models that refuse a limit of one.
	freshOutput = 16
)

// A history holds the openings of the latest prompts that a server was sent.
type history struct {
	mu      sync.Mutex
	prompts []sentPrompt
}

// historyKey is the same for the spellings of one server's address.
func historyKey(address client.Endpoint) string {
	host, port, _ := net.SplitHostPort(strings.ToLower(address.Address())) // it was joined from its parts
	if ip := net.ParseIP(host); ip != nil && ip.IsLoopback() {
		host = "localhost"
	}
	return net.JoinHostPort(host, port)
}

type sentPrompt struct{ model, opening string }

// add notes a prompt, and says what the server had seen of it before.
func (h *history) add(a *Ask) exposure {
	const kept, longestOpening = 64, 64 << 10
	var whole strings.Builder
	for _, turn := range a.turns() {
		whole.WriteString(turn.Content)
	}
	text := whole.String()
	latest := sentPrompt{a.Model, strings.Clone(text[:min(len(text), longestOpening)])}

	h.mu.Lock()
	defer h.mu.Unlock()
	seen := unseen
	for _, earlier := range h.prompts {
		switch shared := commonPrefix(earlier.opening, latest.opening); {
		case earlier.model != a.Model && earlier.model != "" && a.Model != "":
		case meter.MuchOf(shared, len(latest.opening)):
			seen = repeated
		case meter.EstimateTokens(text) < shortPrompt:
			seen = max(seen, templateSeen)
		case float64(shared) > noticeableShare*float64(len(text)):
			seen = max(seen, partlySeen)
		}
	}
	h.prompts = append(h.prompts[max(len(h.prompts)+1-kept, 0):], latest)
	if a.Repeat || slices.ContainsFunc(a.Messages, func(m Message) bool { return m.Role == assistantRole }) {
		return repeated
	}
	return seen
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// fresh returns a benchmark's prompt, which opens as none before it did. It is as long as
// the conversation, or else long enough that fixed costs do not swamp its prefill.
func (a *Ask) fresh(contextLength int) (Ask, error) {
	tokens := max(meter.EstimateTokens(a.text()), freshTokens)
	if contextLength > 0 {
		tokens = min(tokens, contextLength/4) // its length is not calibrated
	}
	prompts, err := workload.NewSynthetic(workload.Spec{Salt: workload.NewSalt(), Input: workload.Fixed(tokens), Output: workload.Fixed(freshOutput)})
	if err != nil {
		return Ask{}, err
	}
	// As a system prompt it displaces a template's own, which would be cached.
	return Ask{
		Model: a.Model, Protocol: a.Protocol, MaxTokens: new(freshOutput), Fresh: true,
		System: prompts.Item(0, 0).Prompt, Messages: []Message{{userRole, "Go on."}},
	}, nil
}
