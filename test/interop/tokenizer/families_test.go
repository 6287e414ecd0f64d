//go:build interop

package tokenizer_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
	"tokenmeter/tokenizer"
)

const textsPerFamily = 10_000

func familyPath(t *testing.T, family string) string {
	return filepath.Join(must.Have(testbed.TokenizerDir(t.Context(), family))(t), "tokenizer.json")
}

func addedTokens(file []byte) (tokens []string) {
	for _, content := range gjson.GetBytes(file, "added_tokens.#.content").Array() {
		tokens = append(tokens, content.Str)
	}
	return tokens
}

func TestFamiliesMatchTokenizers(t *testing.T) {
	t.Parallel()
	for _, family := range testbed.TokenizerFamilies() {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			path := familyPath(t, family)
			file := must.Have(os.ReadFile(path))(t)
			j := job{path, hardTexts(textsPerFamily, addedTokens(file))}
			compare(t, must.Have(tokenizer.FromJSON(file))(t), j, askOracle(t, j)[0])
		})
	}
}

func TestEncodingsMatchTiktoken(t *testing.T) {
	t.Parallel()
	special := []string{"<|endoftext|>", "<|endofprompt|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"}
	for _, name := range []string{"cl100k_base", "o200k_base"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := job{must.Have(testbed.TiktokenRanks(t.Context(), name))(t), hardTexts(textsPerFamily, special)}
			compare(t, must.Have(tokenizer.FromTiktoken(name))(t), j, askOracle(t, j)[0])
		})
	}
}
