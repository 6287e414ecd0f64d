package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestInfo(t *testing.T) {
	content := gzipped(lines(
		`{"timestamp": 0, "session_id": 1, "input_length": 5}`,
		`{"timestamp": 4000, "session_id": 1, "text": "a b", "max_tokens": 9}`,
		`{"timestamp": 1000, "text": "c", "image": "https://example.com/a.png"}`,
		`{"timestamp": 2000, "text": ""}`))
	got := mustOpen(t, content, Options{Speed: 2}).Info()
	got.Notes = nil
	want := Info{
		Format: "mooncake", Rows: 4, Kept: 2, Requests: 3, MaxTurns: 2, Timed: true, Span: 2 * time.Second,
		LengthsOnly: true, Limits: true, NeedsChat: true,
		SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Skipped: skipped(skipEmpty, 1, 4),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if info := mustOpen(t, content, Options{Limit: 1, MaxTurns: 1}).Info(); info.Limits || info.NeedsChat || info.Requests != 1 {
		t.Errorf("rows that were not kept show in %+v", info)
	}
}

func TestFilters(t *testing.T) {
	content := lines("input_length,output_length", "1,10", "2,20", "3,30", "4,40")
	checkReads(t, []readCase{
		{
			name: "input", content: content, o: Options{MinInput: 2, MaxInput: 3}, want: rows("#2 >20", "#3 >30"),
			skipped: []Skipped{{"an input below --min-input-tokens", 1, 2}, {"an input above --max-input-tokens", 1, 5}},
		},
		{
			name: "output, then the limit", content: content, o: Options{MinOutput: 20, MaxOutput: 30, Limit: 1}, want: rows("#2 >20"),
			skipped: []Skipped{{"an output below --min-output-tokens", 1, 2}, {"an output above --max-output-tokens", 1, 5}},
		},
	})
}

func TestShuffleFollowsTheSeedAndComesBeforeTheLimit(t *testing.T) {
	var all []string
	for i := range 50 {
		all = append(all, fmt.Sprintf("p%02d", i))
	}
	shuffled := func(seed uint64, limit int) []string {
		return spell(t, mustOpen(t, lines(all...), Options{Shuffle: true, Seed: seed, Limit: limit}))
	}
	one := shuffled(1, 0)
	if slices.Equal(one, all) || slices.Equal(one, shuffled(2, 0)) || !slices.Equal(slices.Sorted(slices.Values(one)), all) {
		t.Errorf("seed 1 gives %q, want an order of its own", one)
	}
	if got := shuffled(1, 5); !slices.Equal(got, one[:5]) {
		t.Errorf("the limit gives %q, want %q", got, one[:5])
	}
}

func TestRowsCanBeReadAtOnce(t *testing.T) {
	set := mustOpen(t, fixture(t, "mooncake.jsonl"), Options{})
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			for i, want := range mooncakeRows() {
				if row, err := set.Row(i); err != nil || spellTurn(row.Turns[0]) != want {
					t.Errorf("row %d is %+v, %v; want %s", i, row, err, want)
				}
			}
		})
	}
	readers.Wait()
}

func TestImages(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n pixels"
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("a.png", png)
	write("fake.png", "not an image")
	if err := os.Truncate(write("huge.png", png), maxImageBytes+1); err != nil {
		t.Fatal(err)
	}
	with := func(url string) string {
		return `[{"role":"user","content":[{"type":"text","text":"What?"},{"type":"image_url","image_url":{"url":"` + url + `"}}]}]`
	}
	embedded := with("data:image/png;base64," + base64.StdEncoding.EncodeToString([]byte(png)))

	set, err := Open(t.Context(), write("rows", lines(
		`{"text": "What?", "image": "a.png"}`,
		`{"messages": `+with("./a.png")+`}`,
		`{"image": "a.png", "conversations": [{"from": "human", "value": "<image>\nWhat?"}]}`,
		`{"text": "What?", "images": [{"contents": ["data:image/png;base64,AA=="]}]}`,
	)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	if diff := cmp.Diff(rows(embedded, embedded, embedded, with("data:image/png;base64,AA==")), spell(t, set)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	write("a.png", "changed since")
	_, err = set.Row(1)
	checkError(t, err, `line 2: image "a.png": it is not a PNG`)

	for image, want := range map[string]string{
		"fake.png": "not a PNG", "huge.png": "limit of 32 MiB", ".": "not a regular file", "gone.png": "dataset's folder",
	} {
		_, err := Open(t.Context(), write("rows", `{"text": "a", "image": "`+image+`"}`), Options{})
		checkError(t, err, `line 1: image "`+image+`"…`+want)
	}
}

func TestNoTemporaryFileIsLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	mustOpen(t, fixture(t, "prompts.parquet"), Options{}).Close()
	_, err := openText(t, `{"prompt": "a"}{`, Options{})
	checkError(t, err, "ends in the middle")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestAMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "none")
	if _, err := Open(t.Context(), path, Options{}); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), path) != 1 {
		t.Errorf("got %v, want the path once and fs.ErrNotExist", err)
	}
}

func TestCancellingEndsAWaitForInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stdin, writer := io.Pipe()
		defer writer.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := Open(ctx, "-", Options{Stdin: stdin}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}
