//go:build interop

package tokenizer_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tidwall/sjson"

	"tokenmeter/test/interop/must"
	"tokenmeter/tokenizer"
)

// A variant is a family's file with some values replaced, to reach what no family uses.
type variant struct {
	name, family string
	// edits alternates paths and JSON values.
	edits []string
}

func splitOn(pattern, behavior string, invert bool) string {
	quoted, _ := json.Marshal(pattern)
	return fmt.Sprintf(`{"type":"Split","pattern":{"Regex":%s},"behavior":%q,"invert":%t}`, quoted, behavior, invert)
}

func addedWith(content, flag string, normalized bool) string {
	token := map[string]any{"id": 0, "content": content, "normalized": normalized, "special": false, "single_word": false, "lstrip": false, "rstrip": false}
	token[flag] = true
	encoded, _ := json.Marshal(token)
	return string(encoded)
}

func variants() []variant {
	const (
		metaspaceFirst = `{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":false}`
		metaspaceNever = `{"type":"Metaspace","replacement":"▁","prepend_scheme":"never","split":true}`
	)
	flagged := "[" + addedWith("<a>", "lstrip", false) + "," + addedWith("<b>", "rstrip", false) + "," + addedWith("fox", "single_word", true) + "," +
		addedWith("<B>x", "special", true) + "," + addedWith("é", "single_word", false) + "," + addedWith("<c>", "rstrip", true) + "]"
	all := []variant{
		{"flags", "mistral7b", []string{"added_tokens", flagged}},
		{"flags lowercased", "bert", []string{"added_tokens", flagged}},
		{"first", "mistral7b", []string{"normalizer", "null", "pre_tokenizer", metaspaceFirst, "decoder", metaspaceFirst}},
		{"first stripped", "mistral7b", []string{"normalizer", `{"type":"Strip","strip_left":true,"strip_right":true}`, "pre_tokenizer", metaspaceFirst}},
		{"first precompiled", "t5", []string{"pre_tokenizer", metaspaceFirst}},
		{"first after a split", "t5", []string{"normalizer", "null", "pre_tokenizer.pretokenizers.1", metaspaceFirst}},
		{"never", "t5", []string{"pre_tokenizer", metaspaceNever, "decoder", metaspaceNever}},
		{"fused unknown", "mistral7b", []string{"model.byte_fallback", "false"}},
		{"unknown", "mistral7b", []string{"model.byte_fallback", "false", "model.fuse_unk", "false", "decoder", "null"}},
		{"dropped", "mistral7b", []string{"model.byte_fallback", "false", "model.unk_token", "null"}},
		{"suffix", "mistral7b", []string{"model.end_of_word_suffix", `"s"`, "pre_tokenizer", metaspaceNever, "decoder", `{"type":"BPEDecoder","suffix":"s"}`}},
		{"prefix space", "gpt2", []string{"pre_tokenizer.add_prefix_space", "true"}},
		{"unigram fallback", "t5", []string{"model.byte_fallback", "true", "model.vocab.500.0", `"<0xD0>"`, "model.vocab.501.0", `"<0x9F>"`}},
		{"cased", "bert", []string{"normalizer.lowercase", "false", "post_processor", `{"type":"BertProcessing","sep":["[SEP]",102],"cls":["[CLS]",101]}`}},
		{"truncated", "bert", []string{"truncation", `{"max_length":4,"strategy":"LongestFirst","stride":0}`}},
		{"falcon", "gpt2", []string{"pre_tokenizer", `{"type":"Sequence","pretokenizers":[{"type":"Punctuation","behavior":"Contiguous"},
			{"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true},{"type":"Digits","individual_digits":false},` + splitOn("[0-9][0-9][0-9]", "Isolated", false) + "]}"}},
	}
	for _, normalizer := range []string{
		`{"type":"NFD"}`, `{"type":"NFKC"}`, `{"type":"NFKD"}`, `{"type":"Lowercase"}`, `{"type":"StripAccents"}`, `{"type":"Nmt"}`, `{"type":"ByteLevel"}`,
		`{"type":"Replace","pattern":{"Regex":" {2,}|^x|\\s+$"},"content":"_"}`,
	} {
		all = append(all, variant{normalizer, "mistral7b", []string{"normalizer", normalizer}})
	}
	splitters := []string{
		`{"type":"Whitespace"}`, `{"type":"Digits","individual_digits":true}`, `{"type":"CharDelimiterSplit","delimiter":"e"}`,
		splitOn(`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`, "Removed", true),
		splitOn(`[\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]*\p{Ll}++|'(?i:[sdmt]|ll)|\d{1,3}(?=(?:\d{3})*\b)|\P{L}{1,2}+`, "Isolated", false),
		splitOn(` ?[^(\s|[.,!?…。，、।۔،])]+`, "Isolated", false), splitOn(`\w+|[^\w\s]+`, "Removed", true), splitOn(`e*`, "MergedWithNext", false),
	}
	for _, behavior := range []string{"Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"} {
		splitters = append(splitters, splitOn(`[\se]`, behavior, false), splitOn(`[\se]`, behavior, true))
	}
	for _, splitter := range splitters {
		// A mark before each piece makes every cut show in the ids.
		marked := `{"type":"Sequence","pretokenizers":[` + splitter + `,{"type":"Metaspace","replacement":"§","split":false}]}`
		all = append(all, variant{splitter, "mistral7b", []string{"normalizer", "null", "pre_tokenizer", marked}})
	}
	return all
}

func TestComponentsMatchTokenizers(t *testing.T) {
	t.Parallel()
	var jobs []job
	for i, v := range variants() {
		file := must.Have(os.ReadFile(familyPath(t, v.family)))(t)
		for edit := 0; edit < len(v.edits); edit += 2 {
			file = must.Have(sjson.SetRawBytes(file, v.edits[edit], []byte(v.edits[edit+1])))(t)
		}
		path := filepath.Join(t.TempDir(), strconv.Itoa(i)+".json")
		if err := os.WriteFile(path, file, 0o644); err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, job{path, hardTexts(800, addedTokens(file))})
	}
	want := askOracle(t, jobs...)
	for i, v := range variants() {
		t.Run(v.name, func(t *testing.T) {
			compare(t, must.Have(tokenizer.FromJSON(must.Have(os.ReadFile(jobs[i].Path))(t)))(t), jobs[i], want[i])
		})
	}
}
