package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A decoder is one step from tokens back to text.
type decoder interface {
	// decode may reuse the slice.
	decode(tokens []string) []string
	// piece is the step's effect on a token in the middle of a text, with no bytes replaced.
	piece(token string) string
}

func decodeTokens(decoders []decoder, tokens []string) string {
	if decoders == nil {
		return strings.Join(tokens, " ")
	}
	for _, d := range decoders {
		tokens = d.decode(tokens)
	}
	return strings.Join(tokens, "")
}

func eachPiece(d decoder, tokens []string) []string {
	for i, token := range tokens {
		tokens[i] = d.piece(token)
	}
	return tokens
}

type byteLevelDecoder struct{}

func (byteLevelDecoder) piece(token string) string { return string(appendUnspelled(nil, token)) }

func (byteLevelDecoder) decode(tokens []string) []string {
	var raw []byte
	for _, token := range tokens {
		raw = appendUnspelled(raw, token)
	}
	return []string{repairUTF8(raw)}
}

// repairUTF8 puts one U+FFFD for each stray byte or unfinished character, as Rust and Python do.
func repairUTF8(raw []byte) string {
	var out strings.Builder
	out.Grow(len(raw))
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if r == utf8.RuneError && size == 1 {
			for size < len(raw) && !utf8.FullRune(raw[:size+1]) {
				size++
			}
		}
		out.WriteRune(r)
		raw = raw[size:]
	}
	return out.String()
}

// byteFallbackDecoder reads tokens such as <0xE2>.
type byteFallbackDecoder struct{}

func fallbackByte(token string) (byte, bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || token[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}

func (byteFallbackDecoder) piece(token string) string {
	if b, ok := fallbackByte(token); ok {
		return string([]byte{b})
	}
	return token
}

func (byteFallbackDecoder) decode(tokens []string) []string {
	out := tokens[:0]
	var run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			// One bad byte spoils the whole run.
			for range run {
				out = append(out, string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			out = append(out, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if b, ok := fallbackByte(token); ok {
			run = append(run, b)
		} else {
			endRun()
			out = append(out, token)
		}
	}
	endRun()
	return out
}

type fuseDecoder struct{}

func (fuseDecoder) piece(token string) string       { return token }
func (fuseDecoder) decode(tokens []string) []string { return []string{strings.Join(tokens, "")} }

type replaceDecoder struct{ old, with string }

func (d replaceDecoder) piece(token string) string       { return strings.ReplaceAll(token, d.old, d.with) }
func (d replaceDecoder) decode(tokens []string) []string { return eachPiece(d, tokens) }

// stripDecoder takes up to so many copies of a character from each end of a token.
type stripDecoder struct {
	character   string
	left, right int
}

// piece strips nothing: models fuse first, so only the ends of a text are stripped.
func (stripDecoder) piece(token string) string { return token }

func (d stripDecoder) decode(tokens []string) []string {
	for i, token := range tokens {
		for n := 0; n < d.left && strings.HasPrefix(token, d.character); n++ {
			token = token[len(d.character):]
		}
		for n := 0; n < d.right && strings.HasSuffix(token, d.character); n++ {
			token = token[:len(token)-len(d.character)]
		}
		tokens[i] = token
	}
	return tokens
}

func (m metaspace) piece(token string) string { return strings.ReplaceAll(token, m.mark, " ") }

func (m metaspace) decode(tokens []string) []string {
	if len(tokens) > 0 && m.prepend != prependNever {
		tokens[0] = strings.ReplaceAll(tokens[0], m.mark, "")
	}
	return eachPiece(m, tokens)
}

// suffixDecoder reads the mark that ends a word.
type suffixDecoder struct{ suffix string }

func (d suffixDecoder) piece(token string) string { return strings.ReplaceAll(token, d.suffix, " ") }

func (d suffixDecoder) decode(tokens []string) []string {
	if last := len(tokens) - 1; last >= 0 {
		eachPiece(d, tokens[:last])
		tokens[last] = strings.ReplaceAll(tokens[last], d.suffix, "")
	}
	return tokens
}

type wordPieceDecoder struct {
	prefix string
	// cleanUp closes up English punctuation and contractions.
	cleanUp bool
}

func (d wordPieceDecoder) piece(token string) string {
	if rest, continues := strings.CutPrefix(token, d.prefix); continues {
		return rest
	}
	return " " + token
}

func (d wordPieceDecoder) decode(tokens []string) []string {
	eachPiece(d, tokens[min(1, len(tokens)):])
	if d.cleanUp {
		for _, step := range []replaceDecoder{
			{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"},
			{" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
		} {
			step.decode(tokens)
		}
	}
	return tokens
}
