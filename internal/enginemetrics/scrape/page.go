package scrape

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
)

const formatHTML, formatJSON = "HTML", "JSON"

var (
	errTooLarge = fmt.Errorf("the page is larger than the limit of %d MiB", maxPageSize>>20)
	errCut      = errors.New("the connection broke in the middle of the page")
	errGzip     = errors.New("the page is not the gzip that it claims to be")
	errEncoding = errors.New("the page is compressed, and not with gzip")
)

// A connection gives errCut for every failure, to tell those from a fault in what it carried.
type connection struct{ body io.Reader }

func (c connection) Read(buffer []byte) (int, error) {
	n, err := c.body.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errCut
	}
	return n, err
}

// A boundedPage fails at the limit, so that part of a page never passes for the whole.
type boundedPage struct {
	source       io.Reader
	needsNewline bool
	size         int
	first, last  byte // the first is the first that is not white space
}

// decompress is for the servers that compress a page unasked.
func (p *boundedPage) decompress(encoding string) (err error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return nil
	case "gzip":
		if p.source, err = gzip.NewReader(p.source); err != nil && !errors.Is(err, errCut) {
			return errGzip
		}
		p.needsNewline = false // gzip has its own end
		return err
	}
	return errEncoding
}

func (p *boundedPage) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	p.size += n
	if n > 0 {
		p.last = buffer[n-1]
	}
	if p.first == 0 {
		if text := bytes.TrimLeft(buffer[:n], " \t\r\n\ufeff"); len(text) > 0 {
			p.first = text[0]
		}
	}
	switch ended := errors.Is(err, io.EOF); {
	case p.size > maxPageSize:
		err = errTooLarge
	case ended && p.needsNewline && p.size > 0 && p.last != '\n' && p.format() == "":
		err = errCut
	case err != nil && !ended && !errors.Is(err, errCut):
		err = errGzip
	}
	return n, err
}

// format goes by how the page opens, since content types are often wrong.
func (p *boundedPage) format() string {
	switch p.first {
	case '<':
		return formatHTML
	case '{', '[':
		return formatJSON
	}
	return ""
}
