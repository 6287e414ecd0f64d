package tokenizer

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

func readFixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func loadJSON(t testing.TB, file string) *Tokenizer {
	t.Helper()
	loaded, err := FromJSON([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func joinPieces(loaded *Tokenizer, ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(loaded.Piece(id))
	}
	return text.String()
}

func TestEncode(t *testing.T) {
	for _, c := range []struct {
		fixture, text string
		special       bool
		ids           []int32
		pieces        string
	}{
		{"byte-level", "", false, nil, ""},
		{"byte-level", "ab  ab\n", true, []int32{12, 5, 2, 6, 9, 12}, "<s>ab  ab\n<s>"},
		{"byte-level", "e\u0301", false, []int32{3, 4}, "é"},
		{"byte-level", "<s> a <s>>", false, []int32{12, 0, 13}, "<s>a<s>>"},
		{"byte-level", strings.Repeat("a", 4003), false, append(slices.Repeat([]int32{8}, 1000), 7, 0), strings.Repeat("a", 4003)},
		{"sentencepiece", "a aé", false, []int32{7, 7, 2, 3}, " a aé"},
		{"sentencepiece", "b a", true, []int32{1, 4, 8}, "<s> b a"},
		{"sentencepiece", "axyb", false, []int32{7, 0, 6}, " a<unk>b"},
		{"unigram", "ab   a", false, []int32{1, 5, 4}, " ab a"},
		{"unigram", "axyb", false, []int32{4, 0, 3}, " a<unk>b"},
		{"wordpiece", "ÁBb!語a", false, []int32{2, 3, 4, 5, 1}, " abb ! 語 a"},
		{"wordpiece", "abx abbbbb", false, []int32{0, 0}, " [UNK] [UNK]"},
	} {
		loaded := loadJSON(t, readFixture(t, c.fixture))
		for range 2 { // the second time from the cache
			if ids, err := loaded.Encode(c.text, c.special); err != nil || !slices.Equal(ids, c.ids) {
				t.Errorf("%s: Encode(%q) = %v, %v; want %v", c.fixture, c.text, ids, err, c.ids)
			}
			if count, err := loaded.Count(c.text, c.special); err != nil || count != len(c.ids) {
				t.Errorf("%s: Count(%q) = %d, %v; want %d", c.fixture, c.text, count, err, len(c.ids))
			}
		}
		if text := joinPieces(loaded, c.ids); text != c.pieces {
			t.Errorf("%s: the pieces of %v are %q, want %q", c.fixture, c.ids, text, c.pieces)
		}
	}
}

func TestPieceRestoresBytesAndSpaces(t *testing.T) {
	for fixture, pieces := range map[string]map[int32]string{
		"byte-level":    {6: " ab", 3: "\xC3", 12: "<s>", 11: "😀", -1: "", 99: ""},
		"sentencepiece": {7: " a", 2: "\xC3"},
		"unigram":       {4: " a"},
		"wordpiece":     {2: " ab", 3: "b", 99: ""},
	} {
		loaded := loadJSON(t, readFixture(t, fixture))
		for id, want := range pieces {
			if got := loaded.Piece(id); got != want {
				t.Errorf("%s: Piece(%d) = %q, want %q", fixture, id, got, want)
			}
		}
	}
}

func TestEncodeFailures(t *testing.T) {
	unigram := readFixture(t, "unigram")
	grow := `{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaaa"},`
	for _, c := range []struct{ file, text, want string }{
		{unigram, "é\ufffd\xff", "byte offset 5"},
		{strings.Replace(unigram, `"unk_id": 0,`, "", 1), "x", "no unk_id"},
		{strings.Replace(unigram, `\\s{2,}`, "(a|aa)+b", 1), strings.Repeat("a", 80), "ran out of time"},
		{strings.Replace(readFixture(t, "wordpiece"), `"[UNK]": 0,`, "", 1), "x", `"[UNK]"`},
		{strings.Replace(readFixture(t, "sentencepiece"), `"normalizers": [`, `"normalizers": [`+strings.Repeat(grow, 20), 1), "a", "times longer"},
	} {
		loaded := loadJSON(t, c.file)
		if _, err := loaded.Encode(c.text, false); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Encode(%q) failed with %v, want %q", c.text, err, c.want)
		}
		if _, err := loaded.Count("", false); err != nil {
			t.Errorf("the failure outlived its call: %v", err)
		}
	}
}

func TestTiktokenFromManyGoroutines(t *testing.T) {
	if _, err := FromTiktoken("p50k_base"); err == nil {
		t.Error("an unknown encoding was loaded")
	}
	loaded, err := FromTiktoken("cl100k_base")
	if err != nil {
		t.Fatal(err)
	}
	size := loaded.Size()
	text, want := strings.Repeat("hello world<|endoftext|>", 2000), slices.Repeat([]int32{15339, 1917, 100257}, 2000)
	var group sync.WaitGroup
	for range 4 * pooledEncoders {
		group.Go(func() {
			if ids, err := loaded.Encode(text, true); err != nil || !slices.Equal(ids, want) {
				t.Errorf("got %d ids, %v", len(ids), err)
			}
		})
	}
	group.Wait()
	if idle := len(loaded.encoders.idle); idle > pooledEncoders || loaded.Size() != size {
		t.Errorf("%d caches are kept, and the size went from %d to %d", idle, size, loaded.Size())
	}
}
