package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The YAML library's messages name Go types, which mean nothing to a user.
var (
	unknownKey = regexp.MustCompile(`(?s)^line (\d+): field (.*) not found in type config\.(\w+)$`)
	wrongShape = regexp.MustCompile(`cannot unmarshal !!(\w+).*`)
)

// UnknownKey is the error for a key that is none of those known. It offers the nearest.
func UnknownKey(line int, key string, known []string) error {
	const longestKey, fewKeys = 64, 16
	unknown := fmt.Errorf("line %d: unknown key %.40q", line, key)
	switch nearest := Nearest(known, NormalKey(key[:min(len(key), longestKey)])); {
	case nearest != "":
		return fmt.Errorf("%w; did you mean %s?", unknown, nearest)
	case slices.Contains(known, "bench"):
		return fmt.Errorf("%w; the sections are %s, and flags go under bench", unknown, strings.Join(known, ", "))
	case len(known) <= fewKeys:
		return fmt.Errorf("%w; the keys here are %s", unknown, strings.Join(known, ", "))
	}
	return fmt.Errorf("%w; the keys here are url and the long flags in --help", unknown)
}

// explain words the first of the YAML library's complaints.
func explain(complaint string) error {
	match := unknownKey.FindStringSubmatch(complaint)
	if match == nil {
		return errors.New(wrongShape.ReplaceAllString(complaint, "a value of the wrong kind ($1)"))
	}
	line, _ := strconv.Atoi(match[1]) // the pattern has only digits there
	var known []string
	for _, section := range []reflect.Type{reflect.TypeFor[File](), reflect.TypeFor[Model](), reflect.TypeFor[Price]()} {
		if section.Name() != match[3] {
			continue
		}
		for field := range section.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			known = append(known, key)
		}
	}
	return UnknownKey(line, match[2], known)
}

// withUnseenCause adds to a syntax error what pasting often leaves, and an editor does not show.
func withUnseenCause(err error, data []byte) error {
	for i, line := range strings.Split(string(data), "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%w; line %d is indented with a tab, and YAML takes only spaces", err, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, i+1)
		case strings.Contains(line, "{{"):
			return fmt.Errorf("%w; line %d has {{, so fill the template in, or put that value in quotes", err, i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w; line %d is a Markdown fence, so remove it", err, i+1)
		}
	}
	return err
}
