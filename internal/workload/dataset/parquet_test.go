package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

func parquetCodecs() []compress.Codec {
	return []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw}
}

func TestParquetReadsEveryCodecAndPageVersion(t *testing.T) {
	type row struct {
		Prompt string   `parquet:"prompt,optional,dict"`
		Tags   []string `parquet:"tags,list"`
		// Each of these has an encoding that declares sizes of its own.
		Sorted string   `parquet:"sorted,delta"`
		Number int64    `parquet:"number,delta"`
		ID     [16]byte `parquet:"id,delta"`
		Flag   bool     `parquet:"flag,optional"`
	}
	written := make([]row, 300)
	for i := range written {
		written[i] = row{fmt.Sprint("question ", i/20), make([]string, i%4), fmt.Sprint("key ", i*i), int64(i * i), [16]byte{byte(i)}, i%3 == 0}
	}
	for _, codec := range parquetCodecs() {
		for version := 1; version <= 2; version++ {
			var file bytes.Buffer
			if err := parquet.Write(&file, written, parquet.Compression(codec), parquet.DataPageVersion(version),
				parquet.PageBufferSize(256<<(8*(version-1))), parquet.MaxRowsPerRowGroup(200)); err != nil {
				t.Fatal(err)
			}
			if set, err := openText(t, file.String(), Options{}); err != nil || set.Len() != len(written) {
				t.Errorf("%s, version %d, was not read whole: %v", codec, version, err)
			}
		}
	}
}

func TestParquetIsRefusedBeforeWhatItDeclaresIsAllocated(t *testing.T) {
	const page = "\x02\x00\x00\x00\x02\x01" + "\x02\x00\x00\x00hi" // one level, and one text
	huge := string(binary.AppendUvarint(nil, math.MaxInt32))
	plain := func(size, values int32, data string) string {
		return onePageParquet(t, format.Uncompressed, size, values, data)
	}
	if got := spell(t, mustOpen(t, plain(int32(len(page)), 1, page), Options{})); len(got) != 1 || got[0] != "hi" {
		t.Fatalf("the sound file gives %q", got)
	}
	type listRow struct {
		IDs []bool `parquet:"ids,list"`
	}
	var wide bytes.Buffer
	if err := parquet.Write(&wide, []listRow{{make([]bool, maxRowValues+1)}}); err != nil {
		t.Fatal(err)
	}
	coded := func(kind format.Type, encoding format.Encoding, values int32, data string) string {
		levels := string(binary.AppendUvarint(nil, 2*uint64(values))) + "\x01"
		data = string(binary.LittleEndian.AppendUint32(nil, uint32(len(levels)))) + levels + data
		return pagesParquet(t, testColumn{kind: kind, encoding: encoding, size: int32(len(data)), values: values, data: data})
	}
	deltas := func(lengths ...int32) string {
		data, _ := new(delta.BinaryPackedEncoding).EncodeInt32(nil, lengths) // it cannot fail
		return string(data)
	}
	const texts, textBytes = 20_000, 30_000
	shared, own := slices.Repeat([]int32{textBytes}, texts), make([]int32, texts)
	shared[0], own[0] = 0, textBytes
	manyDeltas := "\x80\x01\x04" + string(binary.AppendUvarint(nil, 1<<26)) + "\x00"
	flat := append(nestedGroups(1), make([]format.SchemaElement, maxColumns)...)
	type refusal struct{ content, want string }
	cases := map[string]refusal{
		"long list":         {withFooter("", "\x29\xfc"+huge), "damaged"},
		"deep footer":       {withFooter("", strings.Repeat("\xfc", 1<<20)), "nested too deeply"},
		"many entries":      {withFooter("", "\x29\xfc"+huge+strings.Repeat("\x00", maxThriftStructs)), "over the limit of 64 MiB or 1000000 entries"},
		"deep schema":       {withFooter("", marshalThrift(t, &format.FileMetaData{Schema: nestedGroups(5000)})), "limit of 200 levels"},
		"large page":        {plain(math.MaxInt32, 1, page), "limit of 512 MiB"},
		"many values":       {plain(int32(len(page)), math.MaxInt32, page), "limit of 512 MiB"},
		"long run":          {plain(int32(len(page)), 1, "\x06\x00\x00\x00\xfe\xff\xff\xff\x0f\x01"), "more values than it declares"},
		"wide row":          {wide.String(), `the column "ids" holds more than the limit of 1000000 values`},
		"many deltas":       {coded(format.Int64, format.DeltaBinaryPacked, 1, manyDeltas), "more values than it declares"},
		"many lengths":      {coded(format.ByteArray, format.DeltaLengthByteArray, 1, manyDeltas), "more values than it declares"},
		"many suffixes":     {coded(format.ByteArray, format.DeltaByteArray, 3, deltas(0, 5, 1)+manyDeltas), "more values than it declares"},
		"long prefix":       {coded(format.ByteArray, format.DeltaByteArray, 1, deltas(1<<30)+deltas(0)), "limit of 512 MiB"},
		"shared prefixes":   {coded(format.ByteArray, format.DeltaByteArray, texts, deltas(shared...)+deltas(own...)+strings.Repeat("a", textBytes)), "limit of 512 MiB"},
		"wide values":       {coded(format.FixedLenByteArray, format.ByteStreamSplit, 20_000, ""), "limit of 512 MiB"},
		"run of booleans":   {coded(format.Boolean, format.RLE, 1, "\x06\x00\x00\x00\xfe\xff\xff\xff\x0f\x01"), "more values than it declares"},
		"many columns":      {withFooter("", marshalThrift(t, &format.FileMetaData{Schema: flat})), "limit of 10000 columns"},
		"empty chunks":      {withFooter("", "\x49\x1c\x19\xfc\xc0\x9a\x0c"+strings.Repeat("\x00", 200_002)), "too short for its row groups"},
		"many items":        {withFooter("", "\x29\xf3"+huge+strings.Repeat("\x00", maxThriftItems)), "over the limit of 64 MiB or 1000000 entries"},
		"long lists":        {pagesParquet(t, slices.Repeat([]testColumn{longList()}, 5)...), "limit of 4000000 values together"},
		"negative nulls":    {pagesParquet(t, testColumn{kind: format.ByteArray, values: 1, nulls: -1 << 26}), "not of the size that it declares"},
		"row of many pages": {pagesParquet(t, testColumn{kind: format.ByteArray, repeated: true, size: 300 << 20, values: 1, copies: 1, data: page[:6] + page}), "limit of 512 MiB"},
		"damaged LZ4":       {onePageParquet(t, format.Lz4Raw, 100, 1, "\x10a\xff\xff"), "damaged"},
	}
	for _, codec := range parquetCodecs()[1:] {
		bomb, err := codec.Encode(nil, []byte(page+strings.Repeat("\x00", 1<<20)))
		if err != nil {
			t.Fatal(err)
		}
		cases["bomb of "+codec.String()] = refusal{onePageParquet(t, codec.CompressionCodec(), int32(len(page)), 1, string(bomb)), "damaged"}
		cases["boast of "+codec.String()] = refusal{onePageParquet(t, codec.CompressionCodec(), 100<<20, 1, string(bomb)), "not of the size that it declares"}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := openText(t, c.content, Options{})
			runtime.ReadMemStats(&after)
			checkError(t, err, c.want)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
				t.Errorf("refusing it allocated %d MiB", allocated>>20)
			}
		})
	}
}

func nestedGroups(depth int) []format.SchemaElement {
	groups := make([]format.SchemaElement, depth)
	for i := range groups {
		groups[i] = format.SchemaElement{Name: "group", NumChildren: thrift.New[int32](1)}
	}
	return groups
}

// onePageParquet builds a file of one optional text, whose page declares the given size and values.
func onePageParquet(t *testing.T, codec format.CompressionCodec, size, values int32, data string) string {
	t.Helper()
	return pagesParquet(t, testColumn{kind: format.ByteArray, codec: codec, size: size, values: values, data: data})
}

// A testColumn has one page, and any copies of it.
type testColumn struct {
	kind                format.Type
	codec               format.CompressionCodec
	encoding            format.Encoding
	repeated            bool
	rows                int64 // of the first column, if not one
	size, values, nulls int32
	copies              int
	data                string
}

// longList is one row with as many values as it may have.
func longList() testColumn {
	rest := string(binary.AppendUvarint(nil, 2*(maxRowValues-1))) + "\x01"
	data := "\x06\x00\x00\x00\x02\x00" + rest + "\x06\x00\x00\x00\x02\x01" + rest + "\x00" + rest[:len(rest)-1]
	return testColumn{kind: format.Int32, encoding: format.RLEDictionary, repeated: true, size: int32(len(data)), values: maxRowValues, data: data}
}

func pagesParquet(t *testing.T, columns ...testColumn) string {
	t.Helper()
	file := format.FileMetaData{NumRows: 1, Schema: nestedGroups(1), RowGroups: []format.RowGroup{{NumRows: max(columns[0].rows, 1)}}}
	file.Schema[0].NumChildren.V = int32(len(columns))
	var pages string
	for i, c := range columns {
		header := format.PageHeader{
			Type: format.DataPage, UncompressedPageSize: c.size, CompressedPageSize: int32(len(c.data)),
			DataPageHeader: thrift.New(format.DataPageHeader{NumValues: c.values, Encoding: c.encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE}),
		}
		if c.nulls != 0 {
			header.Type, header.DataPageHeaderV2 = format.DataPageV2, thrift.New(format.DataPageHeaderV2{NumValues: c.values, NumNulls: c.nulls})
		}
		page := strings.Repeat(marshalThrift(t, &header)+c.data, 1+c.copies)
		element := format.SchemaElement{
			Name: "prompt" + strings.Repeat("x", i), Type: thrift.New(c.kind), TypeLength: thrift.New[int32](math.MaxInt16), RepetitionType: thrift.New(format.Optional),
		}
		if c.repeated {
			element.RepetitionType.V = format.Repeated
		}
		file.Schema = append(file.Schema, element)
		file.RowGroups[0].Columns = append(file.RowGroups[0].Columns, format.ColumnChunk{MetaData: format.ColumnMetaData{
			Type: c.kind, PathInSchema: []string{element.Name}, Codec: c.codec, NumValues: 1,
			DataPageOffset: int64(len(parquetMagic) + len(pages)), TotalCompressedSize: int64(len(page)),
		}})
		pages += page
	}
	return withFooter(pages, marshalThrift(t, &file))
}

func withFooter(pages, footer string) string {
	return parquetMagic + pages + footer + string(binary.LittleEndian.AppendUint32(nil, uint32(len(footer)))) + parquetMagic
}

func marshalThrift(t *testing.T, v any) string {
	t.Helper()
	data, err := thrift.Marshal(new(thrift.CompactProtocol), v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
