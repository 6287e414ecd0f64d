package dataset

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

const (
	// maxOpenPageBytes bounds the pages that are unpacked at once: a row group's
	// dictionaries, and a page of each of its columns.
	maxOpenPageBytes = 512 << 20
	// pageValueBytes is about what a value takes in an open page, besides its text.
	pageValueBytes = 10
)

var (
	errPagesTooLarge = parquetLimitError(fmt.Sprintf("the Parquet pages of one row group unpack to more than the limit of %d MiB; write the file with smaller row groups",
		maxOpenPageBytes>>20))
	errPageSize   = errors.New("a page is not of the size that it declares")
	errPageValues = errors.New("a page has more values than it declares")
)

// checkPages unpacks every page within the size that it declares, which the library does not.
func checkPages(file *parquet.File) error {
	leaves := leafColumns(file.Root())
	groups := file.Metadata().RowGroups
	var c pageChecker
	for _, group := range groups {
		c.room = maxOpenPageBytes
		for i, leaf := range leaves {
			// The library unpacks all of a column as it does the first chunk.
			c.leaf, c.codec = leaf, groups[0].Columns[i].MetaData.Codec
			if err := c.chunk(file, &group.Columns[i].MetaData); err != nil {
				return err
			}
		}
	}
	return nil
}

func leafColumns(c *parquet.Column) (leaves []*parquet.Column) {
	if c.Leaf() {
		return []*parquet.Column{c}
	}
	for _, child := range c.Columns() {
		leaves = append(leaves, leafColumns(child)...)
	}
	return leaves
}

type pageChecker struct {
	leaf  *parquet.Column
	codec format.CompressionCodec
	// room is what the row group has left of maxOpenPageBytes.
	room int64
	// rowValues counts the values of the leaf's last row so far.
	rowValues int
	// These are reused from page to page.
	packed, plain bytes.Buffer
	levels        []byte
}

func (c *pageChecker) chunk(file io.ReaderAt, chunk *format.ColumnMetaData) error {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	pages := bufio.NewReader(io.NewSectionReader(file, start, chunk.TotalCompressedSize))
	var largest int64
	for {
		if _, err := pages.Peek(1); errors.Is(err, io.EOF) {
			c.room -= largest
			return nil
		}
		var header format.PageHeader
		if err := readThrift(pages, &header); err != nil {
			return err
		}
		values := max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues, header.DictionaryPageHeader.V.NumValues)
		if min(values, header.CompressedPageSize, header.UncompressedPageSize) < 0 {
			return errPageSize
		}
		size := int64(max(header.CompressedPageSize, header.UncompressedPageSize)) + pageValueBytes*int64(values)
		if header.Type == format.DictionaryPage {
			c.room -= size
		} else {
			largest = max(largest, size)
		}
		if largest > c.room {
			return errPagesTooLarge
		}
		c.packed.Reset()
		if _, err := io.CopyN(&c.packed, pages, int64(header.CompressedPageSize)); err != nil {
			return err
		}
		if err := c.page(&header, c.packed.Bytes(), uint64(values)); err != nil {
			return err
		}
	}
}

// page, like the library, may panic at a length that points outside the page.
func (c *pageChecker) page(header *format.PageHeader, data []byte, values uint64) (err error) {
	var repetitions, definitions []byte
	var encoding format.Encoding
	packed := true
	if v2 := header.DataPageHeaderV2.V; header.Type == format.DataPageV2 {
		repetitions, data = data[:v2.RepetitionLevelsByteLength], data[v2.RepetitionLevelsByteLength:]
		definitions, data = data[:v2.DefinitionLevelsByteLength], data[v2.DefinitionLevelsByteLength:]
		encoding, packed = v2.Encoding, !v2.IsCompressed.Valid || v2.IsCompressed.V
	}
	if packed && len(data) > 0 {
		if data, err = c.unpack(data, int(header.UncompressedPageSize)); err != nil {
			return err
		}
	}
	if v1 := header.DataPageHeader.V; header.Type == format.DataPage {
		if c.leaf.MaxRepetitionLevel() > 0 {
			repetitions, data = cutLevels(data, v1.RepetitionLevelEncoding)
		}
		if c.leaf.MaxDefinitionLevel() > 0 {
			definitions, data = cutLevels(data, v1.DefinitionLevelEncoding)
		}
		encoding = v1.Encoding
	}
	indexed := len(data) > 0 && (encoding == format.RLEDictionary || encoding == format.PlainDictionary) //nolint:staticcheck // older files have it
	if !runsFit(repetitions, bits.Len(uint(c.leaf.MaxRepetitionLevel())), values) ||
		!runsFit(definitions, bits.Len(uint(c.leaf.MaxDefinitionLevel())), values) ||
		indexed && !runsFit(data[1:], int(data[0]), values) {
		return errPageValues
	}
	return c.countRowValues(repetitions, int(values))
}

// countRowValues finds a list that is too long for a row, which the library would build whole.
func (c *pageChecker) countRowValues(repetitions []byte, values int) (err error) {
	if c.leaf.MaxRepetitionLevel() == 0 {
		return nil
	}
	runs := rle.Encoding{BitWidth: bits.Len(uint(c.leaf.MaxRepetitionLevel()))}
	if c.levels, err = runs.DecodeLevels(c.levels, repetitions); err != nil {
		return err
	}
	for _, level := range c.levels[:min(values, len(c.levels))] {
		if level == 0 { // a new row
			c.rowValues = 0
		}
		if c.rowValues++; c.rowValues > maxRowValues {
			return parquetLimitError(fmt.Sprintf("a row of the column %s holds more than the limit of %d values", quote(c.leaf.Path()[0]), maxRowValues))
		}
	}
	return nil
}

// cutLevels takes a list of levels off the front of a page. It returns them if they are runs.
func cutLevels(data []byte, encoding format.Encoding) (runs, rest []byte) {
	const lengthSize = 4
	end := lengthSize + int(binary.LittleEndian.Uint32(data))
	if encoding != format.RLE {
		return nil, data[end:]
	}
	return data[lengthSize:end], data[end:]
}

// runsFit reports whether runs of values, each width bits wide, hold no more than they should.
func runsFit(runs []byte, width int, values uint64) bool {
	const padding = 1 << 12 // some writers fill up their last block
	left := values + padding
	for len(runs) > 0 {
		head, n := binary.Uvarint(runs)
		if n <= 0 || head>>1 > left {
			return false
		}
		count, size := head>>1, uint64(width+7)/8
		if head&1 == 1 { // groups of eight, written out
			count, size = 8*count, count*uint64(width)
		}
		if count > left {
			return false
		}
		if count == 0 {
			size = 0
		}
		left, runs = left-count, runs[min(uint64(n)+size, uint64(len(runs))):]
	}
	return true
}

func (c *pageChecker) unpack(packed []byte, size int) ([]byte, error) {
	c.plain.Reset()
	var stream io.Reader
	switch c.codec {
	case format.Snappy:
		if n, err := snappy.DecodedLen(packed); err != nil || n > size {
			return nil, errPageSize
		}
		c.plain.Grow(size)
		return snappy.Decode(c.plain.AvailableBuffer()[:size], packed)
	case format.Lz4Raw: // at any damage, the library doubles its buffer without end
		c.plain.Grow(size)
		plain := c.plain.AvailableBuffer()[:size]
		n, err := lz4.UncompressBlock(packed, plain)
		return plain[:max(n, 0)], err
	case format.Gzip:
		r, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		stream = r
	case format.Brotli:
		stream = brotli.NewReader(bytes.NewReader(packed))
	case format.Zstd:
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		c.plain.Grow(size)
		return r.DecodeAll(packed, c.plain.AvailableBuffer())
	case format.Uncompressed:
		return packed, nil
	default:
		return nil, parquetLimitError(fmt.Sprintf("Parquet's %s compression cannot be read; write the file with Snappy or Zstandard", c.codec))
	}
	n, err := c.plain.ReadFrom(io.LimitReader(stream, int64(size)+1))
	if n > int64(size) {
		return nil, errPageSize
	}
	return c.plain.Bytes(), err
}
