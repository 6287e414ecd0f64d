package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// The YAML library's messages name Go types, which mean nothing to a user.
var (
	unknownKey = regexp.MustCompile(`(?s)^line (\d+): field (.*) not found in type config\.(\w+)$`)
	wrongShape = regexp.MustCompile(`cannot unmarshal !!(\w+).*`)
)

// An UnknownKeyError lists the keys that could have stood in the place of one.
type UnknownKeyError struct {
	Line  int
	Key   string
	Known []string
}

func (e *UnknownKeyError) Error() string {
	return fmt.Sprintf("line %d: unknown key %.40q", e.Line, e.Key)
}

// explain words the first of the YAML library's complaints.
func explain(complaint string) error {
	match := unknownKey.FindStringSubmatch(complaint)
	if match == nil {
		return errors.New(wrongShape.ReplaceAllString(complaint, "a value of the wrong kind ($1)"))
	}
	unknown := &UnknownKeyError{Key: match[2]}
	unknown.Line, _ = strconv.Atoi(match[1]) // the pattern has only digits there
	for _, section := range []reflect.Type{reflect.TypeFor[File](), reflect.TypeFor[Model](), reflect.TypeFor[Price]()} {
		if section.Name() != match[3] {
			continue
		}
		for field := range section.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			unknown.Known = append(unknown.Known, key)
		}
	}
	return unknown
}

// withUnseenCause adds to a syntax error what pasting often leaves, and an editor does not show.
func withUnseenCause(err error, data []byte) error {
	for i, line := range strings.Split(string(data), "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%w; line %d is indented with a tab, and YAML takes only spaces", err, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w; line %d is a Markdown fence, so remove it", err, i+1)
		}
	}
	return err
}
