package tokenizer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pkoukk/tiktoken-go-loader/assets"
)

var writeRanks = flag.Bool("write-ranks", false, "write the files under ranks/ instead of checking them")

func TestRanksAreOpenAIs(t *testing.T) {
	for _, name := range []string{"cl100k_base", "o200k_base"} {
		want := publishedTokens(t, name)
		if *writeRanks {
			saveRanks(t, name, want)
			continue
		}
		got, err := readRanks(name)
		if err != nil || got.count != len(want) {
			t.Fatalf("%s does not have %d tokens: %v", name, len(want), err)
		}
		for id, token := range want {
			if spelled := got.token(int32(id)); spelled != string(appendSpelled(nil, token)) {
				t.Fatalf("token %d of %s is %q, want %q", id, name, spelled, token)
			}
		}
	}
}

// publishedTokens reads tiktoken's own format: a token in base64 and its id on each line.
func publishedTokens(t *testing.T, name string) (tokens []string) {
	t.Helper()
	file, err := assets.Assets.ReadFile(name + ".tiktoken")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(file)) {
		encoded, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		token, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || id != strconv.Itoa(len(tokens)) || len(token) > 255 {
			t.Fatalf("the line %q cannot be repacked: %v", line, err)
		}
		tokens = append(tokens, string(token))
	}
	return tokens
}

func saveRanks(t *testing.T, name string, tokens []string) {
	t.Helper()
	var plain []byte
	for _, token := range tokens {
		plain = append(append(plain, byte(len(token))), token...)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	if err := errors.Join(err, w.Close(), os.WriteFile("ranks/"+name+".gz", packed.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
}
