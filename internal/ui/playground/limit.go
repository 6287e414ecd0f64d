package playground

import (
	"slices"

	"tokenmeter/internal/meter"
)

const usualLimit, leastLimit = 4096, 16

// limits returns the numbers of tokens to ask for, each if the one before is refused. Some
// engines refuse a limit that the context has no room for, and the rest stop when it is full.
func (a *Ask) limits(contextLength int, input meter.Count) []int {
	switch {
	case a.MaxTokens != nil:
		return []int{*a.MaxTokens}
	case contextLength == 0:
		return []int{usualLimit}
	}
	// SGLang keeps a few tokens for itself, and a chat template adds some to an inexact count.
	const reserved, template = 4, 64
	sizes := []int{input.N, input.N + reserved, input.N + template, input.N + input.N/4 + template}
	// Without an exact size, or with no room, the engine decides: Ollama makes room by dropping early turns.
	if input.Source == meter.Estimate || input.N >= contextLength {
		sizes[0] = 0
	}
	var limits []int
	for _, size := range sizes {
		room := contextLength - size
		if room <= 0 {
			room = leastLimit
		}
		limits = append(limits, min(room, usualLimit))
	}
	return slices.Compact(limits)
}

// isTight reports whether the prompt's exact size may decide the limit.
func (a *Ask) isTight(contextLength, estimate int) bool {
	return a.MaxTokens == nil && contextLength > 0 && contextLength-2*estimate < usualLimit
}
