package view

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible spells out whatever would be unseen, or would steer the terminal.
func Visible(piece string) string {
	var text strings.Builder
	for _, r := range EscapeBrokenBytes(piece) {
		switch {
		case r == '\n':
			text.WriteRune('↵')
		case r == '\t':
			text.WriteRune('→')
		case unicode.IsGraphic(r):
			text.WriteRune(r)
		default:
			fmt.Fprintf(&text, "<U+%04X>", r)
		}
	}
	return text.String()
}

// EscapeBrokenBytes spells out the bytes of a token that holds part of a character.
func EscapeBrokenBytes(piece string) string {
	var text strings.Builder
	for piece != "" {
		r, size := utf8.DecodeRuneInString(piece)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, "<0x%02X>", piece[0])
		} else {
			text.WriteRune(r)
		}
		piece = piece[size:]
	}
	return text.String()
}
