package playground

import (
	"encoding/binary"
	"hash/crc32"
	"net"
	"slices"
	"strings"
	"sync"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

// An exposure is how much of a prompt an engine's cache may hold from earlier requests.
type exposure int

const (
	unseen       exposure = iota
	partlySeen            // too little to withhold a speed, and enough to move it
	templateSeen          // of a prompt so short that the chat template is much of it
	unknown               // the cache was filled before we were there to see it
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

// A Fingerprint tells how much of a later prompt opens as this one did, without its text. The
// page keeps them, since an engine's cache outlasts this process.
type Fingerprint struct {
	Server string `json:"server"`
	Model  string `json:"model"`
	// Openings holds a checksum of each of the prompt's openings, by growing length, and last of the whole.
	Openings []byte `json:"openings"`
}

// leastStep is too many bytes to guess from two checksums.
const leastStep = 16

// nextOpening makes each opening an eighth longer than the last, so a megabyte has under a hundred.
func nextOpening(length int) int { return length + max(length/8, leastStep) }

func (e *Endpoint) fingerprint(ask *Ask) Fingerprint {
	f := Fingerprint{Server: net.JoinHostPort(e.hostAndPort()), Model: ask.Model}
	text := []byte(ask.contents())
	for length := leastStep; length < len(text); length = nextOpening(length) {
		f.Openings = binary.BigEndian.AppendUint32(f.Openings, crc32.ChecksumIEEE(text[:length]))
	}
	f.Openings = binary.BigEndian.AppendUint32(f.Openings, crc32.ChecksumIEEE(text))
	return f
}

func (a *Ask) contents() string {
	var whole strings.Builder
	for _, turn := range a.turns() {
		whole.WriteString(turn.Content)
	}
	return whole.String()
}

func (f Fingerprint) sameCache(other Fingerprint) bool {
	return f.Server == other.Server && (f.Model == other.Model || f.Model == "" || other.Model == "")
}

// shared returns the most bytes that the two prompts can open with alike, or zero if they are few.
func (f Fingerprint) shared(other Fingerprint) int {
	alike := commonPrefix(f.Openings, other.Openings) / crc32.Size
	if alike == 0 {
		return 0
	}
	firstToDiffer := leastStep
	for range alike {
		firstToDiffer = nextOpening(firstToDiffer)
	}
	return firstToDiffer - 1
}

// A history holds the latest prompts that this process sent.
type history struct {
	mu sync.Mutex
	// answered are those of the sent that are known to have reached a cache.
	sent, answered []Fingerprint
}

func keepLatest(list []Fingerprint, latest Fingerprint) []Fingerprint {
	const kept = 1024
	return append(list[max(len(list)+1-kept, 0):], latest)
}

// add notes a prompt, and says what the server had seen of it before.
func (h *history) add(a *Ask, latest Fingerprint) exposure {
	h.mu.Lock()
	known := slices.Concat(h.sent, a.Earlier)
	h.sent = keepLatest(h.sent, latest)
	h.mu.Unlock()

	if a.Repeat || slices.ContainsFunc(a.Messages, func(m Message) bool { return m.Role == wire.AssistantRole }) {
		return repeated
	}
	text := a.contents()
	short := meter.EstimateTokens(text) < shortPrompt
	seen := unseen
	for _, earlier := range known {
		switch shared := latest.shared(earlier); {
		case !latest.sameCache(earlier):
		case meter.MuchOf(shared, len(text)):
			return repeated
		case short:
			seen = max(seen, templateSeen)
		case float64(shared) > noticeableShare*float64(len(text)):
			seen = max(seen, partlySeen)
		}
	}
	return seen
}

func (h *history) noteAnswered(f Fingerprint) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answered = keepLatest(h.answered, f)
}

// hasAnswered reports whether a prompt of ours has displaced what the cache held before.
func (h *history) hasAnswered(f Fingerprint) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.answered, f.sameCache)
}

func commonPrefix(a, b []byte) (n int) {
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
		System: prompts.Item(0, 0).Prompt, Messages: []Message{{wire.UserRole, "Go on."}},
	}, nil
}
