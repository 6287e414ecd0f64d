package tokenizer

import "unicode/utf8"

// Byte-level vocabularies spell each byte as a visible character: itself if it
// is visible in Latin-1, and otherwise one of those from U+0100, in order.
const (
	afterSpace     = 0x100 + ' ' + 1
	softHyphen     = 0xAD
	softHyphenRune = afterSpace + 0xA0 - 0x7F + 1
)

func byteToRune(b byte) rune {
	switch {
	case b <= ' ':
		return 0x100 + rune(b)
	case 0x7F <= b && b <= 0xA0:
		return afterSpace + rune(b) - 0x7F
	case b == softHyphen:
		return softHyphenRune
	}
	return rune(b)
}

func runeToByte(r rune) (byte, bool) {
	switch {
	case r < 0x100:
		return byte(r), byteToRune(byte(r)) == r
	case r < afterSpace:
		return byte(r - 0x100), true
	case r < softHyphenRune:
		return byte(r - afterSpace + 0x7F), true
	}
	return softHyphen, r == softHyphenRune
}

// appendSpelled appends raw bytes as a byte-level vocabulary spells them.
func appendSpelled(out []byte, raw string) []byte {
	for i := range len(raw) {
		out = utf8.AppendRune(out, byteToRune(raw[i]))
	}
	return out
}

// appendUnspelled undoes appendSpelled. A token with any other character stands for itself.
func appendUnspelled(out []byte, token string) []byte {
	start := len(out)
	for _, r := range token {
		b, ok := runeToByte(r)
		if !ok {
			return append(out[:start], token...)
		}
		out = append(out, b)
	}
	return out
}

// byteSpeller spells pieces out for the stages after it. A BPE model that comes
// straight after does without: see bpeOptions.rawBytes.
type byteSpeller struct{}

func (byteSpeller) split(text string, atStart bool, next stage) {
	next.emit(string(appendSpelled(nil, text)), atStart)
}

// spacePrefixer makes every piece begin with a space.
type spacePrefixer struct{}

func (spacePrefixer) split(text string, atStart bool, next stage) {
	if text[0] != ' ' {
		text = " " + text
	}
	next.emit(text, atStart)
}
