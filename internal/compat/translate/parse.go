package translate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A flag is a row of a tool's table.
type flag struct {
	names string // between spaces; the rules know it by the first
	arity arity
	treat treatment
}

func (f flag) name() string { return strings.Fields(f.names)[0] }

// An arity says how many values a flag takes, and what repeating it does.
type arity int

const (
	none    arity = iota
	one           // the last counts
	several       // up to the next flag; the last list counts
	many          // the same, but lists add up
)

// A treatment translates a flag that stands by itself.
type treatment func(l *line, name string)

// ruled leaves a flag to the tool's rules.
func ruled(*line, string) {}

// inert is for a flag that cannot change the measurement.
func inert(l *line, name string) { l.on(name) }

// as hands a flag's values to one of ours.
func as(native string) treatment {
	return func(l *line, name string) {
		if l.find(name).flag.arity == none && l.on(name) {
			l.enable(native)
		}
		for _, value := range l.all(name) {
			l.set(native, value)
		}
	}
}

// only accepts the values that ask for what we do anyway.
func only(values ...string) treatment {
	return func(l *line, name string) { l.choice(name, values...) }
}

func refused(why string) treatment {
	return func(l *line, name string) { l.fail(name, "cannot be honoured: "+why) }
}

// noted accepts a flag, and says what is done in its place.
func noted(note string) treatment {
	return func(l *line, name string) {
		l.on(name)
		l.note("%s: %s", name, note)
	}
}

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && !negativeNumber.MatchString(word)
}

func (t tool) parse(args []string) (*line, error) {
	l, next := &line{}, 0
	for _, word := range t.subcommand {
		if next < len(args) && args[next] == word {
			next++
		}
	}
	for next < len(args) {
		if !isFlag(args[next]) {
			return nil, fmt.Errorf("argument %d of %s is neither a flag nor a flag's value; of its commands, only %s can be run",
				next+1, t.name, strings.Join(t.subcommand, " "))
		}
		g, err := t.read(args[next])
		if err != nil {
			return nil, err
		}
		next++
		attached := len(g.values) > 0
		for next < len(args) && !isFlag(args[next]) && !attached && (g.flag.arity > one || g.flag.arity == one && g.values == nil) {
			g.values = append(g.values, args[next])
			next++
		}
		switch {
		case g.flag.arity == none && attached:
			return nil, fmt.Errorf("%s takes no value", g.typed)
		case g.flag.arity != none && g.values == nil:
			return nil, fmt.Errorf("%s needs a value", g.typed)
		}
		l.give(g)
	}
	return l, nil
}

// read takes --name, --name=value, -n, -n=value or -nvalue. Underscores pass for dashes.
func (t tool) read(word string) (*given, error) {
	typed, value, attached := strings.Cut(word, "=")
	f, known := t.lookup(typed)
	if !known && !strings.HasPrefix(word, "--") {
		typed, value, attached = word[:2], word[2:], len(word) > 2
		f, known = t.lookup(typed)
	}
	if !known {
		typed, _, _ = strings.Cut(typed, " ") // a value may have been quoted with it
		return nil, fmt.Errorf("%s is not a flag of %s that tokenmeter can honour: drop it, or see what tokenmeter bench --help offers",
			quotable(typed), t.name)
	}
	g := &given{flag: f, typed: typed}
	if attached {
		g.values = []string{value}
	}
	return g, nil
}

func (t tool) lookup(typed string) (flag, bool) {
	name := strings.ReplaceAll(typed, "_", "-")
	for _, f := range t.flags {
		if slices.Contains(strings.Fields(f.names), name) {
			return f, true
		}
	}
	return flag{}, false
}
