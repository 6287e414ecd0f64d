package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// file encodes a header and then fields. An int is a type's number, and a string has its length first.
func file(version uint32, entries uint64, fields ...any) []byte {
	out := []byte(Magic)
	for _, field := range append([]any{version, uint64(0), entries}, fields...) {
		switch v := field.(type) {
		case int:
			field = uint32(v)
		case string:
			out, field = binary.LittleEndian.AppendUint64(out, uint64(len(v))), []byte(v)
		}
		out, _ = binary.Append(out, binary.LittleEndian, field)
	}
	return out
}

func sample(version uint32) []byte {
	return file(version, 8,
		"byte", typeUint8, uint8(255), "short", typeInt16, int16(-2), "long", typeInt64, int64(-3),
		"flag", typeBool, true, "double", typeFloat64, 0.25,
		"scores", typeArray, typeFloat32, uint64(2), float32(0.5), float32(-1),
		"tokens", typeArray, typeString, uint64(2), "", "é",
		"nested", typeArray, typeArray, uint64(1), typeInt32, uint64(1), int32(-4))
}

func TestRead(t *testing.T) {
	want := Metadata{
		"byte": int64(255), "short": int64(-2), "long": int64(-3), "flag": true, "double": 0.25,
		"scores": []float64{0.5, -1}, "tokens": []string{"", "é"}, "nested": []any{[]int64{-4}},
	}
	for _, version := range []uint32{2, 3} {
		weights := bytes.NewReader(make([]byte, 1<<20))
		got, err := Read(io.MultiReader(bytes.NewReader(sample(version)), weights))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(err, diff)
		}
		if read := weights.Size() - int64(weights.Len()); read > 64<<10 {
			t.Errorf("read %d bytes of weights", read)
		}
	}
}

func TestStringLongerThanTheBuffer(t *testing.T) {
	want := strings.Repeat("abc", 50_000)
	metadata, err := Read(bytes.NewReader(file(3, 1, "k", typeString, want)))
	if got, _ := Get(metadata, "k", ""); got != want {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	if _, err := Get(metadata, "k", false); err == nil {
		t.Error("a string passed for a bool")
	}
}

func TestEveryCutIsReported(t *testing.T) {
	whole := sample(3)
	for length := range whole {
		if _, err := Read(bytes.NewReader(whole[:length])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes: got %v", length, err)
		}
	}
}

func TestBadFiles(t *testing.T) {
	const absurd = uint64(1) << 63
	nested := []any{"k", typeArray}
	for range 10 {
		nested = append(nested, typeArray, uint64(1))
	}
	for want, data := range map[string][]byte{
		"not a GGUF":                  []byte("version https://git-lfs"),
		"version 1":                   file(1, 0),
		"big-endian":                  file(3<<24, 0),
		"entries; the limit":          file(3, absurd),
		"bytes; the limit is 65535":   file(3, 1, absurd),
		"bytes; the limit is 6710886": file(3, 1, "k", typeString, absurd),
		"items; the limit":            file(3, 1, "k", typeArray, typeUint64, absurd),
		"MiB":                         file(3, 1, "k", typeArray, typeString, uint64(maxArrayItems)),
		"cut short":                   file(3, 1, "k", typeArray, typeUint8, uint64(maxArrayItems)),
		"nested":                      file(3, 1, nested...),
		"unknown type of value 13":    file(3, 1, "k", 13),
		"repeated":                    file(3, 2, "k", typeBool, true, "k", typeBool, true),
	} {
		if _, err := Read(bytes.NewReader(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(3))
	f.Fuzz(func(t *testing.T, data []byte) {
		if metadata, err := Read(bytes.NewReader(data)); (err == nil) == (metadata == nil) {
			t.Errorf("got %v and %v", metadata, err)
		}
	})
}
