package dataset

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

func TestRowsAreBoundedByTheSizeOfTheFile(t *testing.T) {
	const rows, dense = 50_000, "limit of 4000000 rows and one for each of its bytes"
	var nulls bytes.Buffer
	if err := parquet.Write(&nulls, make([]struct {
		Prompt *string `parquet:"prompt"`
	}, rows)); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		content string
		seen    int64 // rows taken as read already, since the real number would make this slow
		want    string
	}{
		"plain":            {strings.Repeat("a\n", rows), freeRows, ""},
		"within its share": {gzipped(strings.Repeat("a\n", rows)), freeRows - rows, ""},
		"lines":            {gzipped(strings.Repeat("a\n", rows)), freeRows, dense},
		"blank lines":      {gzipped("a" + strings.Repeat("\n", rows)), freeRows, dense},
		"blank cells":      {gzipped("prompt,n\na,1\n" + strings.Repeat(",\n", rows)), freeRows, dense},
		"headers":          {gzipped("prompt,n\na,1\n" + strings.Repeat("prompt,n\n", rows)), freeRows, dense},
		"skipped rows":     {gzipped(strings.Repeat("{}\n", rows)), freeRows, dense},
		"Parquet, at once": {pagesParquet(t, testColumn{kind: format.ByteArray, rows: 2 * freeRows, data: "\x00\x00\x00\x00"}), 0, "the file unpacks to more than the " + dense},
		"Parquet":          {nulls.String(), freeRows, dense},
		"too many in all":  {"a\nb\n", maxRows, "limit of 100000000 rows"},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := newLoader(t.Context(), ".", Options{}.withDefaults("data"))
			if err != nil {
				t.Fatal(err)
			}
			defer l.rows.close()
			defer l.index.close()
			l.file.source, l.seen = strings.NewReader(c.content), c.seen
			if err = l.read(bufio.NewReader(&l.file)); c.want != "" {
				checkError(t, err, c.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestParquetTextCountsOnceForEachRow(t *testing.T) {
	type row struct {
		Unused string `parquet:"unused,dict"`
	}
	var file bytes.Buffer
	w := parquet.NewGenericWriter[row](&file, parquet.Compression(&parquet.Zstd),
		parquet.SkipPageBounds("unused"), parquet.DataPageStatistics(false))
	text := []row{{strings.Repeat("a", 1<<20)}}
	for range 20 {
		if _, err := w.Write(text); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	opened, err := parquet.OpenFile(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	if err := checkPages(opened, 22<<20); err != nil {
		t.Errorf("with room: %v", err)
	}
	checkError(t, checkPages(opened, 19<<20), "the file unpacks to more than the limit of 64 GiB and 1000 times its size")
}

func TestParquetThatPacksWellIsNotRefused(t *testing.T) {
	prompt := "\x02\x00\x00\x00\x02\x01" + string(binary.LittleEndian.AppendUint32(nil, 160<<20)) + strings.Repeat("a", 160<<20)
	packed, err := parquet.Zstd.Encode(nil, []byte(prompt))
	if err != nil {
		t.Fatal(err)
	}
	padding := longList()
	padding.copies = 24
	for name, column := range map[string]testColumn{
		"a large page of repeated text": {kind: format.ByteArray, codec: format.Zstd, size: int32(len(prompt)), values: 1, data: string(packed)},
		"lists of padding":              padding,
	} {
		// Only the check is run, since reading the rows takes seconds.
		content := strings.NewReader(pagesParquet(t, column))
		file, err := parquet.OpenFile(content, content.Size())
		if err == nil {
			err = checkPages(file, freeBytes)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
