package scrub

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "***"

const (
	// A secret this long is masked wherever it occurs. A shorter one, such as the
	// dummy key "test", is masked only as a whole word, or it would garble all text.
	distinctiveLength = 8
	shortestSecret    = 3
	quoteLimit        = 400
)

// Secrets masks a set of strings. Its zero value masks nothing.
type Secrets struct {
	forms []string // the longest first
}

// NewSecrets masks each secret as it is, and as a server might encode it in an echo.
func NewSecrets(secrets ...string) Secrets {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		quoted, _ := json.Marshal(secret) // a string always encodes
		forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
			string(quoted[1:len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`),
			base64.RawStdEncoding.EncodeToString([]byte(secret)))
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return Secrets{slices.Compact(forms)}
}

// Hide returns text with every secret masked.
func (s Secrets) Hide(text string) string {
	for _, form := range s.forms {
		if len(form) >= distinctiveLength {
			text = strings.ReplaceAll(text, form, Mask)
		} else {
			text = hideWord(text, form)
		}
	}
	return text
}

// Quote makes a server's words fit to print and store: masked, on one line, and
// short. It masks before it clips, so that no part of a secret survives the cut.
func (s Secrets) Quote(text string) string {
	const roomForSpaces = 8
	return Clip(Line(Clip(s.Hide(text), roomForSpaces*quoteLimit)), quoteLimit)
}

func hideWord(text, word string) string {
	var hidden strings.Builder
	copied := 0
	for from := 0; ; {
		offset := strings.Index(text[from:], word)
		if offset < 0 {
			break
		}
		start := from + offset
		from = start + len(word)
		if !inWord(text, start-1) && !inWord(text, from) {
			hidden.WriteString(text[copied:start])
			hidden.WriteString(Mask)
			copied = from
		}
	}
	if copied == 0 {
		return text
	}
	return hidden.String() + text[copied:]
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c == '-' || c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
