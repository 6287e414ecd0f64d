package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// showPieces returns a text with its tokens told apart by colour, or else by bars.
func showPieces(pieces []string, style Style) string {
	// Black on pale colours reads on dark and light terminals alike.
	backgrounds := [...]ansi.IndexedColor{153, 223, 157, 218, 189}
	var text strings.Builder
	atLineStart := true
	for i, piece := range pieces {
		shown := visible(piece)
		switch {
		case style.Color:
			shown = ansi.Style{}.ForegroundColor(ansi.IndexedColor(16)).BackgroundColor(backgrounds[i%len(backgrounds)]).Styled(shown)
		case !atLineStart:
			shown = "│" + shown
		}
		text.WriteString(shown)
		if atLineStart = strings.Contains(piece, "\n") || i == len(pieces)-1; atLineStart {
			text.WriteByte('\n')
		}
	}
	return text.String()
}

// visible spells out whatever would be unseen, or would steer the terminal.
func visible(piece string) string {
	if piece == "" {
		return "∅"
	}
	var text strings.Builder
	for _, r := range escapeBrokenBytes(piece) {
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

// escapeBrokenBytes spells out the bytes of a token that holds part of a character.
func escapeBrokenBytes(piece string) string {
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
