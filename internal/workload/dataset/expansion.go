package dataset

import (
	"fmt"
	"io"
)

// Compression lets a few kilobytes stand for more rows or text than a machine can hold. So past
// a free share, what a file may unpack to goes by its size. Real traces take several bytes a row
// even when packed, and gzip can hardly pass maxExpansion.
const (
	maxRows      = 100_000_000
	freeRows     = 4_000_000
	freeBytes    = 64 << 30
	maxExpansion = 1000
)

var (
	errTooManyRows = fmt.Errorf("the file has more than the limit of %d rows; use a part of it", maxRows)
	errDenseRows   = fmt.Errorf("the file unpacks to more than the limit of %d rows and one for each of its bytes; use a part of it, or save it as plain text, CSV or JSONL",
		freeRows)
	errDenseBytes = parquetLimitError(fmt.Sprintf("the file unpacks to more than the limit of %d GiB and %d times its size; use a part of it, or save it as JSONL",
		freeBytes>>30, maxExpansion))
)

// A countingReader knows how much of a file has been read, since a pipe has no size to ask for.
type countingReader struct {
	source io.Reader
	size   int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.size += int64(n)
	return n, err
}

// countRow is called for blank and skipped rows too, since they take time.
func (l *loader) countRow(at place) error {
	l.seen++
	if err := l.checkRows(max(l.seen, l.entries)); err != nil {
		return &placeError{at, err}
	}
	return l.ctx.Err()
}

func (l *loader) checkRows(rows int64) error {
	switch {
	case rows > maxRows:
		return errTooManyRows
	case rows > freeRows+l.file.size:
		return errDenseRows
	}
	return nil
}
