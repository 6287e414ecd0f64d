package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"tokenmeter/internal/scrub"
)

const (
	parquetMagic = "PAR1"
	// maxParquetBytes bounds a file once unpacked, since its rows are kept on the disk.
	maxParquetBytes = 64 << 30
)

var errParquetTooLarge = fmt.Errorf("the file unpacks to more than the limit of %d GiB; use a part of it", maxParquetBytes>>30)

// readParquet reads from a copy, since Parquet's index is at its end and the source may be a pipe.
func (l *loader) readParquet(raw io.Reader) error {
	l.container = formatParquet
	if l.o.Format == formatText {
		return errors.New("this is Parquet, not text; drop --dataset-format")
	}
	copied, err := newSpool()
	if err != nil {
		return err
	}
	defer copied.close()
	if _, err := io.Copy(copied, raw); err != nil {
		return err
	}
	if err := copied.flush(); err != nil {
		return err
	}

	var file *parquet.File
	var schema *column
	if err := guardParquet(func() (err error) {
		file, err = parquet.OpenFile(copied.file, copied.size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err == nil {
			schema = newColumn(file.Root(), &column{depth: -1})
		}
		return err
	}); err != nil {
		return err
	}
	var unpacked int64
	for _, group := range file.Metadata().RowGroups {
		if unpacked += group.TotalByteSize; unpacked > maxParquetBytes {
			return errParquetTooLarge
		}
	}
	for _, group := range file.RowGroups() {
		if err := l.readRowGroup(group, schema); err != nil {
			return err
		}
	}
	return nil
}

// guardParquet explains a failure of the library, which panics at some kinds of damage.
func guardParquet(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			const limit = 200
			err = fmt.Errorf("the Parquet data is damaged, cut short or packed in an unknown way (%s); fetch the file again, or write it with Snappy or Zstandard", scrub.Line(scrub.Clip(err.Error(), limit)))
		}
	}()
	return read()
}

func (l *loader) readRowGroup(group parquet.RowGroup, schema *column) error {
	var rows parquet.Rows
	if err := guardParquet(func() error { rows = group.Rows(); return nil }); err != nil {
		return err
	}
	defer rows.Close()
	a := assembler{leaves: make([][]parquet.Value, schema.endLeaf)}
	buffer := make([]parquet.Row, 1)
	for range group.NumRows() {
		at := place{row: l.info.Rows + 1}
		var row value
		if err := guardParquet(func() error {
			if n, err := rows.ReadRows(buffer); n == 0 {
				return errors.Join(io.ErrUnexpectedEOF, err)
			}
			row = a.row(schema, buffer[0])
			return nil
		}); err != nil {
			return &placeError{at, err}
		}
		if a.bytes > maxRowBytes {
			return &placeError{at, errRowTooLong}
		}
		if err := l.add(at, &row); err != nil {
			return err
		}
	}
	return nil
}

// A column is a node of a Parquet schema.
type column struct {
	name     []byte
	children []*column
	// firstLeaf and endLeaf bound the indices of the leaves under it.
	firstLeaf, endLeaf int
	// definition and repetition are the levels at which it is present, and at which it repeats.
	definition, repetition int
	depth                  int
	repeated, isList       bool
	// timeUnit is set if its integers are timestamps.
	timeUnit time.Duration
}

func newColumn(source *parquet.Column, parent *column) *column {
	c := &column{
		name: []byte(source.Name()), firstLeaf: parent.endLeaf, endLeaf: parent.endLeaf, depth: parent.depth + 1,
		definition: source.MaxDefinitionLevel(), repetition: source.MaxRepetitionLevel(), repeated: source.Repeated(),
	}
	if source.Leaf() {
		c.endLeaf++
		if logical := source.Type().LogicalType(); logical != nil {
			if stamp, ok := logical.Value.(*format.TimestampType); ok {
				c.timeUnit = stamp.Unit.Value.Duration()
			}
		}
	}
	for _, s := range source.Columns() {
		child := newColumn(s, c)
		c.children, c.endLeaf = append(c.children, child), child.endLeaf
	}
	c.isList = c.depth > 0 && len(c.children) == 1 && c.children[0].repeated
	return c
}

// An assembler rebuilds a row's nesting from the levels of its leaves' values.
type assembler struct {
	// leaves holds each leaf's values that are not used yet.
	leaves [][]parquet.Value
	// bytes is the size of the row's text.
	bytes int
}

func (a *assembler) row(schema *column, row parquet.Row) value {
	a.bytes = 0
	row.Range(func(leaf int, values []parquet.Value) bool {
		a.leaves[leaf] = values
		return true
	})
	return a.content(schema)
}

func (a *assembler) field(c *column) value {
	if c.firstLeaf == c.endLeaf {
		return value{}
	}
	first := &a.leaves[c.firstLeaf]
	if (*first)[0].DefinitionLevel() < c.definition {
		for leaf := c.firstLeaf; leaf < c.endLeaf; leaf++ {
			a.leaves[leaf] = a.leaves[leaf][1:]
		}
		if c.repeated {
			return listOf()
		}
		return value{}
	}
	if !c.repeated {
		return a.content(c)
	}
	list := listOf(a.content(c))
	for len(*first) > 0 && (*first)[0].RepetitionLevel() == c.repetition {
		list.items = append(list.items, a.content(c))
	}
	return list
}

// content reads one value of a column that is known to be present.
func (a *assembler) content(c *column) value {
	switch {
	case len(c.children) == 0 && c.firstLeaf < c.endLeaf:
		v := a.leaves[c.firstLeaf][0]
		a.leaves[c.firstLeaf] = a.leaves[c.firstLeaf][1:]
		return a.scalar(c, v)
	case c.isList, c.repeated && len(c.children) == 1: // the two wrappers around a list's items
		return a.field(c.children[0])
	}
	object := objectOf()
	for _, child := range c.children {
		// A struct has every key that any row uses, so a null inside one was never there.
		if member := a.field(child); member.kind != kindNull || c.depth == 0 {
			member.key = child.name
			object.items = append(object.items, member)
		}
	}
	return object
}

func (a *assembler) scalar(c *column, v parquet.Value) value {
	switch v.Kind() {
	case parquet.Boolean:
		return value{kind: kindBool, data: strconv.AppendBool(nil, v.Boolean())}
	case parquet.Int32:
		return value{kind: kindNumber, data: strconv.AppendInt(nil, int64(v.Int32()), 10)}
	case parquet.Int64:
		if c.timeUnit > 0 {
			return dateValue(time.Unix(0, v.Int64()*int64(c.timeUnit)))
		}
		return value{kind: kindNumber, data: strconv.AppendInt(nil, v.Int64(), 10)}
	case parquet.Int96: // Spark's timestamp: nanoseconds, then a Julian day
		const unixEpochDay = 2440588
		words := v.Int96()
		return dateValue(time.Unix((int64(words[2])-unixEpochDay)*86400, int64(words[1])<<32|int64(words[0])))
	case parquet.Float:
		return floatValue(float64(v.Float()), 32)
	case parquet.Double:
		return floatValue(v.Double(), 64)
	}
	if a.bytes += len(v.ByteArray()); a.bytes > maxRowBytes {
		return value{} // the row is refused, and a dictionary can repeat a long text for free
	}
	data := v.ByteArray()
	if string(c.name) != "bytes" && !utf8.Valid(data) { // "bytes" holds an image
		data = bytes.ToValidUTF8(data, []byte(string(utf8.RuneError)))
	}
	return value{kind: kindText, data: data}
}

func dateValue(t time.Time) value { return textValue(t.UTC().Format(time.RFC3339Nano)) }

func floatValue(f float64, bits int) value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return value{}
	}
	return value{kind: kindNumber, data: strconv.AppendFloat(nil, f, 'g', -1, bits)}
}
