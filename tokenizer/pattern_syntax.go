package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

const (
	maxPatternBytes     = 16 << 10
	maxTranslationBytes = 512 << 10
	maxPatternDepth     = 32
)

var (
	quantifierSyntax = regexp.MustCompile(`^(?:[*+?][?+]?|\{\d{1,4},\d{0,4}\}\??|\{,\d{1,4}\}\??|\{\d{1,4}\})`)
	codePointSyntax  = regexp.MustCompile(`^(?:x\{([[:xdigit:]]{1,6})\}|u([[:xdigit:]]{4})|x([0-7][[:xdigit:]]))`)
	propertySyntax   = regexp.MustCompile(`^[pP]\{(\^?)(\w+)\}`)
)

// A translator rewrites a pattern from Oniguruma's syntax, which the reference
// uses, to regexp2's. Every class is written out as ranges, so that it follows
// the pinned tables. Syntax that it does not know is refused.
type translator struct {
	rest  string
	depth int
	err   error
}

func translatePattern(source string) (string, error) {
	if len(source) > maxPatternBytes {
		return "", fmt.Errorf("it has %d bytes, over the limit of %d", len(source), maxPatternBytes)
	}
	t := &translator{rest: source}
	translated := t.alternatives(false)
	if t.rest != "" {
		t.fail(errors.New("a parenthesis closes nothing"))
	}
	return translated, t.err
}

// fail also empties the input, which ends every loop.
func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
	t.rest = ""
}

func (t *translator) refuse(syntax string) { t.fail(fmt.Errorf("%s is not supported", syntax)) }

func (t *translator) accept(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func (t *translator) character() rune {
	r, size := utf8.DecodeRuneInString(t.rest)
	if size == 0 {
		t.fail(errors.New("it ends too soon"))
	}
	t.rest = t.rest[size:]
	return r
}

func (t *translator) descend() {
	if t.depth++; t.depth > maxPatternDepth {
		t.refuse("nesting this deep")
	}
}

func (t *translator) alternatives(anyCase bool) string {
	var out strings.Builder
	for t.rest != "" && t.rest[0] != ')' {
		switch {
		case t.accept("|"):
			out.WriteByte('|')
		case t.accept("(?i)"):
			// In Oniguruma this opens a group, which takes in any later alternatives.
			out.WriteString("(?:" + t.nested(true) + ")")
		default:
			out.WriteString(t.quantified(t.atom(anyCase)))
		}
		if out.Len() > maxTranslationBytes {
			t.refuse("a pattern with so many classes")
		}
	}
	return out.String()
}

func (t *translator) nested(anyCase bool) string {
	t.descend()
	defer func() { t.depth-- }()
	return t.alternatives(anyCase)
}

func (t *translator) quantified(atom string) string {
	for stacked := 0; ; stacked++ {
		quantifier := quantifierSyntax.FindString(t.rest)
		if quantifier == "" {
			return atom
		}
		t.accept(quantifier)
		if stacked > 0 {
			atom = "(?:" + atom + ")"
		}
		if stacked > 1 {
			t.refuse("a third quantifier in a row")
		}
		if len(quantifier) == 2 && quantifier[1] == '+' {
			atom = "(?>" + atom + quantifier[:1] + ")"
		} else {
			atom += strings.Replace(quantifier, "{,", "{0,", 1)
		}
	}
}

func (t *translator) atom(anyCase bool) string {
	switch {
	case t.accept("("):
		return t.group(anyCase)
	case t.accept("["):
		return formatSet(t.class(anyCase))
	case t.accept("."):
		return `[^\n]`
	case t.accept("^"):
		return `(?:\A|(?<=\n)(?!\z))`
	case t.accept("$"):
		return `(?=\n|\z)`
	case t.accept(`\A`):
		return `\A`
	case t.accept(`\z`):
		return `\z`
	case t.accept(`\Z`):
		return `\Z`
	case t.accept(`\b`):
		return fmt.Sprintf(`(?:(?<=%[1]s)(?!%[1]s)|(?<!%[1]s)(?=%[1]s))`, formatSet(bareWordSet()))
	case t.accept(`\w`):
		return formatSet(bareWordSet())
	case t.accept(`\W`):
		return formatSet(bareWordSet().Complement())
	case strings.ContainsRune("*+?{", rune(t.rest[0])):
		t.refuse(quote(t.rest[:1]) + " with nothing to repeat")
	}
	set := t.member()
	if anyCase && isSingle(set) {
		set = t.foldCase(set)
	}
	return formatSet(set)
}

// bareWordSet is \w outside brackets, where Oniguruma takes Latin-1 from a
// table that also has the superscript digits and the fractions.
func bareWordSet() ucd.Set {
	word, _ := ucd.Named("Word")
	return word.Union(ucd.Set{{'²', '³'}, {'¹', '¹'}, {'¼', '¾'}})
}

func (t *translator) group(anyCase bool) string {
	opening := "?:"
	switch {
	case t.accept("?i:"):
		anyCase = true
	case strings.HasPrefix(t.rest, "?"):
		opening = ""
		for _, known := range []string{"?:", "?=", "?!", "?<=", "?<!", "?>"} {
			if opening == "" && t.accept(known) {
				opening = known
			}
		}
		if opening == "" {
			t.refuse("the group " + quote("("+t.rest[:min(3, len(t.rest))]))
		}
	}
	inside := t.nested(anyCase)
	t.character() // the closing parenthesis
	return "(" + opening + inside + ")"
}

// class reads what follows an opening bracket.
func (t *translator) class(anyCase bool) ucd.Set {
	t.descend()
	defer func() { t.depth-- }()
	negated := t.accept("^")
	var set ucd.Set
	within := set.Complement()
	for first := true; t.err == nil && (first || !t.accept("]")); first = false {
		switch {
		case t.accept("[:"):
			t.refuse("a POSIX class")
		case t.accept("["):
			set = set.Union(t.class(false))
		case t.accept("&&"):
			within, set = within.Intersection(set), nil
		default:
			set = set.Union(t.memberOrRange())
		}
	}
	if set = set.Intersection(within); anyCase {
		set = t.foldCase(set)
	}
	if negated {
		return set.Complement()
	}
	return set
}

func (t *translator) memberOrRange() ucd.Set {
	from := t.member()
	if !isSingle(from) || strings.HasPrefix(t.rest, "-]") || !t.accept("-") {
		return from
	}
	to := t.member()
	if !isSingle(to) || to[0][0] < from[0][0] {
		t.fail(errors.New("a range is not in order"))
		return nil
	}
	return ucd.Set{{from[0][0], to[0][0]}}
}

// member reads a character or an escape.
func (t *translator) member() ucd.Set {
	if !t.accept(`\`) {
		return single(t.character())
	}
	if match := codePointSyntax.FindStringSubmatch(t.rest); match != nil {
		t.accept(match[0])
		code, _ := strconv.ParseInt(match[1]+match[2]+match[3], 16, 32)
		if !utf8.ValidRune(rune(code)) {
			t.refuse(`\` + match[0])
			return nil
		}
		return single(rune(code))
	}
	if match := propertySyntax.FindStringSubmatch(t.rest); match != nil {
		t.accept(match[0])
		return t.named(match[2], (match[0][0] == 'P') != (match[1] == "^"))
	}
	r := t.character()
	if name, ok := map[rune]string{'s': "Space", 'd': "Nd", 'w': "Word"}[r|0x20]; ok {
		return t.named(name, r < 'a')
	}
	if i := strings.IndexRune("tnvfr", r); i >= 0 {
		return single('\t' + rune(i))
	}
	if r < utf8.RuneSelf && ucd.CategoryOf(r)&(ucd.Letter|ucd.Number) != 0 {
		t.refuse(`the escape \` + string(r))
	}
	return single(r)
}

func (t *translator) named(name string, negated bool) ucd.Set {
	set, ok := ucd.Named(name)
	if !ok {
		t.refuse("the property " + quote(name))
	}
	if negated {
		return set.Complement()
	}
	return set
}

// foldCase takes only ASCII, whose folding is the same in every version of Unicode.
func (t *translator) foldCase(set ucd.Set) ucd.Set {
	var others ucd.Set
	for _, span := range set {
		if span[1] >= utf8.RuneSelf {
			t.refuse("ignoring case outside ASCII")
			return nil
		}
		for r := span[0]; r <= span[1]; r++ {
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				others = append(others, [2]rune{other, other})
			}
		}
	}
	return set.Union(others)
}

func single(r rune) ucd.Set { return ucd.Set{{r, r}} }

func isSingle(set ucd.Set) bool { return len(set) == 1 && set[0][0] == set[0][1] }

func formatSet(set ucd.Set) string {
	if len(set) == 0 {
		return "(?!)"
	}
	out := []byte{'['}
	appendEnd := func(r rune) {
		if r < utf8.RuneSelf || !utf8.ValidRune(r) {
			out = fmt.Appendf(out, `\u%04X`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	for _, span := range set {
		if appendEnd(span[0]); span[1] > span[0] {
			out = append(out, '-')
			appendEnd(span[1])
		}
	}
	return string(append(out, ']'))
}
