package tokenizer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The types of token that llama.cpp finds in text, numbered as in the file.
const (
	ggufUnknown     = 2
	ggufControl     = 3
	ggufUserDefined = 4
)

// ggufControlNames lists tokens that llama.cpp takes for control tokens whatever their type.
func ggufControlNames() []string {
	return strings.Fields(`</s> <eos> <EOT> _<EOT> [EOT] [EOS] <|endoftext|> <|end_of_text|> <|eot_id|> <|eom_id|>
		<|im_end|> <|end|> <|return|> <|call|> <|calls|> <|flush|> <end_of_turn> <end_of_utterance> <turn|>
		<|tool_response> <｜end▁of▁sentence｜> <|start|> <|channel|> <|message|> <|constrain|>
		<|fim_prefix|> <|fim_suffix|> <|fim_middle|> <|fim_pad|> <|repo_name|> <|file_sep|>`)
}

func (f *ggufFile) readAddedTokens() error {
	types := ggufValue(f, "ggml.token_type", make([]int64, len(f.tokens)))
	if len(types) < len(f.tokens) {
		return fmt.Errorf("it has %d tokens but %d token types", len(f.tokens), len(types))
	}
	for _, name := range ggufControlNames() {
		if id := f.vocabulary.id(name); id != noToken {
			types[id] = ggufControl
		}
	}
	// The chat template writes these as text.
	for _, id := range slices.Concat(f.before, f.after) {
		types[id] = ggufControl
	}
	// The format has no flags for white space, so llama.cpp knows Phi-3 by name.
	name, _ := f.metadata["general.name"].(string)
	name = strings.ToLower(name)
	isPhi3 := strings.Contains(name, "phi-3") || strings.Contains(name, "phi3")
	for id, text := range f.tokens {
		if kind := types[id]; text != "" && (kind == ggufUnknown || kind == ggufControl || kind == ggufUserDefined) {
			f.added = append(f.added, addedToken{
				id: int32(id), content: text,
				stripRight: isPhi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>",
			})
		}
	}
	return nil
}

// longestFirst finds added tokens as llama.cpp does: every occurrence of the
// longest, then of the next longest in what is left, and so on.
type longestFirst addedMatcher

// An addedMatch is a token, by its place in the matcher, at a position in the text.
type addedMatch struct{ at, index int32 }

func (m longestFirst) split(text string, atStart bool, next stage) {
	done := 0
	for _, match := range m.matches(text) {
		token, at := &m.tokens[match.index], int(match.at)
		if at < done {
			continue // inside swallowed space
		}
		next.emit(text[done:at], atStart && done == 0)
		next.discardIfCounting()
		next.ids = append(next.ids, token.id)
		if done = at + len(token.content); token.stripRight {
			done = len(text) - len(strings.TrimLeft(text[done:], " \t\n\v\f\r"))
		}
	}
	next.emit(text[done:], atStart && done == 0)
}

// matches returns the winning matches, in the order of the text.
func (m longestFirst) matches(text string) []addedMatch {
	var found []addedMatch
	end, overlap := 0, false
	for at := range len(text) {
		if m.trie.roots[text[at]] == 0 {
			continue
		}
		if index, length := m.trie.longest(text[at:]); length > 0 {
			found = append(found, addedMatch{int32(at), index})
			overlap, end = overlap || at < end, at+length
		}
	}
	if overlap {
		return m.settle(text, found)
	}
	return found
}

// settle lets longer matches take their text first. A loser tries a shorter token in what remains.
func (m longestFirst) settle(text string, candidates []addedMatch) []addedMatch {
	byLength := map[int][]addedMatch{}
	for _, match := range candidates {
		length := len(m.tokens[match.index].content)
		byLength[length] = append(byLength[length], match)
	}
	byPosition := func(a, b addedMatch) int { return int(a.at - b.at) }
	taken, winners := make([]bool, len(text)), candidates[:0]
	for length := slices.Max(slices.Collect(maps.Keys(byLength))); length > 0; length-- {
		slices.SortFunc(byLength[length], byPosition)
		for _, match := range byLength[length] {
			span := taken[match.at:][:length]
			free := slices.Index(span, true)
			if free < 0 {
				winners = append(winners, match)
				for i := range span {
					span[i] = true
				}
			} else if index, shorter := m.trie.longest(text[match.at:][:free]); shorter > 0 {
				byLength[shorter] = append(byLength[shorter], addedMatch{match.at, index})
			}
		}
	}
	slices.SortFunc(winners, byPosition)
	return winners
}
