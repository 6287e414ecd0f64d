//go:build linux

package main

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A content writes an input that has n of what a limit counts. It keeps little in memory, since
// a child's peak starts from this process's.
type content func(w io.Writer, n int) error

func repeated(head, unit, tail string) content {
	return func(w io.Writer, n int) error {
		each := max(64<<10/len(unit), 1)
		block := []byte(strings.Repeat(unit, each))
		_, err := io.WriteString(w, head)
		for ; n > 0 && err == nil; n -= each {
			_, err = w.Write(block[:min(n, each)*len(unit)])
		}
		if err == nil {
			_, err = io.WriteString(w, tail)
		}
		return err
	}
}

// numbered is repeated for units that must differ: unit is a format for a number.
func numbered(head, unit string) content {
	return func(w io.Writer, n int) error {
		buffered := bufio.NewWriter(w)
		_, err := buffered.WriteString(head)
		for i := 0; i < n && err == nil; i++ {
			_, err = fmt.Fprintf(buffered, unit, i)
		}
		return buffered.Flush() // which repeats any error
	}
}

// whole is for an input that is small, or only claims to be large.
func whole(build func(n int) string) content {
	return func(w io.Writer, n int) error {
		_, err := io.WriteString(w, build(n))
		return err
	}
}

func claiming(format string) content {
	return whole(func(n int) string { return fmt.Sprintf(format, n) })
}

func nested(head, opening, closing, tail string) content {
	return whole(func(n int) string { return head + strings.Repeat(opening, n) + strings.Repeat(closing, n) + tail })
}

// sparse is a file of n zero bytes after head, which takes no room on disk.
func sparse(head string) content {
	return func(w io.Writer, n int) error {
		if _, err := io.WriteString(w, head); err != nil {
			return err
		}
		return w.(*os.File).Truncate(int64(len(head) + n))
	}
}

func gzipped(c content) content {
	return func(w io.Writer, n int) error {
		packed := gzip.NewWriter(w)
		if err := c(packed, n); err != nil {
			return err
		}
		return packed.Close()
	}
}

// plus is for a limit that is enforced only some way past its figure.
func (c content) plus(extra int) content {
	return func(w io.Writer, n int) error { return c(w, n+extra) }
}

func uvarint(n int) string  { return string(binary.AppendUvarint(nil, uint64(n))) }
func uint32LE(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
func uint64LE(n int) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

const ggufStart = "GGUF\x03\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"

// ggufValue has one key, whose value opens with the given types and then claims a length of n.
func ggufValue(types ...int) content {
	return func(w io.Writer, n int) error {
		head := ggufStart + uint64LE(1) + uint64LE(1) + "k"
		for _, kind := range types {
			head += uint32LE(kind)
		}
		return sparse(head+uint64LE(n))(w, 8*n)
	}
}

// ggufArrays has n MiB of empty strings as they are held in memory, in arrays that each fit.
func ggufArrays(w io.Writer, n int) error {
	const items = 1 << 20 / 24
	if _, err := io.WriteString(w, ggufStart+uint64LE(1)+uint64LE(1)+"k"+uint32LE(9)+uint32LE(9)+uint64LE(n)); err != nil {
		return err
	}
	for range n {
		if _, err := io.WriteString(w, uint32LE(8)+uint64LE(items)); err != nil {
			return err
		}
		if _, err := w.(io.Seeker).Seek(8*items, io.SeekCurrent); err != nil {
			return err
		}
	}
	return nil
}

// parquetFooter is a file whose footer is a list of n one-byte items: structs, or else numbers.
func parquetFooter(listType string) content {
	return func(w io.Writer, n int) error {
		head := "\x29" + listType + uvarint(n)
		return repeated("PAR1"+head, "\x00", "\x00"+uint32LE(len(head)+n+1)+"PAR1")(w, n)
	}
}

// A parquetPage is the one data page of a file with one column of text.
type parquetPage struct {
	values, size     int
	repeated         bool
	encoding         format.Encoding
	dictionary, data string
}

func parquetFile(build func(n int) parquetPage) content {
	return func(w io.Writer, n int) error {
		p := build(n)
		var err error
		marshal := func(v any) string {
			data, failure := thrift.Marshal(new(thrift.CompactProtocol), v)
			if failure != nil {
				err = failure
			}
			return string(data)
		}
		pack := func(header format.PageHeader, data string, size int) string {
			packed, _ := parquet.Gzip.Encode(nil, []byte(data)) // it writes to memory
			header.UncompressedPageSize, header.CompressedPageSize = int32(min(max(size, len(data)), math.MaxInt32)), int32(len(packed))
			return marshal(&header) + string(packed)
		}
		var pages string
		if p.dictionary != "" {
			pages = pack(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: 1})},
				uint32LE(len(p.dictionary))+p.dictionary, 0)
		}
		pages += pack(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(p.values), Encoding: p.encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		})}, p.data, p.size)

		column := format.SchemaElement{Name: "prompt", Type: thrift.New(format.ByteArray), RepetitionType: thrift.New(format.Required)}
		if p.repeated {
			column.RepetitionType.V = format.Repeated
		}
		file := format.FileMetaData{
			Schema: []format.SchemaElement{{Name: "rows", NumChildren: thrift.New(int32(1))}, column},
			RowGroups: []format.RowGroup{{NumRows: int64(p.values), Columns: []format.ColumnChunk{{MetaData: format.ColumnMetaData{
				Type: format.ByteArray, PathInSchema: []string{column.Name}, Codec: format.Gzip, NumValues: int64(p.values),
				DataPageOffset: 4, TotalCompressedSize: int64(len(pages)),
			}}}}},
		}
		footer := marshal(&file)
		if err == nil {
			_, err = io.WriteString(w, "PAR1"+pages+footer+uint32LE(len(footer))+"PAR1")
		}
		return err
	}
}

// parquetRows has n rows of one text, which a dictionary holds once.
func parquetRows(textBytes int) content {
	return parquetFile(func(n int) parquetPage {
		return parquetPage{values: n, dictionary: strings.Repeat("a", textBytes), encoding: format.RLEDictionary, data: "\x00" + uvarint(2*n)}
	})
}

// parquetList has one row, with a list of n values.
func parquetList(n int) parquetPage {
	levels := func(runs string) string { return uint32LE(len(runs)) + runs }
	return parquetPage{values: n, repeated: true, data: levels("\x02\x00"+uvarint(2*(n-1))+"\x01") + levels(uvarint(2*n)+"\x01")}
}

func sparseFooter(w io.Writer, n int) error {
	if err := sparse("PAR1")(w, n); err != nil {
		return err
	}
	_, err := w.(io.WriterAt).WriteAt([]byte(uint32LE(n)+"PAR1"), int64(4+n))
	return err
}
