package chat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

func stringMethod(s, name string) function {
	switch name {
	case "strip", "lstrip", "rstrip", "upper", "lower", "title", "capitalize", "replace", "split", "rsplit",
		"splitlines", "startswith", "endswith", "find", "rfind", "count", "join", "format", "isdigit", "isspace":
		return func(r *run, args arguments) (value, error) { return r.callString(s, name, args) }
	}
	return nil
}

func (r *run) callString(s, name string, args arguments) (value, error) {
	r.scan(s)
	first, hasFirst := args.textAt(0, "sep")
	r.scan(first)
	switch name {
	case "strip", "lstrip", "rstrip":
		return jinja.NewString(r.strip(s, name, first, hasFirst)), nil
	case "upper", "lower", "title", "capitalize":
		r.steps -= len(s) / 4
		if err := r.overdrawn(); err != nil {
			return value{}, err
		}
		return r.made(changeCase(s, name))
	case "split", "rsplit":
		return r.split(s, name, args)
	case "splitlines":
		return r.stringList(s, func() []string { return splitLines(s, args.at(0, "keepends").IsTruthy()) })
	case "join":
		items, err := r.iterate(args.at(0, ""))
		if err != nil {
			return value{}, err
		}
		return r.join(items, s)
	case "format":
		return r.formatBraces(s, args)
	case "isdigit":
		return jinja.NewBool(s != "" && strings.TrimFunc(s, unicode.IsDigit) == ""), nil
	case "isspace":
		return jinja.NewBool(s != "" && strings.TrimFunc(s, isSpace) == ""), nil
	case "replace":
		replacement, ok := args.textAt(1, "")
		if !hasFirst || !ok {
			return value{}, errors.New("replace takes two strings")
		}
		return r.replace(s, first, replacement, args.integerAt(2, "count", -1))
	}
	return r.search(s, name, args)
}

func (r *run) search(s, name string, args arguments) (value, error) {
	wanted := elements(args.at(0, ""))
	if len(wanted) == 0 {
		wanted = args.positional
	}
	if len(args.positional) != 1 || slices.ContainsFunc(wanted, func(v value) bool { return !v.IsString() }) {
		return value{}, fmt.Errorf("%s is supported with one argument, a string", name)
	}
	r.steps -= len(wanted)
	find := strings.Index
	switch name {
	case "startswith", "endswith":
		has := strings.HasPrefix
		if name == "endswith" {
			has = strings.HasSuffix
		}
		return jinja.NewBool(slices.ContainsFunc(wanted, func(v value) bool {
			r.scan(v.AsString())
			return r.steps >= 0 && has(s, v.AsString())
		})), nil
	case "count":
		return newInt(strings.Count(s, wanted[0].AsString())), nil
	case "rfind":
		find = strings.LastIndex
	}
	at := find(s, wanted[0].AsString())
	if at > 0 {
		at = utf8.RuneCountInString(s[:at])
	}
	return newInt(at), nil
}

func (r *run) strip(s, name, characters string, hasCharacters bool) string {
	strips := isSpace
	if r.llamaCpp {
		strips = isASCIISpace
	}
	if hasCharacters {
		strips = func(c rune) bool {
			r.scan(characters)
			return r.steps >= 0 && strings.ContainsRune(characters, c)
		}
	}
	if name != "rstrip" {
		s = strings.TrimLeftFunc(s, strips)
	}
	if name != "lstrip" {
		s = strings.TrimRightFunc(s, strips)
	}
	return s
}

// changeCase uses full mappings, as Python does: ß becomes SS.
func changeCase(s, name string) string {
	switch name {
	case "upper":
		return cases.Upper(language.Und).String(s)
	case "lower":
		return cases.Lower(language.Und).String(s)
	}
	previous := rune(-1)
	return strings.Map(func(c rune) rune {
		starts := previous < 0 || name == "title" && !unicode.IsLower(previous) && !unicode.IsUpper(previous) ||
			name == titleFilter && (isSpace(previous) || strings.ContainsRune("-({[<", previous))
		if previous = c; starts {
			return unicode.ToTitle(c)
		}
		return unicode.ToLower(c)
	}, s)
}

// titleFilter is the case of Jinja's filter "title", whose words are not those of Python's method.
const titleFilter = "title filter"

func (r *run) replace(s, old, replacement string, limit int) (value, error) {
	count := strings.Count(s, old)
	if limit >= 0 {
		count = min(count, limit)
	}
	if err := r.reserve(count, len(replacement)+1); err != nil {
		return value{}, err
	}
	return r.made(strings.Replace(s, old, replacement, count))
}

// stringList returns the pieces of s that split gives, unless a piece for every other byte would break the budget.
func (r *run) stringList(s string, split func() []string) (value, error) {
	if len(s) > r.bytes/(valueBytes/4) {
		return value{}, errTooLarge
	}
	pieces := split()
	if err := r.reserve(len(pieces), valueBytes); err != nil {
		return value{}, err
	}
	items := make([]value, len(pieces))
	for i, piece := range pieces {
		items[i] = jinja.NewString(piece)
	}
	return jinja.NewList(items), nil
}

func (r *run) split(s, name string, args arguments) (value, error) {
	separator, given := args.textAt(0, "sep")
	limit := args.integerAt(1, "maxsplit", -1)
	if separator == "" && (given || limit >= 0) {
		return value{}, fmt.Errorf("%s needs a separator", name)
	}
	return r.stringList(s, func() []string {
		if !given {
			return strings.FieldsFunc(s, isSpace)
		}
		split := strings.Split
		if name == "rsplit" {
			split = splitFromRight
		}
		pieces := split(s, separator)
		r.steps -= len(pieces) / 4
		if limit < 0 || limit >= len(pieces) {
			return pieces
		}
		r.bytes -= len(s)
		if name == "split" {
			return append(pieces[:limit:limit], strings.Join(pieces[limit:], separator))
		}
		joined := len(pieces) - limit
		return append([]string{strings.Join(pieces[:joined], separator)}, pieces[joined:]...)
	})
}

// splitFromRight differs from strings.Split where separators overlap, as "\n\n" does in three newlines.
func splitFromRight(s, separator string) []string {
	var pieces []string
	for at := strings.LastIndex(s, separator); at >= 0; at = strings.LastIndex(s, separator) {
		pieces, s = append(pieces, s[at+len(separator):]), s[:at]
	}
	pieces = append(pieces, s)
	slices.Reverse(pieces)
	return pieces
}

func splitLines(s string, keepEnds bool) []string {
	var lines []string
	for s != "" {
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, s)
		}
		_, width := utf8.DecodeRuneInString(s[end:])
		if strings.HasPrefix(s[end:], "\r\n") {
			width = len("\r\n")
		}
		next := end + width
		if keepEnds {
			end = next
		}
		lines, s = append(lines, s[:end]), s[next:]
	}
	return lines
}

func (r *run) indent(s string, args arguments) (value, error) {
	prefix := args.at(0, "width")
	var err error
	if !prefix.IsString() {
		if prefix, err = r.repeat(jinja.NewString(" "), args.integerAt(0, "width", 4)); err != nil {
			return value{}, err
		}
	}
	lines, err := r.stringList(s, func() []string { return splitLines(s+"\n", false) })
	if err != nil {
		return value{}, err
	}
	first, blank := args.at(1, "first").IsTruthy(), args.at(2, "blank").IsTruthy()
	var parts []value
	for i, line := range elements(lines) {
		if i > 0 {
			parts = append(parts, jinja.NewString("\n"))
		}
		if i == 0 && first || i > 0 && (blank || line.IsTruthy()) {
			parts = append(parts, prefix)
		}
		parts = append(parts, line)
	}
	return r.join(parts, "")
}

// formatBraces is str.format, for fields with no format of their own.
func (r *run) formatBraces(format string, args arguments) (value, error) {
	var parts []value
	for next := 0; r.steps >= 0; r.steps -= 2 + len(args.keywords) {
		at := strings.IndexAny(format, "{}")
		if at < 0 {
			break
		}
		if at+1 < len(format) && format[at+1] == format[at] {
			parts, format = append(parts, jinja.NewString(format[:at+1])), format[at+2:]
			continue
		}
		name, rest, closed := strings.Cut(format[at+1:], "}")
		position, err := strconv.Atoi(name)
		if name == "" {
			position = next
			next++
		} else if err != nil {
			position = -1
		}
		if !closed || position >= len(args.positional) || position < 0 && !slices.Contains(args.keywords, name) {
			return value{}, fmt.Errorf("the format field %.40q is missing or not supported", name)
		}
		parts, format = append(parts, jinja.NewString(format[:at]), args.at(position, name)), rest
	}
	return r.join(append(parts, jinja.NewString(format)), "")
}

// formatPercent is the operator % on a string, for %s and %d.
func (r *run) formatPercent(format string, args []value) (value, error) {
	r.scan(format)
	var parts []value
	for ; r.steps >= 0; r.steps -= 2 {
		before, rest, found := strings.Cut(format, "%")
		parts = append(parts, jinja.NewString(before))
		switch {
		case !found && len(args) > 0:
			// Python refuses such a tuple and prints such a list whole, and here both are lists.
			return value{}, errors.New("a format has more values than fields")
		case !found:
			return r.join(parts, "")
		case strings.HasPrefix(rest, "%"):
			parts = append(parts, jinja.NewString("%"))
		case len(args) > 0 && (strings.HasPrefix(rest, "s") || strings.HasPrefix(rest, "d") && args[0].IsInt()):
			parts, args = append(parts, args[0]), args[1:]
		default:
			return value{}, errors.New("a format supports only %s and %d, with a value for each")
		}
		format = rest[1:]
	}
	return value{}, errTooSlow
}
