//go:build linux

package main

import (
	"bytes"
	"context"
	_ "embed" // for the script
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"tokenmeter/test/testbed"
	"tokenmeter/tokenizer"
)

//go:embed tokenizer_peers.py
var peersScript string

// Every round loads afresh, so the word cache starts empty, and the best round is kept.
const ourRounds, peerRounds = 5, 3

// A tokenizerCost is CPU seconds to load a tokenizer and to encode all the documents.
type tokenizerCost struct {
	Load, Encode float64
	Tokens       int
}

// A tokenizerRace is the text that every library encodes.
type tokenizerRace struct {
	*lab
	python, documentsPath string
	documents             []string
	megabytes             float64
}

// measureTokenizer sets our tokenizer against Python's, in CPU time on one thread.
func measureTokenizer(ctx context.Context, l *lab) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	race, err := newTokenizerRace(ctx, l)
	if err != nil {
		return err
	}
	for _, entry := range []struct {
		family  string
		speedup float64 // 0 if there is no target
	}{{"llama3", 10}, {"qwen3", 10}, {"gpt-oss", 10}, {"mistral7b", 4}, {"gemma3", 4}, {"t5", 0}, {"bert", 0}} {
		if err := race.againstTokenizers(ctx, entry.family, entry.speedup); err != nil {
			return fmt.Errorf("%s: %w", entry.family, err)
		}
	}
	return race.againstTiktoken(ctx, "o200k_base")
}

func newTokenizerRace(ctx context.Context, l *lab) (*tokenizerRace, error) {
	python, err := testbed.TokenizerPython(ctx)
	if err != nil {
		return nil, err
	}
	r := &tokenizerRace{lab: l, python: python, documentsPath: l.newPath()}
	if r.documents, err = realDocuments(python); err != nil {
		return nil, err
	}
	for _, document := range r.documents {
		r.megabytes += megabytes(int64(len(document)))
	}
	l.note("%.2f MB of prose and code in %d documents, each encoded once", r.megabytes, len(r.documents))
	encoded, err := json.Marshal(r.documents)
	if err != nil {
		return nil, err
	}
	return r, os.WriteFile(r.documentsPath, encoded, 0o644)
}

func (r *tokenizerRace) againstTokenizers(ctx context.Context, family string, speedup float64) error {
	dir, err := testbed.TokenizerDir(ctx, family)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "tokenizer.json")
	loaded, ours, err := r.timeOurs(func() (*tokenizer.Tokenizer, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return tokenizer.FromJSON(data)
	})
	if err != nil {
		return err
	}
	theirs, err := r.timePeer(ctx, "tokenizers", path, ours)
	if err != nil {
		return err
	}
	if speedup > 0 {
		r.check(family+": time to encode, against tokenizers", ours.Encode/theirs.Encode, 1/speedup, " times")
	}
	r.check(family+": time to load, against tokenizers", ours.Load/theirs.Load, 1, " times")
	r.note("tokenmeter %.1f MB/s, loads in %.0f ms, holds %.0f MB", r.megabytes/ours.Encode, 1000*ours.Load, megabytes(loaded.Size()))
	r.notePeer("tokenizers", theirs, ours)
	if family == "llama3" {
		fast, err := r.timePeer(ctx, "fastokens", path, ours)
		if err != nil {
			return err
		}
		r.notePeer("fastokens", fast, ours)
	}
	if slices.Contains([]string{"llama3", "gemma3", "t5", "bert"}, family) { // one of each kind of model
		return checkLinear(r.lab, family, loaded)
	}
	return nil
}

func (r *tokenizerRace) againstTiktoken(ctx context.Context, encoding string) error {
	ranks, err := testbed.TiktokenRanks(ctx, encoding)
	if err != nil {
		return err
	}
	_, ours, err := r.timeOurs(func() (*tokenizer.Tokenizer, error) { return tokenizer.FromTiktoken(encoding) })
	if err != nil {
		return err
	}
	theirs, err := r.timePeer(ctx, "tiktoken", ranks, ours)
	if err != nil {
		return err
	}
	r.note("%s: tokenmeter %.1f MB/s, loads in %.0f ms", encoding, r.megabytes/ours.Encode, 1000*ours.Load)
	r.notePeer("tiktoken", theirs, ours)
	return nil
}

func (r *tokenizerRace) notePeer(library string, theirs, ours tokenizerCost) {
	r.note("%s %.1f MB/s, loads in %.0f ms; tokenmeter has %.1f times its speed",
		library, r.megabytes/theirs.Encode, 1000*theirs.Load, theirs.Encode/ours.Encode)
}

func (r *tokenizerRace) timeOurs(load func() (*tokenizer.Tokenizer, error)) (loaded *tokenizer.Tokenizer, best tokenizerCost, err error) {
	best = tokenizerCost{Load: math.Inf(1), Encode: math.Inf(1)}
	for range ourRounds {
		best.Load = min(best.Load, cpuSeconds(func() { loaded, err = load() }))
		best.Tokens = 0
		best.Encode = min(best.Encode, cpuSeconds(func() {
			for i := 0; i < len(r.documents) && err == nil; i++ {
				var ids []int32
				ids, err = loaded.Encode(r.documents[i], false)
				best.Tokens += len(ids)
			}
		}))
		if err != nil {
			break
		}
	}
	return loaded, best, err
}

// timePeer insists on the same number of tokens: less work would look faster.
func (r *tokenizerRace) timePeer(ctx context.Context, library, path string, ours tokenizerCost) (cost tokenizerCost, err error) {
	var stdout bytes.Buffer
	_, err = runClient(ctx, &stdout, "env", "TOKENIZERS_PARALLELISM=false", "RAYON_NUM_THREADS=1",
		r.python, "-I", "-c", peersScript, library, path, r.documentsPath, strconv.Itoa(peerRounds))
	if err != nil {
		return cost, err
	}
	if err = json.Unmarshal(stdout.Bytes(), &cost); err == nil && cost.Tokens != ours.Tokens {
		err = fmt.Errorf("%s made %d tokens and tokenmeter %d", library, cost.Tokens, ours.Tokens)
	}
	return cost, err
}

// cpuSeconds includes the garbage collection that work causes, and none left over from before.
func cpuSeconds(work func()) float64 {
	now := func() time.Duration {
		var t unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // every Linux has this clock
		return time.Duration(t.Nano())
	}
	runtime.GC()
	began := now()
	work()
	return (now() - began).Seconds()
}
