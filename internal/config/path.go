package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PathFrom makes a path absolute, starting from dir. A URL stays as it is, and
// so does "-", which is standard input.
func PathFrom(dir, path string) string {
	if path == "" || path == "-" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	if rest, inHome := strings.CutPrefix(filepath.ToSlash(path), "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	path = filepath.Join(dir, path)
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// TokenizerFrom is PathFrom for a tokenizer's source, which may be a name and no path.
func TokenizerFrom(dir, source string) string {
	path := PathFrom(dir, source)
	isFile := slices.Contains([]string{".json", ".gguf"}, strings.ToLower(filepath.Ext(source)))
	if _, err := os.Stat(path); err == nil || isFile || strings.HasPrefix(source, ".") {
		return path
	}
	return source
}
