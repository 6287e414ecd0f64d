//go:build interop

package tokenizer_test

import (
	"math/rand/v2"
	"strings"
	"unicode/utf8"
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// hardTexts returns seeded strings made of fragments on which tokenizers tend to differ.
func hardTexts(count int, added []string) []string {
	phrases := []string{
		"The quick brown fox", "doesn't", "I'LL", "we'Ve", "it'ſ", "'s", "'d'M", "do not", "camelCaseHTTPServer", "snake_case", "McDonald's",
		"func main() {\n\tfmt.Println(\"hi\")\n}\n", "if (x >= 10) { return a[i]; } // done", "<div class=\"a\"> </div>", "> </", "https://example.com/a?b=1#c",
		"{\"key\": [1, 2.50, null]}", "$1,234,567.89", "2026-12-25T06:47:18Z", "...!?\r\n//", " . , ? ! n't", "##ing", "<0x41>", "▁", "▁▁a", "Ġ", "</w>",
		"Straße İstanbul ΟΔΟΣ ǅungla", "naïve café", "Tiếng Việt", "Привет, мир", "مرحبا بالعالم ١٢٣", "שָׁלוֹם", "नमस्ते दुनिया क्षि", "வணக்கம்", "สวัสดีครับ น้ำ",
		"你好，世界。", "こんにちはカタカナｶﾞｷﾞ", "안녕하세요", "\u1112\u1161\u11ab", "ＡＢＣ１２３", "ﬁ²½Ⅷ™㍿ﷺ", "Å\u212bΩ\u2126", "\u0958\u0344\u0f73",
		"👩‍👩‍👧‍👦", "👍🏽", "🇯🇵🇺", "1️⃣", "❤️", "\x00", "\ufffd", "\ufeff", "\u00ad", "\u200b", "\u200d", "\x1c\x7f",
	}
	spaces := []string{" ", " ", " ", "\n", "\n", "\t", "\r\n", "\r", "\v", "\f", "\u0085", "\u00a0", "\u1680", "\u180e", "\u2003", "\u2028", "\u3000"}
	marks := [][2]rune{{0x300, 0x36F}, {0x300, 0x308}, {0x591, 0x5C7}, {0x1AB0, 0x1AEB}, {0x1DC0, 0x1DFF}, {0x3099, 0x309A}}
	blocks := append([][2]rune{
		{0, 0x7F}, {' ', '~'}, {'a', 'z'}, {'a', 'z'}, {'A', 'Z'}, {'0', '9'}, {0x80, 0x2FF}, {0x370, 0x58F}, {0x600, 0x8FF}, {0x900, 0xDFF},
		{0xE00, 0x10FF}, {0x1100, 0x11FF}, {0x1E00, 0x1FFF}, {0x2000, 0x2BFF}, {0x3000, 0x33FF}, {0x4E00, 0x9FFF}, {0xA000, 0xABFF}, {0xAC00, 0xD7FF},
		{0xF900, 0xFFFF}, {0x10000, 0x1EFFF}, {0x1F000, 0x1FAFF}, {0x20000, 0x3347F}, {0xE0000, 0xE01EF}, {0, utf8.MaxRune},
	}, marks...)

	r := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", " ", "\n", strings.Repeat("a", 5000), strings.Repeat(" ", 3000) + "x", strings.Repeat("語の", 1000)}
	for len(texts) < count {
		var text strings.Builder
		writeFrom := func(block [2]rune) { text.WriteRune(block[0] + r.Int32N(block[1]-block[0]+1)) }
		for range 1 + r.IntN(8) {
			switch kind := r.IntN(40); {
			case kind < 12:
				text.WriteString(pick(r, phrases))
			case kind < 18:
				text.WriteString(pick(r, spaces))
			case kind < 20:
				text.WriteString(strings.Repeat(pick(r, spaces), 1+r.IntN(1+r.IntN(40))))
			case kind < 23 && len(added) > 0:
				text.WriteString(pick(r, added[:min(len(added), pick(r, []int{8, len(added)}))]))
			case kind < 24 && len(added) > 0:
				token := []rune(pick(r, added))
				text.WriteString(string(token[:r.IntN(len(token))]))
			case kind < 25:
				for range r.IntN(45) {
					writeFrom(pick(r, marks))
				}
			case kind < 26:
				text.WriteString(strings.Repeat(string(pick(r, []rune(pick(r, phrases)))), r.IntN(120)))
			case kind < 30:
				for range 1 + r.IntN(6) {
					writeFrom(pick(r, blocks))
				}
			default:
				block := pick(r, blocks)
				for range 1 + r.IntN(8) {
					writeFrom(block)
				}
			}
		}
		texts = append(texts, text.String())
	}
	return texts
}
