package dataset

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Open reads and checks the whole file. The path "-" stands for o.Stdin. Close the set when
// done.
func Open(ctx context.Context, path string, o Options) (*Set, error) {
	o = o.withDefaults(path)
	if err := o.check(); err != nil {
		return nil, err
	}
	set, err := open(ctx, path, o)
	if err == nil {
		return set, nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if _, ok := errors.AsType[*placeError](err); ok {
		return nil, fmt.Errorf("%s, %w", o.Name, err)
	}
	return nil, fmt.Errorf("%s: %w", o.Name, err)
}

func open(ctx context.Context, path string, o Options) (*Set, error) {
	source := o.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, withoutPath(err)
		}
		defer file.Close()
		source = file
	} else if source == nil {
		return nil, errors.New("there is nothing to read")
	}

	// The pipe lets a cancellation end a read that is waiting for another program.
	piped, pipe := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { pipe.CloseWithError(ctx.Err()) })()
	digest := sha256.New()
	go func() {
		_, err := io.CopyBuffer(pipe, io.TeeReader(source, digest), make([]byte, bufferBytes))
		pipe.CloseWithError(withoutPath(err))
	}()

	l, err := newLoader(ctx, filepath.Dir(path), o)
	if err != nil {
		return nil, err
	}
	defer l.index.close()
	var set *Set
	if err = l.read(bufio.NewReaderSize(piped, bufferBytes)); err == nil {
		// Every reader goes on to the end of its input, so the digest is complete.
		l.info.SHA256 = hex.EncodeToString(digest.Sum(nil))
		set, err = l.finish()
	}
	if err != nil {
		l.rows.close()
	}
	return set, err
}

// withoutPath drops the path from an error whose message names the file already.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// read hands every row of the file to l.add.
func (l *loader) read(raw *bufio.Reader) error {
	raw, err := decompress(raw)
	if err != nil {
		return err
	}
	if err := refuseOtherFiles(raw); err != nil {
		return err
	}
	if hasMagic(raw, parquetMagic) || l.o.namedContainer() == formatParquet {
		return l.readParquet(raw)
	}
	text := newTextReader(raw)
	head, err := text.head()
	if err != nil {
		return err
	}
	layout, err := l.chooseLayout(head)
	if err != nil {
		return err
	}
	switch {
	case layout.json:
		return l.readJSON(text, l.findWrapper(head))
	case layout.table != nil:
		return l.readTable(text, layout.table)
	}
	return l.readLines(text)
}
