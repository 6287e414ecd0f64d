package proxy

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

var (
	errEncoding   = errors.New("its body is compressed in a way other than gzip or deflate")
	errCompressed = errors.New("its compressed body is damaged, or too large")
)

// encodingOf is empty for a body that is not compressed.
func encodingOf(header http.Header) string {
	if encoding := strings.ToLower(header.Get("Content-Encoding")); encoding != "identity" {
		return encoding
	}
	return ""
}

// decompress returns a body as it was before its encoding, asking for room as that grows.
// With an error, it returns as much as it could get.
func decompress(header http.Header, body []byte, room func(n int) bool) ([]byte, error) {
	var reader io.Reader
	var err error
	switch encodingOf(header) {
	case "":
		return body, nil
	case "gzip":
		reader, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(body))
	default:
		return nil, errEncoding
	}
	if err != nil {
		return nil, errCompressed
	}
	var plain bytes.Buffer
	for room(bufferSize) {
		if _, err := io.CopyN(&plain, reader, bufferSize); errors.Is(err, io.EOF) {
			return plain.Bytes(), nil
		} else if err != nil {
			break
		}
	}
	return plain.Bytes(), errCompressed
}
