package tokenizer

import (
	"strconv"
	"strings"
)

// A decoder is one step from the way that a vocabulary spells a token back to its bytes.
type decoder interface {
	piece(token string) string
}

type byteLevelDecoder struct{}

func (byteLevelDecoder) piece(token string) string { return string(appendUnspelled(nil, token)) }

// byteFallbackDecoder reads tokens such as <0xE2>.
type byteFallbackDecoder struct{}

func (byteFallbackDecoder) piece(token string) string {
	if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return token
}

type replaceDecoder struct{ old, with string }

func (d replaceDecoder) piece(token string) string { return strings.ReplaceAll(token, d.old, d.with) }

// wordPieceDecoder reads the mark of a token that continues a word.
type wordPieceDecoder struct{ prefix string }

func (d wordPieceDecoder) piece(token string) string {
	if rest, continues := strings.CutPrefix(token, d.prefix); continues {
		return rest
	}
	return " " + token
}
