package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRowBytes = 64 << 20
	// headBytes is how much of a file shows its format.
	headBytes   = 1 << 20
	bufferBytes = 256 << 10
)

var (
	errRowTooLong = fmt.Errorf("the row is longer than the limit of %d MiB", maxRowBytes>>20)
	errNotUTF8    = errors.New("the text is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte-order mark")
	errNUL        = errors.New("the text holds a NUL byte; if this is a text file, save it as UTF-8")
)

func hasMagic(r *bufio.Reader, magic string) bool {
	start, _ := r.Peek(len(magic)) // a failure comes back with the next read
	return string(start) == magic
}

func decompress(raw *bufio.Reader) (*bufio.Reader, error) {
	if !hasMagic(raw, "\x1f\x8b") {
		return raw, nil
	}
	unzipped, err := gzip.NewReader(raw)
	if err != nil {
		return nil, gzipError(err)
	}
	return bufio.NewReaderSize(gzipReader{unzipped}, bufferBytes), nil
}

// A gzipReader keeps a damaged archive from passing for a damaged row.
type gzipReader struct{ io.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return errors.New("the gzip data is damaged or cut short (" + err.Error() + "); fetch the file again")
}

// refuseOtherFiles names what people get by mistake in place of a dataset.
func refuseOtherFiles(raw *bufio.Reader) error {
	for _, other := range []struct{ magic, advice string }{
		{"PK\x03\x04", "a zip archive or an Excel workbook; unpack it, or save the sheet as CSV"},
		{"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
		{"\xfd7zXZ", "compressed with xz; unpack it first"},
		{"BZh91AY", "compressed with bzip2; unpack it first"},
		{"ARROW1", "an Arrow file; save it as Parquet or JSONL"},
		{"version https://git-lfs.", "a Git LFS pointer, not the data; run `git lfs pull`"},
		{"<!DOCTYPE html", "a web page, not the data; download the raw file"},
		{"<!doctype html", "a web page, not the data; download the raw file"},
	} {
		if hasMagic(raw, other.magic) {
			return errors.New("this is " + other.advice)
		}
	}
	return nil
}

// A textReader gives a file as valid UTF-8 whose lines end in \n. It counts those lines, and
// bounds how much is read for one row.
type textReader struct {
	src      *bufio.Reader
	newlines int
	// rowBytes have been read for the current row, which may take rowLimit.
	rowBytes, rowLimit int
}

func newTextReader(raw io.Reader) *textReader {
	decoded := transform.NewReader(raw, unicode.BOMOverride(transform.Nop))
	return &textReader{src: bufio.NewReaderSize(transform.NewReader(decoded, cleaner{}), headBytes), rowLimit: maxRowBytes}
}

// head returns the start of the text, which is valid until the first Read.
func (t *textReader) head() ([]byte, error) {
	head, err := t.src.Peek(headBytes)
	switch {
	case errors.Is(err, io.EOF) || err == nil:
		return head, nil
	case len(head) == 0 && !errors.Is(err, errNUL) && !errors.Is(err, errNotUTF8):
		return nil, err
	}
	return nil, errorAt(countLines(head)+1, "%w", err)
}

func (t *textReader) startRow() { t.rowBytes = 0 }

func (t *textReader) Read(p []byte) (int, error) {
	// Short reads keep what a parser has read ahead small, and so its lines cheap to count.
	const step = 4 << 10
	if t.rowBytes > t.rowLimit+step {
		return 0, errRowTooLong
	}
	n, err := t.src.Read(p[:min(len(p), step)])
	t.rowBytes += n
	t.newlines += countLines(p[:n])
	return n, err
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

// A cleaner turns every kind of line end into \n, and stops at what is not text.
type cleaner struct{ transform.NopResetter }

func (cleaner) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	text := src
	if len(text) > len(dst) {
		text, err = withoutOpenEnd(text[:len(dst)]), transform.ErrShortDst
	} else if !atEOF {
		if text = withoutOpenEnd(text); len(text) < len(src) {
			err = transform.ErrShortSrc
		}
	}
	if i := bytes.IndexByte(text, 0); i >= 0 {
		text, err = text[:i], errNUL
	}
	if !utf8.Valid(text) {
		text, err = validStart(text), errNotUTF8
	}
	nSrc = len(text)
	for {
		line, rest, found := bytes.Cut(text, []byte{'\r'})
		nDst += copy(dst[nDst:], line)
		if !found {
			return nDst, nSrc, err
		}
		dst[nDst] = '\n'
		nDst++
		text = bytes.TrimPrefix(rest, []byte{'\n'})
	}
}

// withoutOpenEnd drops a last \r or part of a character, whose meaning depends on what follows.
func withoutOpenEnd(text []byte) []byte {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return text[:i]
			}
			break
		}
	}
	return bytes.TrimSuffix(text, []byte{'\r'})
}

func validStart(text []byte) []byte {
	for i := 0; ; {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size <= 1 {
			return text[:i]
		}
		i += size
	}
}
