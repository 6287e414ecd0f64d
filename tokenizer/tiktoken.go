package tokenizer

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"

	"github.com/pkoukk/tiktoken-go-loader/assets"
)

// FromTiktoken returns OpenAI's "cl100k_base" or "o200k_base" encoding, which
// are built in. Their special tokens are recognised in text.
func FromTiktoken(name string) (*Tokenizer, error) {
	var pattern string
	var special map[string]int32
	switch name {
	case "cl100k_base":
		pattern = patternCL100K
		special = map[string]int32{
			"<|endoftext|>": 100257, "<|fim_prefix|>": 100258, "<|fim_middle|>": 100259, "<|fim_suffix|>": 100260, "<|endofprompt|>": 100276,
		}
	case "o200k_base":
		pattern = patternO200K
		special = map[string]int32{"<|endoftext|>": 199999, "<|endofprompt|>": 200018}
	default:
		return nil, fmt.Errorf("unknown tiktoken encoding %s: choose cl100k_base or o200k_base", quote(name))
	}
	v, err := readRanks(name + ".tiktoken")
	if err != nil {
		return nil, fmt.Errorf("read the ranks of %s: %w", name, err)
	}
	merges := impliedMerges(v, func(id int32) int32 { return id })
	p := parts{
		vocabulary: v, model: newBPE(v, merges, bpeOptions{rawBytes: true, ignoreMerges: true}),
		splitters: []splitter{knownScanners()[pattern]}, decoders: []decoder{byteLevelDecoder{}},
	}
	for content, id := range special {
		p.added = append(p.added, addedToken{id: id, content: content, special: true})
	}
	return assemble(p)
}

// readRanks reads a file with a token in base64 and its rank on each line.
func readRanks(file string) (*vocabulary, error) {
	data, err := assets.Assets.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var tokens stringList
	var ids []int32
	var raw []byte
	for line := range bytes.Lines(data) {
		encoded, rank, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		if raw, err = base64.StdEncoding.AppendDecode(raw[:0], encoded); err != nil {
			return nil, err
		}
		id, err := strconv.ParseInt(string(rank), 10, 32)
		if err != nil {
			return nil, err
		}
		tokens.text, ids = appendSpelled(tokens.text, string(raw)), append(ids, int32(id))
		tokens.end()
	}
	return newVocabulary(&tokens, ids)
}
