package scrub

import (
	"regexp"
	"strings"
)

var shellSafe = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// ShellWord quotes a word for a POSIX shell, if it needs that.
func ShellWord(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
