// Package tokenizer turns text into the token ids that a language model sees. It gives the same ids
// as Hugging Face's tokenizers, llama.cpp and OpenAI's tiktoken, in pure Go, and refuses to load
// what it cannot reproduce exactly.
//
// Load a model's tokenizer.json with [FromJSON], its GGUF file with [FromGGUF], or one of OpenAI's
// built-in encodings with [FromTiktoken]. Nothing is downloaded. Loading builds large tables, so keep
// the [Tokenizer] and share it between goroutines.
//
// To count a chat request, first make its prompt with [tokenmeter/tokenizer/chat].
package tokenizer

import (
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
)

// maxTextBytes lets positions in a word be 32 bits wide.
const maxTextBytes = 1 << 30

// parts is what a file format must supply. Text passes through added tokens, normalizers, splitters
// and the model, in that order. Only vocabulary and model are required.
type parts struct {
	vocabulary  *vocabulary
	model       model
	added       []addedToken
	normalizers []normalizer
	splitters   []splitter
	// before and after surround the ids when special tokens are asked for.
	before, after []int32
	decoders      []decoder
	// marksDisputed says that only some builds of the engine take combining marks for part of a word.
	marksDisputed bool
}

// A model turns one word into tokens.
type model interface {
	// encode adds the ids of a word, which is not empty, to e.ids.
	encode(e *encoder, word string)
	// size is the bytes of memory that the model holds, apart from the vocabulary.
	size() int64
}

// A Tokenizer turns text into token ids. It is safe for concurrent use.
type Tokenizer struct {
	parts
	addedTokens *addedTokens
	// tracksStart is set if a splitter treats the start of the text differently.
	tracksStart bool
	encoders    encoderPool
}

func assemble(p parts) (*Tokenizer, error) {
	added, err := newAddedTokens(p.added, p.normalizers)
	if err != nil {
		return nil, err
	}
	tracksStart := slices.ContainsFunc(p.splitters, func(s splitter) bool {
		m, ok := s.(metaspace)
		return ok && m.prepend == prependFirst
	})
	return &Tokenizer{parts: p, addedTokens: added, tracksStart: tracksStart}, nil
}

// Encode returns the ids of text. With addSpecial, they include the tokens that
// the model puts around a text, such as its beginning-of-sequence token. Special
// tokens written in the text are always recognised. It fails on invalid UTF-8, and
// on a split pattern that runs out of time.
func (t *Tokenizer) Encode(text string, addSpecial bool) ([]int32, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	e := t.encoders.take(t)
	defer t.encoders.release(e)
	e.ids = make([]int32, 0, len(text)/3+8)
	if addSpecial {
		e.ids = append(e.ids, t.before...)
	}
	if e.encodeText(text); e.err != nil {
		return nil, e.err
	}
	if addSpecial {
		e.ids = append(e.ids, t.after...)
	}
	return e.ids, nil
}

// Count returns how many ids Encode would, without keeping them.
func (t *Tokenizer) Count(text string, addSpecial bool) (int, error) {
	if err := checkText(text); err != nil {
		return 0, err
	}
	e := t.encoders.take(t)
	defer t.encoders.release(e)
	e.ids, e.counting = e.countBuffer[:0], true
	if e.encodeText(text); e.err != nil {
		return 0, e.err
	}
	count := e.discarded + len(e.ids)
	if addSpecial {
		count += len(t.before) + len(t.after)
	}
	return count, nil
}

func checkText(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("the text has %d bytes, over the limit of %d; count it in parts", len(text), maxTextBytes)
	}
	if utf8.ValidString(text) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("invalid UTF-8 at byte offset %d (0x%02X)", at, text[at])
		}
		at += size
	}
}

// Piece returns the bytes that one token stands for, with its spaces restored.
// They may be part of a character. An unknown id gives "".
func (t *Tokenizer) Piece(id int32) string {
	token := t.vocabulary.token(id)
	found, added := t.addedTokens.byID[id]
	if added {
		token = found.content
	}
	for _, d := range t.decoders {
		switch d.(type) {
		case byteLevelDecoder, wordPieceDecoder:
			// An added token is matched as it is written.
			if added {
				continue
			}
		}
		if token != "" {
			token = d.piece(token)
		}
	}
	return token
}

// Size returns the bytes of memory that the tokenizer holds once its caches are full.
func (t *Tokenizer) Size() int64 {
	size := t.vocabulary.size() + t.model.size() + t.addedTokens.size() + pooledEncoders*encoderSize(t.vocabulary)
	for _, n := range t.normalizers {
		size += sizeOf(n)
	}
	for _, s := range t.splitters {
		size += sizeOf(s)
	}
	return size
}

// sizeOf returns the size of a component that is large enough to report one.
func sizeOf(component any) int64 {
	if sized, ok := component.(interface{ size() int64 }); ok {
		return sized.size()
	}
	return 0
}

// quote clips and quotes a string from a file, for an error.
func quote(s string) string {
	const most = 60
	if len(s) > most {
		return strconv.Quote(s[:most]) + "..."
	}
	return strconv.Quote(s)
}
