package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

// An addedToken is found in the text before the model sees it.
type addedToken struct {
	id      int32
	content string
	// normalized tokens are sought in the normalized text, in their normalized form.
	normalized bool
	// singleWord tokens do not match inside a word.
	singleWord bool
	// stripLeft and stripRight make the token swallow the white space beside it.
	stripLeft, stripRight bool
}

type addedTokens struct {
	// byID holds normalized tokens in their normalized form, which is what Piece gives.
	byID            map[int32]addedToken
	raw, normalized addedMatcher
}

type addedMatcher struct {
	tokens []addedToken
	trie   *trie // of places in tokens
}

func newAddedTokens(tokens []addedToken, normalizers []normalizer) (*addedTokens, error) {
	a := &addedTokens{byID: make(map[int32]addedToken, len(tokens))}
	last := make(map[int32]int, len(tokens))
	for i, token := range tokens {
		last[token.id] = i
	}
	for i, token := range tokens {
		if last[token.id] != i {
			continue
		}
		matcher := &a.raw
		if token.normalized {
			content, err := normalize(normalizers, token.content)
			if err != nil {
				return nil, fmt.Errorf("added token %s: %w", quote(token.content), err)
			}
			matcher, token.content = &a.normalized, content
		}
		matcher.tokens, a.byID[token.id] = append(matcher.tokens, token), token
	}
	for _, matcher := range []*addedMatcher{&a.raw, &a.normalized} {
		entries := make([]trieEntry, len(matcher.tokens))
		for i, token := range matcher.tokens {
			entries[i] = trieEntry{key: token.content, value: int32(i)}
		}
		var err error
		if matcher.trie, err = newTrie(entries); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// split adds the ids of the tokens in text, leftmost and then longest, and
// passes on what lies between them.
func (m *addedMatcher) split(e *encoder, text string, between func(piece string, atStart bool)) {
	done, roots := 0, &m.trie.roots
	for at := 0; len(m.tokens) > 0 && at < len(text) && e.err == nil; {
		if roots[text[at]] == 0 {
			at++
			continue
		}
		index, length := m.trie.longest(text[at:])
		if length == 0 {
			at++
			continue
		}
		token, start, end := &m.tokens[index], at, at+length
		// As in the reference, the search goes on inside any swallowed space.
		at = end
		if token.singleWord && touchesWord(text, start, end) {
			continue
		}
		if token.stripLeft {
			start = done + len(strings.TrimRightFunc(text[done:max(start, done)], ucd.IsSpace))
		}
		if token.stripRight {
			end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], ucd.IsSpace))
		}
		if done < start {
			between(text[done:start], done == 0)
		}
		if start < end {
			e.discardIfCounting()
			e.ids = append(e.ids, token.id)
		}
		done = end
	}
	if done < len(text) && e.err == nil {
		between(text[done:], done == 0)
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return ucd.Word.Has(before) || ucd.Word.Has(after)
}

func (a *addedTokens) size() int64 {
	// A token is in two lists and up to two maps.
	const bytesPerToken = 200
	size := a.raw.trie.size() + a.normalized.trie.size()
	for _, token := range a.byID {
		size += bytesPerToken + int64(len(token.content))
	}
	return size
}
