package ledger

import (
	"context"
	"encoding/binary"
	"math"

	"tokenmeter/internal/meter"
)

// blockTokens is the size of the blocks that a Mooncake trace numbers.
const blockTokens = 512

// A TraceRequest is a line of a Mooncake trace.
type TraceRequest struct {
	Timestamp    int64 `json:"timestamp"` // in milliseconds from the first
	InputLength  int64 `json:"input_length"`
	OutputLength int64 `json:"output_length"`
	// HashIDs numbers the prompt's blocks, if its prefixes were captured.
	HashIDs []int `json:"hash_ids,omitempty"`
}

// A TraceSummary says what a trace holds, and what it leaves out.
type TraceSummary struct {
	Requests, Estimated, Hashed int
	Models                      int
	// These are left out. An uncounted request has no input or no output to replay.
	Failed, Uncounted int
}

// Trace emits, in order of arrival, the selected requests that can be replayed.
func (r *Reader) Trace(ctx context.Context, filter Filter, emit func(TraceRequest) error) (TraceSummary, error) {
	var summary TraceSummary
	models := map[string]*blocks{}
	err := r.each(ctx, selection{filter, true}, func(r *request) error {
		switch {
		case r.outcome.Failed():
			summary.Failed++
		case !r.replayable():
			summary.Uncounted++
		default:
			if models[r.model] == nil {
				models[r.model] = &blocks{ids: map[block]int{}}
			}
			models[r.model].measure(r)
		}
		return nil
	})
	if err != nil {
		return summary, err
	}
	summary.Models = len(models)

	var start int64
	var nextID int
	err = r.each(ctx, selection{filter, true}, func(r *request) error {
		if !r.replayable() {
			return nil
		}
		if summary.Requests++; summary.Requests == 1 {
			start = r.time
		}
		if r.estimated() {
			summary.Estimated++
		}
		line := TraceRequest{Timestamp: (r.time - start) / 1000, InputLength: r.input, OutputLength: r.output}
		if model := models[r.model]; model != nil && r.hashed() {
			line.HashIDs = model.number(r, &nextID)
			summary.Hashed++
		}
		return emit(line)
	})
	return summary, err
}

func (r *request) replayable() bool { return !r.outcome.Failed() && r.input > 0 && r.output > 0 }
func (r *request) hashed() bool     { return len(r.prefixes) >= hashSize }

// A block is what two prompts of a model must agree in to share an id. Its size is a part,
// since a replayer makes one text for each id.
type block struct {
	hash        uint64
	index, size int32
}

// blocks numbers the blocks of one model's prompts. Models share no cache, and so no ids.
type blocks struct {
	bytes, tokens int64
	ids           map[block]int
}

func (b *blocks) measure(r *request) {
	if r.hashed() {
		b.bytes, b.tokens = b.bytes+r.promptBytes, b.tokens+r.input
	}
}

// stride returns how many prefixes make a block. It is the same for every request, or
// prompts that share a prefix would be cut in different places.
func (b *blocks) stride() int {
	bytesPerToken := float64(b.bytes) / float64(b.tokens)
	return max(1, int(math.Round(blockTokens*bytesPerToken/meter.PrefixStep)))
}

func (b *blocks) number(r *request, nextID *int) []int {
	stride, whole := b.stride(), len(r.prefixes)/hashSize-1
	ids := make([]int, (r.input+blockTokens-1)/blockTokens)
	for i := range ids {
		size := min(blockTokens, r.input-int64(i)*blockTokens)
		prefix := whole
		if size == blockTokens {
			prefix = min((i+1)*stride-1, whole)
		}
		key := block{binary.BigEndian.Uint64(r.prefixes[prefix*hashSize:]), int32(i), int32(size)}
		id, seen := b.ids[key]
		if !seen {
			id, b.ids[key] = *nextID, *nextID
			*nextID++
		}
		ids[i] = id
	}
	return ids
}
