package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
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

func TestBadParquet(t *testing.T) {
	const page = "\x02\x00\x00\x00\x02\x01" + "\x02\x00\x00\x00hi" // one level, and one text
	if got := spell(t, mustOpen(t, onePageParquet(t, page, 1), Options{})); len(got) != 1 || got[0] != "hi" {
		t.Fatalf("the sound file gives %q", got)
	}
	for name, c := range map[string]struct{ content, want string }{
		"too large":       {onePageParquet(t, page, maxParquetBytes+1), "limit of 64 GiB"},
		"levels cut off":  {onePageParquet(t, page[:5], 1), "row 1: …damaged"},
		"text cut off":    {onePageParquet(t, page[:8], 1), "row 1: …damaged"},
		"an empty footer": {withFooter("", "\x00"), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := openText(t, c.content, Options{})
			checkError(t, err, c.want)
		})
	}
}

func TestAPanicOfTheParquetLibraryIsAnError(t *testing.T) {
	checkError(t, guardParquet(func() error { panic("index out of range") }), "damaged…index out of range")
}

// onePageParquet builds a file of one optional text, whose row group declares the given size.
func onePageParquet(t *testing.T, data string, groupBytes int64) string {
	t.Helper()
	page := marshalThrift(t, &format.PageHeader{
		Type: format.DataPage, UncompressedPageSize: int32(len(data)), CompressedPageSize: int32(len(data)),
		DataPageHeader: thrift.New(format.DataPageHeader{NumValues: 1, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE}),
	}) + data
	chunk := format.ColumnMetaData{
		Type: format.ByteArray, PathInSchema: []string{"prompt"}, NumValues: 1,
		DataPageOffset: int64(len(parquetMagic)), TotalCompressedSize: int64(len(page)),
	}
	return withFooter(page, marshalThrift(t, &format.FileMetaData{
		NumRows: 1,
		Schema: []format.SchemaElement{
			{Name: "root", NumChildren: thrift.New[int32](1)},
			{Name: "prompt", Type: thrift.New(format.ByteArray), RepetitionType: thrift.New(format.Optional)},
		},
		RowGroups: []format.RowGroup{{NumRows: 1, TotalByteSize: groupBytes, Columns: []format.ColumnChunk{{MetaData: chunk}}}},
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
