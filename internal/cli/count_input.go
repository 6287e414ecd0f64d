package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tokenmeter/internal/count"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
	"tokenmeter/tokenizer/chat"
)

const (
	stdinPath = "-"
	// maxText bounds a file that is counted whole, and a line of JSONL.
	maxText = 256 << 20

	lineExample = `each line is one object, as in {"text":"Hi"} or {"messages":[{"role":"user","content":"Hi"}]}`
)

// A countItem is one input of count.
type countItem struct {
	count.Input
	name  string
	model string // as a line of JSONL names it
}

// checkInputs finds a mistyped path before a tokenizer is downloaded for the others.
func checkInputs(paths []string) error {
	for _, path := range paths {
		if path == stdinPath {
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("%s; give files to count, or pipe the text in", scrub.Line(err.Error()))
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a folder: name the files in it", scrub.Line(path))
		}
	}
	return nil
}

// readItems yields a file whole, or line by line. It ends at the first error.
func readItems(ctx context.Context, path string, stdin func() io.Reader, jsonl bool) iter.Seq2[countItem, error] {
	return func(yield func(countItem, error) bool) {
		name := scrub.Line(path)
		var source io.Reader
		if path == stdinPath {
			name, source = "stdin", interruptible(ctx, stdin())
		} else {
			file, err := os.Open(path)
			if err != nil {
				yield(countItem{}, err)
				return
			}
			defer file.Close()
			source = file
		}
		// A byte order mark is no part of the text. Nothing else is changed.
		source = transform.NewReader(source, unicode.BOMOverride(transform.Nop))
		if jsonl {
			readLines(source, name, yield)
		} else {
			yield(readWhole(source, name))
		}
	}
}

// interruptible returns a reader that gives up when ctx ends, as a terminal or an
// idle pipe would not.
func interruptible(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}

func readWhole(source io.Reader, name string) (countItem, error) {
	text, err := io.ReadAll(io.LimitReader(source, maxText+1))
	if err == nil && len(text) > maxText {
		err = fmt.Errorf("it is larger than the limit of %d MiB: split it", maxText>>20)
	}
	if err != nil {
		return countItem{}, fmt.Errorf("%s: %w", name, err)
	}
	return countItem{Input: count.Input{Text: string(text)}, name: name}, nil
}

func readLines(source io.Reader, name string, yield func(countItem, error) bool) {
	lines := bufio.NewScanner(source)
	lines.Buffer(nil, maxText)
	// ScanLines alone searches a line again after each read, which takes time in the square of its length.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	number := 1
	for ; lines.Scan(); number++ {
		// Files that were joined end to end keep their byte order marks.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		item, err := parseLine(line)
		item.name = fmt.Sprintf("%s:%d", name, number)
		if err != nil {
			err = fmt.Errorf("%s: %s", item.name, scrub.Line(err.Error()))
		}
		if !yield(item, err) || err != nil {
			return
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		yield(countItem{}, fmt.Errorf("%s:%d: the line is longer than the limit of %d MiB: split it", name, number, maxText>>20))
	} else if err != nil {
		yield(countItem{}, fmt.Errorf("%s: %w", name, err))
	}
}

func parseLine(line []byte) (countItem, error) {
	if !utf8.Valid(line) {
		return countItem{}, errors.New("the line is not UTF-8: convert the file first, for example with iconv")
	}
	doc, err := wire.ParseObject(string(line))
	if err != nil {
		return countItem{}, errors.New("the line is not a JSON object: " + lineExample)
	}
	item := countItem{model: doc.Get("model").Str}
	text, messages := doc.Get("text"), doc.Get("messages")
	if text.Type == gjson.Null {
		text = doc.Get("prompt")
	}
	switch {
	case messages.Type != gjson.Null && text.Type != gjson.Null:
		return item, errors.New(`the line has both a text and "messages": keep the one to count`)
	case messages.Type != gjson.Null:
		conversation, err := chat.ParseConversation(line)
		item.Chat = &conversation
		return item, err
	case text.Type != gjson.String:
		return item, errors.New(`the line has no "text" string or "messages": ` + lineExample)
	}
	item.Text = text.Str
	return item, nil
}
