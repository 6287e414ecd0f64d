package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tokenmeter/tokenizer/gguf"
	"tokenmeter/tokenizer/internal/ucd"
)

// FromGGUF reads the vocabulary in the metadata of a GGUF file, and stops
// before the weights. The tokenizer gives llama.cpp's ids, which for some texts
// are not those of the same model's tokenizer.json.
func FromGGUF(r io.Reader) (*Tokenizer, GGUFChat, error) {
	metadata, err := gguf.Read(r)
	if err != nil {
		return nil, GGUFChat{}, err
	}
	f := &ggufFile{metadata: metadata}
	t, err := f.build()
	prompt := f.chat()
	if err = cmp.Or(f.err, err); err != nil {
		return nil, GGUFChat{}, fmt.Errorf("GGUF tokenizer: %w", err)
	}
	return t, prompt, nil
}

// Inexact says why an engine may give other ids for text. It is empty if none should.
func (t *Tokenizer) Inexact(text string) string {
	if t.marksDisputed && skipUntil(text, 0, ucd.Mark) < len(text) {
		return "builds of llama.cpp differ in how they split combining marks, as in Thai or Hindi, with this GGUF file"
	}
	return ""
}

// A ggufFile is a tokenizer being built from metadata.
type ggufFile struct {
	metadata gguf.Metadata
	// err is the first value that had the wrong type.
	err error

	parts
	tokens           []string
	bos, eos         int64
	addsBOS, addsEOS bool
}

// ggufValue reads a key under "tokenizer.".
func ggufValue[T any](f *ggufFile, key string, otherwise T) T {
	value, err := gguf.Get(f.metadata, "tokenizer."+key, otherwise)
	f.err = cmp.Or(f.err, err)
	return value
}

func (f *ggufFile) build() (*Tokenizer, error) {
	kind := ggufValue(f, "ggml.model", "")
	buildModel, known := map[string]func() error{"gpt2": f.buildByteLevel, "llama": f.buildSentencePiece}[kind]
	if kind == "" {
		return nil, errors.New("the file has none; if the model is split, use its first file")
	}
	if !known {
		return nil, fmt.Errorf("the model %s is not supported, only gpt2 and llama; use its tokenizer.json", quote(kind))
	}
	f.tokens = ggufValue[[]string](f, "ggml.tokens", nil)
	var list stringList
	for _, token := range f.tokens {
		list.add(token)
	}
	var err error
	if f.vocabulary, err = newVocabulary(&list, nil); err != nil {
		return nil, err
	}
	if err := buildModel(); err != nil {
		return nil, err
	}
	if err := f.readEnds(); err != nil {
		return nil, err
	}
	if err := f.readAddedTokens(); err != nil {
		return nil, err
	}
	t, err := assemble(f.parts)
	if err != nil {
		return nil, err
	}
	// llama.cpp finds added tokens in another order, so a splitter takes over the search.
	t.splitters = slices.Insert(t.splitters, 0, splitter(longestFirst(t.addedTokens.raw)))
	t.addedTokens.raw.tokens = nil
	return t, nil
}

func (f *ggufFile) buildByteLevel() error {
	name := ggufValue(f, "ggml.pre", "")
	pre, known := ggufPreTokenizerNamed(name)
	if !known {
		return fmt.Errorf("the pre-tokenizer %s is not supported; use the model's tokenizer.json", quote(name))
	}
	lines := ggufValue[[]string](f, "ggml.merges", nil)
	if lines == nil {
		return errors.New("its merges are missing")
	}
	merges := newPairTable(len(lines))
	// Backwards, so that the first of equal merges wins.
	for rank, line := range slices.Backward(lines) {
		leftText, rightText, _ := strings.Cut(line, " ")
		left, right := f.vocabulary.id(leftText), f.vocabulary.id(rightText)
		if left == noToken || right == noToken {
			continue
		}
		joined := f.vocabulary.id(leftText + rightText)
		if joined == noToken {
			return fmt.Errorf("the merge %s makes a token that is not in the vocabulary", quote(line))
		}
		merges.set(left, right, merge{int32(rank), joined})
	}
	f.model = newBPE(f.vocabulary, merges, bpeOptions{rawBytes: true, ignoreMerges: pre.ignoreMerges})
	f.splitters, f.decoders, f.marksDisputed = pre.splitters, []decoder{byteLevelDecoder{}}, pre.marksDisputed
	const defaultEnd = 11
	f.bos, f.eos, f.addsBOS = defaultEnd, defaultEnd, pre.addsBOS
	return nil
}

// maxCutBytes bounds the hashing of every way to cut every token in two. Real vocabularies need under 50 million.
const maxCutBytes = 1 << 30

// buildSentencePiece merges the pair that makes the token of the highest score.
func (f *ggufFile) buildSentencePiece() error {
	scores := ggufValue(f, "ggml.scores", make([]float64, len(f.tokens)))
	if len(scores) < len(f.tokens) {
		return fmt.Errorf("it has %d tokens but %d scores", len(f.tokens), len(scores))
	}
	if slices.Contains(f.vocabulary.fallbackIDs()[:], noToken) {
		return errors.New("a llama vocabulary without all 256 byte tokens is not supported")
	}
	var cutBytes int64
	for _, token := range f.tokens {
		cutBytes += int64(len(token)) * int64(len(token))
	}
	if cutBytes > maxCutBytes {
		return errors.New("its tokens are too long")
	}
	// Equal scores must share a rank, for then the leftmost pair merges first.
	ascending := slices.Sorted(slices.Values(scores))
	merges := impliedMerges(f.vocabulary, func(id int32) int32 {
		place, _ := slices.BinarySearch(ascending, scores[id])
		return int32(len(ascending) - place)
	})
	f.model = newBPE(f.vocabulary, merges, bpeOptions{byteFallback: true})
	f.splitters = []splitter{metaspace{mark: spaceMark, prepend: prependNever}}
	f.decoders = []decoder{replaceDecoder{old: spaceMark, with: " "}, byteFallbackDecoder{}}
	if ggufValue(f, "ggml.add_space_prefix", true) {
		f.splitters = []splitter{markPrefixer{}}
	}
	f.bos, f.eos, f.addsBOS = 1, 2, true
	return nil
}

// readEnds reads the tokens around a text, over the model's defaults.
func (f *ggufFile) readEnds() error {
	f.addsBOS, f.addsEOS = ggufValue(f, "ggml.add_bos_token", f.addsBOS), ggufValue(f, "ggml.add_eos_token", false)
	// llama.cpp keeps the default in place of an id that is out of range.
	if id := ggufValue(f, "ggml.bos_token_id", f.bos); f.tokenText(id) != "" {
		f.bos = id
	}
	if id := ggufValue(f, "ggml.eos_token_id", f.eos); f.tokenText(id) != "" {
		f.eos = id
	}
	if f.addsBOS && f.tokenText(f.bos) == "" || f.addsEOS && f.tokenText(f.eos) == "" {
		return errors.New("it adds a BOS or EOS token that is not in the vocabulary")
	}
	if f.addsBOS {
		f.before = []int32{int32(f.bos)}
	}
	if f.addsEOS {
		f.after = []int32{int32(f.eos)}
	}
	return nil
}

func (f *ggufFile) tokenText(id int64) string {
	if id < 0 || id >= int64(len(f.tokens)) {
		return ""
	}
	return f.tokens[id]
}
