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
	// dictionaries, and a page of each of its columns. It does not go by the file's size, since
	// long prompts made of one repeated word pack into almost nothing.
	maxOpenPageBytes = 512 << 20
	// maxListValues bounds the sum of each column's longest list, which one row may hold all of.
	maxListValues = 4 * maxRowValues
	// pageValueBytes is about what a value takes in an open page, besides its text.
	pageValueBytes = 10
)

var (
	errPagesTooLarge = parquetLimitError(fmt.Sprintf("the Parquet pages of one row group unpack to more than the limit of %d MiB; write the file with smaller row groups",
		maxOpenPageBytes>>20))
	errListsTooLong = parquetLimitError(fmt.Sprintf("the longest lists of the Parquet columns hold more than the limit of %d values together; drop the columns that are not needed",
		maxListValues))
	errPageSize   = errors.New("a page is not of the size that it declares")
	errPageValues = errors.New("a page has more values than it declares")
)

// checkPages unpacks every page within the size that it declares, which the library does not.
// Unpacked, they must all fit in room.
func checkPages(file *parquet.File, room int64) error {
	leaves := leafColumns(file.Root())
	groups := file.Metadata().RowGroups
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxOpenPageBytes))
	if err != nil {
		return err
	}
	defer decoder.Close()
	c := pageChecker{fileRoom: room, zstd: decoder}
	for _, group := range groups {
		c.room = maxOpenPageBytes
		listValues := 0
		for i, leaf := range leaves {
			// The library unpacks all of a column as it does the first chunk.
			c.leaf, c.codec, c.rowValues, c.longestRow = leaf, groups[0].Columns[i].MetaData.Codec, 0, 0
			if err := c.chunk(file, &group.Columns[i].MetaData); err != nil {
				return err
			}
			if listValues += c.longestRow; listValues > maxListValues {
				return errListsTooLong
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
	// room is what the row group's open pages may still take, and fileRoom what all pages and the
	// rows made from them may.
	room, fileRoom int64
	// rowValues counts the values of the leaf's last row so far.
	rowValues, longestRow int
	// dictionary has the length of each text in the chunk's dictionary, and is nil before it.
	dictionary []uint32
	// These are reused from page to page.
	packed, plain bytes.Buffer
	levels        []byte
	indices       []int32
	zstd          *zstd.Decoder
}

func (c *pageChecker) chunk(file io.ReaderAt, chunk *format.ColumnMetaData) error {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	pages := bufio.NewReader(io.NewSectionReader(file, start, chunk.TotalCompressedSize))
	var open, largest int64
	c.dictionary = nil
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
		if min(values, header.CompressedPageSize, header.UncompressedPageSize, header.DataPageHeaderV2.V.NumNulls) < 0 {
			return errPageSize
		}
		size := int64(max(header.CompressedPageSize, header.UncompressedPageSize)) + pageValueBytes*int64(values)
		if size > c.room {
			return errPagesTooLarge
		}
		c.packed.Reset()
		if _, err := io.CopyN(&c.packed, pages, int64(header.CompressedPageSize)); err != nil {
			return err
		}
		implied, err := c.page(&header, c.packed.Bytes(), uint64(values))
		if err != nil {
			return err
		}
		switch size += implied; {
		case header.Type == format.DictionaryPage:
			c.room -= size
		case c.rowValues > int(values): // a row keeps every page that it spans
			open += size
		default:
			open = size
		}
		if largest = max(largest, open); largest > c.room {
			return errPagesTooLarge
		}
		if c.fileRoom -= size; c.fileRoom < 0 {
			return errDenseBytes
		}
	}
}

// page returns what checkValues does. Like the library, it may panic at a length that points outside the page.
func (c *pageChecker) page(header *format.PageHeader, data []byte, values uint64) (implied int64, err error) {
	var repetitions, definitions []byte
	encoding := header.DictionaryPageHeader.V.Encoding
	if isIndexed(encoding) { // older files say so of the dictionary itself
		encoding = format.Plain
	}
	packed := true
	if v2 := header.DataPageHeaderV2.V; header.Type == format.DataPageV2 {
		repetitions, data = data[:v2.RepetitionLevelsByteLength], data[v2.RepetitionLevelsByteLength:]
		definitions, data = data[:v2.DefinitionLevelsByteLength], data[v2.DefinitionLevelsByteLength:]
		encoding, packed = v2.Encoding, !v2.IsCompressed.Valid || v2.IsCompressed.V
	}
	if packed && c.codec != format.Uncompressed {
		const slack = 1 << 20 // the library allocates the declared size, but does not insist on it
		size := int(header.UncompressedPageSize)
		if data, err = c.unpack(data, size); err != nil {
			return 0, err
		}
		if size > len(repetitions)+len(definitions)+len(data)+slack {
			return 0, errPageSize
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
	if !runsFit(repetitions, bits.Len(uint(c.leaf.MaxRepetitionLevel())), values) ||
		!runsFit(definitions, bits.Len(uint(c.leaf.MaxDefinitionLevel())), values) {
		return 0, errPageValues
	}
	if err := c.countRowValues(repetitions, int(values)); err != nil {
		return 0, err
	}
	if implied, err = checkValues(c.leaf.Type(), encoding, data, values); err != nil {
		return 0, err
	}
	return implied, c.chargeRepeats(header.Type, encoding, data, int(values))
}

// chargeRepeats counts a dictionary's text once for each use, since each row gets a copy.
func (c *pageChecker) chargeRepeats(page format.PageType, encoding format.Encoding, data []byte, values int) (err error) {
	switch kind := c.leaf.Type(); {
	case kind.Kind() == parquet.FixedLenByteArray && isIndexed(encoding):
		c.fileRoom -= int64(values) * int64(max(kind.Length(), 0))
	case kind.Kind() != parquet.ByteArray:
	case page == format.DictionaryPage && (encoding != format.Plain || c.dictionary != nil):
		return errors.New("a column has two dictionaries, or one that is not plain")
	case page == format.DictionaryPage:
		for c.dictionary = []uint32{}; len(c.dictionary) < values && len(data) > 0; {
			var text []byte
			text, data = cutSized(data)
			c.dictionary = append(c.dictionary, uint32(len(text)))
		}
	case isIndexed(encoding):
		if c.indices, err = new(rle.DictionaryEncoding).DecodeInt32(c.indices, data); err != nil {
			return err
		}
		for _, i := range c.indices[:min(values, len(c.indices))] {
			if uint(i) < uint(len(c.dictionary)) { // the last run may be padded with anything
				c.fileRoom -= int64(c.dictionary[i])
			}
		}
	}
	return nil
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
		c.longestRow = max(c.longestRow, c.rowValues)
	}
	return nil
}

// cutLevels takes a list of levels off the front of a page. It returns them if they are runs.
func cutLevels(data []byte, encoding format.Encoding) (runs, rest []byte) {
	if runs, rest = cutSized(data); encoding != format.RLE {
		return nil, rest
	}
	return runs, rest
}

// cutSized takes off the bytes that follow their own length.
func cutSized(data []byte) (sized, rest []byte) {
	const lengthSize = 4
	end := lengthSize + int(binary.LittleEndian.Uint32(data))
	return data[lengthSize:end], data[end:]
}

func (c *pageChecker) unpack(packed []byte, size int) ([]byte, error) {
	if len(packed) == 0 {
		return nil, nil
	}
	const maxBlockExpansion = 255 // of LZ4; Snappy's is less
	c.plain.Reset()
	block := func() []byte {
		size = min(size, maxBlockExpansion*len(packed))
		c.plain.Grow(size)
		return c.plain.AvailableBuffer()[:size]
	}
	var stream io.Reader
	switch c.codec {
	case format.Snappy:
		plain := block()
		if n, err := snappy.DecodedLen(packed); err != nil || n > len(plain) {
			return nil, errPageSize
		}
		return snappy.Decode(plain, packed)
	case format.Lz4Raw: // at any damage, the library doubles its buffer without end
		plain := block()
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
		if err := c.zstd.Reset(bytes.NewReader(packed)); err != nil {
			return nil, err
		}
		stream = c.zstd
	default:
		return nil, parquetLimitError(fmt.Sprintf("Parquet's %s compression cannot be read; write the file with Snappy or Zstandard", c.codec))
	}
	n, err := c.plain.ReadFrom(io.LimitReader(stream, int64(size)+1))
	if n > int64(size) {
		return nil, errPageSize
	}
	return c.plain.Bytes(), err
}
