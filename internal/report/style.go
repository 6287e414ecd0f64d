package report

import "github.com/charmbracelet/x/ansi"

// A Style says what the terminal may be sent. Colour only ever repeats what the
// words say.
type Style struct {
	Color bool
}

// A tone is the part that some text plays. Each format decides how it looks.
type tone int

const (
	plain tone = iota
	strong
	quiet
	accent
	good
	caution
	bad
)

// paint keeps to the basic colours, which follow the user's theme.
func (s Style) paint(t tone, text string) string {
	if !s.Color || text == "" {
		return text
	}
	var look ansi.Style
	switch t {
	case plain:
		return text
	case strong:
		look = look.Bold()
	case quiet:
		look = look.Faint()
	case accent:
		look = look.ForegroundColor(ansi.Cyan)
	case good:
		look = look.ForegroundColor(ansi.Green)
	case caution:
		look = look.ForegroundColor(ansi.Yellow)
	case bad:
		look = look.ForegroundColor(ansi.Red)
	}
	return look.Styled(text)
}
