package sse_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"tokenmeter/internal/wire/sse"
)

// scan returns each event as NAME|DATA.
func scan(pieces ...[]byte) ([]string, error) {
	var scanner sse.Scanner
	var events []string
	emit := func(e sse.Event) error {
		events = append(events, e.Name+"|"+string(e.Data))
		return nil
	}
	for _, piece := range pieces {
		if err := scanner.Write(piece, emit); err != nil {
			return events, err
		}
	}
	err := scanner.Flush(emit)
	return events, err
}

var streams = []struct {
	name, stream string
	want         []string
}{
	{"LF", "data: a\n\ndata: b\n\n", []string{"|a", "|b"}},
	{"CRLF is one line end", "data: a\r\ndata: b\r\n\r\n", []string{"|a\nb"}},
	{"CR", "data: a\r\rdata: b\r\r", []string{"|a", "|b"}},
	{"LF then CR is two", "data: a\n\rdata: b\r\n\n", []string{"|a", "|b"}},
	{"one space is dropped", "data:a\n\ndata:  b: c \n\n", []string{"|a", "| b: c "}},
	{"empty data", "data\n\ndata:\ndata:\n\n", []string{"|", "|\n"}},
	{"comments and other fields", ":\n\n: data: no\nid: 1\nretry: 5\nData: no\n data: no\n\n", nil},
	{"a name lasts one event", "event: x\ndata: a\n\ndata: b\n\nevent: y\n\ndata: c\n\n", []string{"x|a", "|b", "|c"}},
	{"a byte order mark only at the start", "\ufeffdata: €\n\n\ufeffdata: b\n\n", []string{"|€"}},
	{"error field", "error: {}\n\n", []string{"error|{}"}},
	{"no last blank line", "data: a\ndata: b", []string{"|a\nb"}},
	{"line end at a search block's edge", "data:" + strings.Repeat("z", 506) + "\r\ndata:b\r\r", []string{"|" + strings.Repeat("z", 506) + "\nb"}},
}

func TestEverySplit(t *testing.T) {
	for _, c := range streams {
		t.Run(c.name, func(t *testing.T) {
			stream := []byte(c.stream)
			splits := [][][]byte{slices.Collect(slices.Chunk(stream, 1))}
			for at := range stream {
				splits = append(splits, [][]byte{stream[:at], nil, stream[at:]})
			}
			for _, pieces := range splits {
				if got, err := scan(pieces...); err != nil || !slices.Equal(got, c.want) {
					t.Fatalf("%q gave %q, %v; want %q", pieces, got, err, c.want)
				}
			}
		})
	}
}

func TestLimitIsPerEvent(t *testing.T) {
	for line, want := range map[string]error{"": sse.ErrTooLarge, "\n": sse.ErrTooLarge, "\n\n": nil} {
		piece := []byte("data: " + strings.Repeat("z", 1<<20) + line)
		if _, err := scan(slices.Repeat([][]byte{piece}, sse.MaxEventSize>>20+1)...); !errors.Is(err, want) {
			t.Errorf("pieces ending in %q: %v, want %v", line, err, want)
		}
	}
}

func TestWriteStopsAtTheFirstError(t *testing.T) {
	var scanner sse.Scanner
	refusal, calls := errors.New("enough"), 0
	err := scanner.Write([]byte("data: a\n\ndata: b\n\n"), func(sse.Event) error { calls++; return refusal })
	if !errors.Is(err, refusal) || calls != 1 {
		t.Errorf("%v after %d calls, want the refusal after 1", err, calls)
	}
}

// Neither the splits nor the kind of line end may change the events.
func FuzzScanner(f *testing.F) {
	for i, c := range streams {
		f.Add([]byte(c.stream), uint8(i))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		plain := bytes.ReplaceAll(bytes.ReplaceAll(stream, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
		want, _ := scan(plain)
		if got, err := scan(slices.Collect(slices.Chunk(stream, int(size)+1))...); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
