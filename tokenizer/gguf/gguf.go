// Package gguf reads the metadata at the start of a GGUF model file, and none of its weights.
// [Read] returns every key, and [Get] takes one with its type. To tokenize as the model does, give
// the file to [tokenmeter/tokenizer.FromGGUF] instead.
package gguf

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"strings"
)

// Limits on what a file may claim. The largest real vocabularies have about
// half a million merges and take 15 MB.
const (
	maxEntries     = 1 << 16
	maxKeyBytes    = 1<<16 - 1
	maxStringBytes = 64 << 20
	maxArrayItems  = 1 << 24
	maxArrayDepth  = 4
	// maxMemory bounds the sum of all values, as they are held here.
	maxMemory = 256 << 20
)

// Magic is how a GGUF file starts.
const Magic = "GGUF"

// Metadata maps keys to values. Whatever its width in the file, a value is an
// int64, a float64, a bool or a string, or a slice of one of those; an array of
// arrays is a []any. Unsigned values beyond an int64 wrap round.
type Metadata map[string]any

// Get returns the value of key, or otherwise if there is none. A value of another type is an error.
func Get[T any](m Metadata, key string, otherwise T) (T, error) {
	found, ok := m[key]
	if !ok {
		return otherwise, nil
	}
	typed, ok := found.(T)
	if !ok {
		return otherwise, fmt.Errorf("%s has the type %T, not %T", key, found, otherwise)
	}
	return typed, nil
}

// The types of values, numbered as in the file.
const (
	typeUint8 = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

// Read reads the metadata of a little-endian file of version 2 or 3. It may
// take up to 64 KiB from r beyond the metadata's end.
func Read(r io.Reader) (Metadata, error) {
	d := decoder{in: bufio.NewReaderSize(r, 64<<10), memory: maxMemory}
	count := d.header()
	if d.err != nil {
		return nil, fmt.Errorf("GGUF header: %w", d.err)
	}
	metadata := Metadata{}
	for i := range count {
		key := d.text(maxKeyBytes)
		if _, repeated := metadata[key]; repeated {
			d.fail(errors.New("the key is repeated"))
		}
		metadata[key] = d.value(d.unsigned(4), false, 0)
		if d.err != nil {
			return nil, fmt.Errorf("GGUF metadata entry %d of %d, %.80q: %w", i+1, count, key, d.err)
		}
	}
	return metadata, nil
}

// decoder keeps its first error, and reads zeros from then on.
type decoder struct {
	in *bufio.Reader
	// memory is what is left of maxMemory.
	memory uint64
	err    error
}

func (d *decoder) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)
	}
	if d.err == nil {
		d.err = err
	}
}

// header returns the number of entries.
func (d *decoder) header() uint64 {
	if magic := d.take(len(Magic)); string(magic) != Magic {
		d.fail(fmt.Errorf("not a GGUF file: it starts with %q", magic))
	}
	switch version := uint32(d.unsigned(4)); {
	case version == 2 || version == 3:
	case version != 0 && bits.ReverseBytes32(version) <= 3:
		d.fail(errors.New("big-endian files are not supported"))
	default:
		d.fail(fmt.Errorf("version %d is not supported, only 2 and 3", version))
	}
	d.unsigned(8) // the number of tensors
	return d.length("entries", maxEntries, 64)
}

// take returns the next n bytes, valid until the next read. They must fit in the buffer.
func (d *decoder) take(n int) []byte {
	if d.err != nil {
		return nil
	}
	data, err := d.in.Peek(n)
	if err == nil {
		_, err = d.in.Discard(n)
	}
	if err != nil {
		d.fail(err)
		return nil
	}
	return data
}

func (d *decoder) unsigned(width int) uint64 {
	var padded [8]byte
	copy(padded[:], d.take(width))
	return binary.LittleEndian.Uint64(padded[:])
}

// length reads a count of things, and charges for their size in memory.
func (d *decoder) length(things string, limit, size uint64) uint64 {
	n := d.unsigned(8)
	if n > limit {
		d.fail(fmt.Errorf("it claims %d %s; the limit is %d", n, things, limit))
	} else if n*size > d.memory {
		d.fail(fmt.Errorf("the metadata would take more than the limit of %d MiB", maxMemory>>20))
	}
	if d.err != nil {
		return 0
	}
	d.memory -= n * size
	return n
}

// text, like items, allocates as data arrives and not as the file claims.
func (d *decoder) text(limit uint64) string {
	var text strings.Builder
	for left := int(d.length("bytes", limit, 1)); left > 0 && d.err == nil; left -= d.in.Size() {
		text.Write(d.take(min(left, d.in.Size())))
	}
	return text.String()
}

func items[T any](d *decoder, isArray bool, size uint64, read func() T) any {
	if !isArray {
		return read()
	}
	count := d.length("items", maxArrayItems, size)
	list := make([]T, 0, min(count, 1024))
	for uint64(len(list)) < count && d.err == nil {
		list = append(list, read())
	}
	return list
}

// value reads one value of a type, or an array of them.
func (d *decoder) value(kind uint64, isArray bool, depth int) any {
	integers := func(width int, signed bool) any {
		return items(d, isArray, 8, func() int64 {
			n := int64(d.unsigned(width))
			if spare := 64 - 8*width; signed {
				return n << spare >> spare
			}
			return n
		})
	}
	switch kind {
	case typeUint8, typeInt8:
		return integers(1, kind == typeInt8)
	case typeUint16, typeInt16:
		return integers(2, kind == typeInt16)
	case typeUint32, typeInt32:
		return integers(4, kind == typeInt32)
	case typeUint64, typeInt64:
		return integers(8, false)
	case typeFloat32:
		return items(d, isArray, 8, func() float64 { return float64(math.Float32frombits(uint32(d.unsigned(4)))) })
	case typeFloat64:
		return items(d, isArray, 8, func() float64 { return math.Float64frombits(d.unsigned(8)) })
	case typeBool:
		return items(d, isArray, 1, func() bool { return d.unsigned(1) != 0 })
	case typeString:
		return items(d, isArray, 24, func() string { return d.text(maxStringBytes) })
	case typeArray:
		if depth == maxArrayDepth {
			d.fail(fmt.Errorf("arrays are nested more than %d deep", maxArrayDepth))
			return nil
		}
		return items(d, isArray, 48, func() any { return d.value(d.unsigned(4), true, depth+1) })
	}
	d.fail(fmt.Errorf("unknown type of value %d", kind))
	return nil
}
