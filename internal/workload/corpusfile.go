package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxCorpusBytes = 64 << 20
	minCorpusWords = 50
)

// loadCorpus reads a text file. Its errors leave naming the file to the caller.
func loadCorpus(path string) (*corpus, error) {
	raw, err := readCorpus(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("%w; save the file as UTF-8", err)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file has NUL bytes, so it is binary, or UTF-16 with no byte order mark; " +
			"save its text as plain UTF-8")
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", firstInvalidLine(text))
	}
	c := splitUnits(text)
	if c.units() == 0 {
		return nil, fmt.Errorf("the file is empty; give a text of at least %d words", minCorpusWords)
	}
	if c.words < minCorpusWords {
		return nil, fmt.Errorf("too few words (%d); give a text of at least %d", c.words, minCorpusWords)
	}
	return c, nil
}

func readCorpus(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, errors.New("this is a directory; name one text file")
	}
	// The limit is on what is read, because a pipe has no size to check.
	raw, err := io.ReadAll(io.LimitReader(file, maxCorpusBytes+1))
	if err != nil {
		return nil, unreadable(err)
	}
	if len(raw) > maxCorpusBytes {
		return nil, fmt.Errorf("the file is over the limit of %d MiB; use a part of it", maxCorpusBytes>>20)
	}
	return raw, nil
}

func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%w; check the path, and that you may read the file", err)
}

func firstInvalidLine(text []byte) int {
	number := 1
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return number
}
