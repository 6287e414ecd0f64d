//go:build interop

// Package tokenizer_test compares the tokenizer with Python's tokenizers and tiktoken.
package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"testing"

	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
	"tokenmeter/tokenizer"
)

// A job and its answers are described in oracle.py.
type job struct {
	Path  string   `json:"path"`
	Texts []string `json:"texts"`
}

type answers struct {
	Plain, Special [][]int32
}

func askOracle(t *testing.T, jobs ...job) []answers {
	t.Helper()
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), must.Have(testbed.TokenizerPython(t.Context()))(t), "-I", "oracle.py")
	cmd.Env = append(os.Environ(), "TOKENIZERS_PARALLELISM=false")
	cmd.Stdin, cmd.Stdout = bytes.NewReader(must.Have(json.Marshal(jobs))(t)), &output
	if err := testbed.Run(cmd); err != nil {
		t.Fatal(err)
	}
	all, lines := make([]answers, len(jobs)), json.NewDecoder(&output)
	for i := range all {
		if err := lines.Decode(&all[i]); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func compare(t *testing.T, ours *tokenizer.Tokenizer, j job, want answers) {
	t.Helper()
	differences := 0
	differ := func(format string, args ...any) {
		if differences++; differences <= 3 {
			t.Errorf(format, args...)
		}
	}
	for i, text := range j.Texts {
		for special, ids := range map[bool][]int32{false: want.Plain[i], true: want.Special[i]} {
			got, err := ours.Encode(text, special)
			if err != nil || !slices.Equal(got, ids) {
				at := 0
				for at < min(len(got), len(ids)) && got[at] == ids[at] {
					at++
				}
				got, ids := got[at:min(at+8, len(got))], ids[at:min(at+8, len(ids))]
				differ("Encode(%+.200q, %t), error %v, from token %d:\n got %v %+q\nwant %v %+q",
					text, special, err, at, got, pieces(ours, got), ids, pieces(ours, ids))
			} else if count, err := ours.Count(text, special); err != nil || count != len(ids) {
				differ("Count(%+.200q, %t) = %d, %v; want %d", text, special, count, err, len(ids))
			}
		}
	}
	if differences > 0 {
		t.Errorf("%d differences over %d texts", differences, len(j.Texts))
	}
}

func pieces(ours *tokenizer.Tokenizer, ids []int32) (texts []string) {
	for _, id := range ids {
		texts = append(texts, ours.Piece(id))
	}
	return texts
}
