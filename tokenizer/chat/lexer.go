package chat

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenName
	tokenString
	tokenNumber
	tokenSymbol
)

type token struct {
	kind tokenKind
	text string
}

// segment is literal text, or the tokens of a tag.
type segment struct {
	// opener is the tag's second character, or 0 for text.
	opener byte
	text   string
	tokens []token
	offset int
}

var (
	tagStart    = regexp.MustCompile(`\{[{%#][-+]?`)
	rawEnd      = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	numberStart = regexp.MustCompile(`^\d[\d_]*(\.\d+)?([eE][-+]?\d+)?`)
)

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// lexer splits a template as Jinja does with trim_blocks and lstrip_blocks.
type lexer struct {
	source   string
	at       int
	segments []segment
}

// normaliseNewlines also drops a final newline, as Jinja does.
func normaliseNewlines(source string) string {
	source = strings.ReplaceAll(strings.ReplaceAll(source, "\r\n", "\n"), "\r", "\n")
	return strings.TrimSuffix(source, "\n")
}

func (l *lexer) run() error {
	for {
		found := tagStart.FindStringIndex(l.source[l.at:])
		if found == nil {
			l.addText(l.source[l.at:])
			return nil
		}
		start := l.at + found[0]
		opening := l.source[start : l.at+found[1]]
		l.textBefore(start, opening)
		l.at += len(opening)
		if err := l.tag(opening[1]); err != nil {
			return atLine(l.source, start, err)
		}
	}
}

func atLine(source string, offset int, err error) error {
	return fmt.Errorf("line %d: %w", 1+strings.Count(source[:offset], "\n"), err)
}

func (l *lexer) addText(text string) {
	if text != "" {
		l.segments = append(l.segments, segment{text: text, offset: l.at})
	}
}

// textBefore takes the text up to a tag, less the space that the tag's opening strips.
func (l *lexer) textBefore(end int, opening string) {
	text := l.source[l.at:end]
	switch {
	case opening[len(opening)-1] == '-':
		text = strings.TrimRightFunc(text, isSpace)
	case opening == "{%" || opening == "{#":
		line := strings.LastIndexByte(text, '\n') + 1
		startsLine := line > 0 || l.at == 0 || l.source[l.at-1] == '\n'
		if startsLine && strings.TrimLeftFunc(text[line:], isSpace) == "" {
			text = text[:line]
		}
	}
	l.addText(text)
	l.at = end
}

// skipAfterTag passes the space that the tag just ended strips.
func (l *lexer) skipAfterTag() {
	rest := l.source[l.at:]
	switch sign := l.source[l.at-3]; {
	case sign == '-':
		rest = strings.TrimLeftFunc(rest, isSpace)
	case sign != '+' && l.source[l.at-2] != '}':
		rest = strings.TrimPrefix(rest, "\n")
	}
	l.at = len(l.source) - len(rest)
}

func (l *lexer) tag(opener byte) error {
	if opener == '#' {
		length := strings.Index(l.source[l.at:], "#}")
		if length < 0 {
			return errors.New("a comment is not closed")
		}
		l.at += length + 2
		l.skipAfterTag()
		return nil
	}
	offset := l.at
	tokens, err := l.tokens(opener)
	if err != nil {
		return err
	}
	if opener == '%' && len(tokens) == 1 && tokens[0] == (token{tokenName, "raw"}) {
		return l.raw()
	}
	l.segments = append(l.segments, segment{opener: opener, tokens: tokens, offset: offset})
	l.skipAfterTag()
	return nil
}

func (l *lexer) raw() error {
	if l.source[l.at-3] == '-' {
		l.skipAfterTag()
	}
	found := rawEnd.FindStringIndex(l.source[l.at:])
	if found == nil {
		return errors.New("raw is not closed")
	}
	start, end := l.at+found[0], l.at+found[1]
	l.textBefore(start, tagStart.FindString(l.source[start:end]))
	l.at = end
	l.skipAfterTag()
	return nil
}

func (l *lexer) tokens(opener byte) ([]token, error) {
	closers := []string{"%}", "-%}", "+%}"}
	if opener == '{' {
		closers = []string{"}}", "-}}"}
	}
	var tokens []token
	for braces := 0; ; {
		rest := strings.TrimLeftFunc(l.source[l.at:], isSpace)
		l.at = len(l.source) - len(rest)
		if rest == "" {
			return nil, errors.New("a tag is not closed")
		}
		for _, closer := range closers {
			if braces <= 0 && strings.HasPrefix(rest, closer) {
				l.at += len(closer)
				return tokens, nil
			}
		}
		next, length, err := scanToken(rest)
		if err != nil {
			return nil, err
		}
		switch next {
		case token{tokenSymbol, "{"}:
			braces++
		case token{tokenSymbol, "}"}:
			braces--
		}
		tokens = append(tokens, next)
		l.at += length
	}
}

func scanToken(s string) (next token, length int, err error) {
	switch {
	case s[0] == '"' || s[0] == '\'':
		return scanString(s)
	case s[0] >= '0' && s[0] <= '9':
		number := numberStart.FindString(s)
		return token{tokenNumber, strings.ReplaceAll(number, "_", "")}, len(number), nil
	}
	length = len(s) - len(strings.TrimLeftFunc(s, func(r rune) bool {
		return r == '_' || r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
	}))
	if length > maxNameBytes {
		return token{}, 0, fmt.Errorf("a name has more than %d letters", maxNameBytes)
	}
	if length > 0 {
		return token{tokenName, s[:length]}, length, nil
	}
	switch pair := s[:min(2, len(s))]; pair {
	case "==", "!=", "<=", ">=", "//", "**":
		return token{tokenSymbol, pair}, 2, nil
	}
	return token{tokenSymbol, s[:1]}, 1, nil
}

func scanString(s string) (next token, length int, err error) {
	var text strings.Builder
	for rest := s[1:]; rest != ""; {
		switch {
		case rest[0] == s[0]:
			return token{tokenString, text.String()}, len(s) - len(rest) + 1, nil
		case strings.HasPrefix(rest, "\\\n"):
			rest = rest[2:]
		case strings.HasPrefix(rest, `\'`), strings.HasPrefix(rest, `\"`):
			text.WriteByte(rest[1])
			rest = rest[2:]
		default:
			if rest[0] == '\\' {
				if r, _, tail, err := strconv.UnquoteChar(rest, 0); err == nil {
					text.WriteRune(r)
					rest = tail
					continue
				}
			}
			// Python keeps the backslash of an escape that it does not know.
			text.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	return token{}, 0, errors.New("a string is not closed")
}
