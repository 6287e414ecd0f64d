package dataset

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const (
	maxImageBytes = 32 << 20
	// sniffBytes is how much of an image shows its type.
	sniffBytes = 512
)

var errNotImage = errors.New("it is not a PNG, JPEG, GIF, WebP or BMP image")

// imagePart returns a message's part for an image, which a row gives as a URL, as a path, or
// in Parquet as its bytes.
func (l *loader) imagePart(source, detail *value) (value, error) {
	url, err := l.imageURL(source)
	image := objectOf(url.named("url"))
	if detail != nil {
		image.items = append(image.items, *detail)
	}
	return objectOf(textValue("image_url").named("type"), image.named("image_url")), err
}

func (l *loader) imageURL(source *value) (value, error) {
	if data := source.get("bytes"); data != nil {
		if err := checkImage(data.data, int64(len(data.data))); err != nil {
			return value{}, fmt.Errorf("the row's image: %w", err)
		}
		return value{kind: kindText, data: appendDataURL(nil, data.data)}, nil
	}
	if source = cmp.Or(source.get("url", "path"), source); source.kind != kindText {
		return value{}, source.mustBe("an image's path or URL")
	}
	name := bytes.TrimSpace(source.data)
	switch scheme, _, _ := bytes.Cut(name[:min(len(name), len("https:"))], []byte{':'}); strings.ToLower(string(scheme)) {
	case "http", "https", "data":
		if len(scheme) < len(name) && name[len(scheme)] == ':' {
			return value{kind: kindText, data: name}, nil
		}
	}
	path := filepath.FromSlash(strings.TrimPrefix(string(name), "file://"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.dir, path)
	}
	if _, err := readImage(path, sniffBytes); err != nil {
		return value{}, fmt.Errorf("image %s: %w; paths start in the dataset's folder", quote(name), err)
	}
	return value{kind: kindImageFile, data: []byte(path)}, nil
}

// readImage returns up to limit bytes of a file, if it is an image.
func readImage(path string, limit int64) ([]byte, error) {
	// Opening a pipe would wait for its writer, so the kind of file is checked first.
	stat, err := os.Stat(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	if !stat.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data := make([]byte, min(stat.Size(), limit))
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, withoutPath(err)
	}
	return data, checkImage(data, stat.Size())
}

func checkImage(start []byte, size int64) error {
	if size > maxImageBytes {
		return fmt.Errorf("it is larger than the limit of %d MiB", maxImageBytes>>20)
	}
	kind := http.DetectContentType(start)
	if !strings.HasPrefix(kind, "image/") || kind == "image/x-icon" {
		return errNotImage
	}
	return nil
}

func appendDataURL(out, image []byte) []byte {
	return base64.StdEncoding.AppendEncode(fmt.Appendf(out, "data:%s;base64,", http.DetectContentType(image)), image)
}

// embedImages puts a data URL in place of each path that appendJSON left in a message. Doing
// so only now keeps the spool from holding a copy of an image for each row that names it.
func embedImages(message string) (string, error) {
	if strings.IndexByte(message, 0) < 0 {
		return message, nil
	}
	var out []byte
	for i, piece := range strings.Split(message, "\x00") {
		if i%2 == 0 {
			out = append(out, piece...)
			continue
		}
		image, err := readImage(piece, maxImageBytes)
		if err != nil {
			return "", fmt.Errorf("image %s: %w", quote(filepath.Base(piece)), err)
		}
		out = append(appendDataURL(append(out, '"'), image), '"')
	}
	return string(out), nil
}
