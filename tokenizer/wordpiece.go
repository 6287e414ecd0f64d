package tokenizer

import "unicode/utf8"

// wordPiece is the model that takes the longest token that fits, again and again.
type wordPiece struct {
	vocabulary *vocabulary
	// unknown stands for a whole word that is too long or cannot be spelled.
	unknown string
	// prefix marks every token of a word but the first.
	prefix        string
	maxCharacters int
}

func (m *wordPiece) encode(e *encoder, word string) { e.encodeCached(m, word) }

func (m *wordPiece) encodeUncached(e *encoder, word string) {
	first := len(e.ids)
	if utf8.RuneCountInString(word) <= m.maxCharacters && m.spell(e, word) {
		return
	}
	id := m.vocabulary.id(m.unknown)
	if id == noToken {
		e.fail(missingUnknown(m.unknown))
	}
	e.ids = append(e.ids[:first], id)
}

func (m *wordPiece) spell(e *encoder, word string) bool {
	for prefix := ""; word != ""; prefix = m.prefix {
		length := min(len(word), m.vocabulary.longest)
		e.spelling = append(append(e.spelling[:0], prefix...), word[:length]...)
		for ; length > 0; length-- {
			if length < len(word) && !utf8.RuneStart(word[length]) {
				continue
			}
			if id := m.vocabulary.idOfBytes(e.spelling[:len(prefix)+length]); id != noToken {
				e.ids = append(e.ids, id)
				break
			}
		}
		if length == 0 {
			return false
		}
		word = word[length:]
	}
	return true
}

func (m *wordPiece) size() int64 { return 0 }
