package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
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
	}
	written := make([]row, 300)
	for i := range written {
		written[i] = row{fmt.Sprint("question ", i/20), make([]string, i%4)}
	}
	for _, codec := range parquetCodecs() {
		for version := 1; version <= 2; version++ {
			var file bytes.Buffer
			if err := parquet.Write(&file, written, parquet.Compression(codec), parquet.DataPageVersion(version),
				parquet.PageBufferSize(256), parquet.MaxRowsPerRowGroup(200)); err != nil {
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
	type refusal struct{ content, want string }
	cases := map[string]refusal{
		"long list":    {withFooter("", "\x29\xfc"+huge), "damaged"},
		"deep footer":  {withFooter("", strings.Repeat("\xfc", 1<<20)), "nested too deeply"},
		"many entries": {withFooter("", "\x29\xfc"+huge+strings.Repeat("\x00", maxThriftStructs)), "over the limit of 64 MiB or 1000000 entries"},
		"deep schema":  {withFooter("", marshalThrift(t, &format.FileMetaData{Schema: nestedGroups(5000)})), "limit of 200 levels"},
		"large page":   {plain(math.MaxInt32, 1, page), "limit of 512 MiB"},
		"many values":  {plain(int32(len(page)), math.MaxInt32, page), "limit of 512 MiB"},
		"long run":     {plain(int32(len(page)), 1, "\x06\x00\x00\x00\xfe\xff\xff\xff\x0f\x01"), "more values than it declares"},
		"wide row":     {wide.String(), `the column "ids" holds more than the limit of 1000000 values`},
		"damaged LZ4":  {onePageParquet(t, format.Lz4Raw, 100, 1, "\x10a\xff\xff"), "damaged"},
	}
	for _, codec := range parquetCodecs()[1:] {
		bomb, err := codec.Encode(nil, []byte(page+strings.Repeat("\x00", 1<<20)))
		if err != nil {
			t.Fatal(err)
		}
		cases["bomb of "+codec.String()] = refusal{onePageParquet(t, codec.CompressionCodec(), int32(len(page)), 1, string(bomb)), "damaged"}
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
	page := marshalThrift(t, &format.PageHeader{
		Type: format.DataPage, UncompressedPageSize: size, CompressedPageSize: int32(len(data)),
		DataPageHeader: thrift.New(format.DataPageHeader{NumValues: values, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE}),
	}) + data
	return withFooter(page, marshalThrift(t, &format.FileMetaData{
		NumRows: 1,
		Schema:  append(nestedGroups(1), format.SchemaElement{Name: "prompt", Type: thrift.New(format.ByteArray), RepetitionType: thrift.New(format.Optional)}),
		RowGroups: []format.RowGroup{{NumRows: 1, Columns: []format.ColumnChunk{{MetaData: format.ColumnMetaData{
			Type: format.ByteArray, PathInSchema: []string{"prompt"}, Codec: codec, NumValues: 1,
			DataPageOffset: int64(len(parquetMagic)), TotalCompressedSize: int64(len(page)),
		}}}}},
	}))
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
