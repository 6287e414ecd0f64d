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

var errCompressed = errors.New("its compressed body is damaged, too large, or in another form than gzip or deflate")

// encodingOf is empty for a body that is not compressed.
func encodingOf(header http.Header) string {
	if encoding := strings.ToLower(header.Get("Content-Encoding")); encoding != "identity" {
		return encoding
	}
	return ""
}

func decompressor(header http.Header, body []byte) (io.Reader, error) {
	switch encodingOf(header) {
	case "gzip":
		return gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		return zlib.NewReader(bytes.NewReader(body))
	}
	return nil, errCompressed
}

// decompress returns a body as it was before its encoding, asking for room as that grows.
func decompress(header http.Header, body []byte, room func(n int) bool) ([]byte, error) {
	if encodingOf(header) == "" {
		return body, nil
	}
	var plain bytes.Buffer
	reader, err := decompressor(header, body)
	for err == nil && room(bufferSize) {
		if _, err = io.CopyN(&plain, reader, bufferSize); errors.Is(err, io.EOF) {
			return plain.Bytes(), nil
		}
	}
	return nil, errCompressed
}
