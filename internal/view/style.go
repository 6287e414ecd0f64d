package view

import "github.com/charmbracelet/x/ansi"

// A Style says what the terminal may be sent. Colour only ever repeats what the
// words say.
type Style struct {
	Color bool
}

// A Tone is the part that some text plays. Each format decides how it looks.
type Tone string

// The tones. Pages show only the last three.
const (
	Plain   Tone = ""
	Strong  Tone = "strong"
	Quiet   Tone = "quiet"
	Accent  Tone = "accent"
	Good    Tone = "good"
	Caution Tone = "caution"
	Bad     Tone = "bad"
)

// looks keep to the basic colours, which follow the user's theme.
var looks = map[Tone]ansi.Style{
	Strong:  ansi.Style{}.Bold(),
	Quiet:   ansi.Style{}.Faint(),
	Accent:  ansi.Style{}.ForegroundColor(ansi.Cyan),
	Good:    ansi.Style{}.ForegroundColor(ansi.Green),
	Caution: ansi.Style{}.ForegroundColor(ansi.Yellow),
	Bad:     ansi.Style{}.ForegroundColor(ansi.Red),
}

// Paint gives text a tone, if colour is allowed.
func (s Style) Paint(t Tone, text string) string {
	if !s.Color || text == "" || t == Plain {
		return text
	}
	return looks[t].Styled(text)
}
