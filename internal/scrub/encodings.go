package scrub

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

var secretName = regexp.MustCompile(`(?i)(keys?|token|secrets?|passwords?|credentials?|authorization|auth|cookie)$`)

// NamesSecret reports whether a field or header of this name is likely to hold a secret.
func NamesSecret(name string) bool { return secretName.MatchString(name) }

// encodings returns a secret as it is, and as URLs, HTML, JSON, Python and base64 carry it.
func encodings(secret string) []string {
	forms := []string{secret, html.EscapeString(secret), strings.ReplaceAll(secret, `\`, `\\`)}
	for _, form := range []string{url.QueryEscape(secret), url.PathEscape(secret)} {
		forms = append(forms, form, percentEscape.ReplaceAllStringFunc(form, strings.ToLower))
	}
	for _, form := range []string{inJSON(secret, true), inJSON(secret, false)} {
		forms = append(forms, form, asciiOnly(form), strings.ReplaceAll(form, "/", `\/`))
	}
	for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, alphabet.EncodeToString([]byte(secret)))
		if len(secret) >= distinctiveLength {
			forms = append(forms, insideBase64(alphabet, secret)...)
		}
	}
	return forms
}

func inJSON(secret string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(secret) // a string always encodes
	return strings.TrimSuffix(quoted.String()[1:], "\"\n")
}

// asciiOnly escapes as Python's JSON encoder does by default.
func asciiOnly(text string) string {
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

// insideBase64 returns the characters that depend on the secret alone when it is
// encoded as part of a longer text, such as user:password. There is one run of
// them for each place in a group of three bytes at which it may start.
func insideBase64(alphabet *base64.Encoding, secret string) []string {
	var forms []string
	for offset := range 3 {
		encoded := alphabet.EncodeToString(append(make([]byte, offset), secret...))
		forms = append(forms, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
	}
	return forms
}
