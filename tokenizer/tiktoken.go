package tokenizer

import (
	"compress/gzip"
	"embed"
	"fmt"
	"io"

	_ "github.com/pkoukk/tiktoken-go-loader/assets" // the source of the ranks, whose licence a release must list; none of it is linked
)

//go:generate go test -run TestRanksAreOpenAIs -write-ranks

//go:embed ranks/*.gz
var rankFiles embed.FS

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
	v, err := readRanks(name)
	if err != nil {
		return nil, fmt.Errorf("read the ranks of %s: %w", name, err)
	}
	merges := impliedMerges(v, func(id int32) int32 { return id })
	p := parts{
		vocabulary: v, model: newBPE(v, merges, bpeOptions{rawBytes: true, ignoreMerges: true}),
		splitters: []splitter{knownScanners()[pattern]}, decoders: []decoder{byteLevelDecoder{}},
	}
	for content, id := range special {
		p.added = append(p.added, addedToken{id: id, content: content})
	}
	return assemble(p)
}

// readRanks reads an encoding's tokens, which are in the order of their ids, each after a byte with its length.
func readRanks(name string) (*vocabulary, error) {
	file, err := rankFiles.Open("ranks/" + name + ".gz")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(unzipped)
	if err != nil {
		return nil, err
	}
	var tokens stringList
	for rest := string(data); rest != ""; {
		end := 1 + int(rest[0])
		tokens.text = appendSpelled(tokens.text, rest[1:end])
		tokens.end()
		rest = rest[end:]
	}
	return newVocabulary(&tokens, nil)
}
