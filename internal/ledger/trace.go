package ledger

import (
	"context"
	"encoding/binary"
	"math"

	"tokenmeter/internal/meter"
)

// blockTokens is the size of the blocks that a Mooncake trace numbers.
const blockTokens = 512

// An export remembers this much text, some 16 million tokens, and forgets what has gone
// unused for longer. Few caches hold more.
const (
	rememberedPrefixes = 1 << 20
	rememberedBlocks   = 1 << 15
)

// A TraceRequest is a line of a Mooncake trace.
type TraceRequest struct {
	Timestamp    int64 `json:"timestamp"` // in milliseconds from the first
	InputLength  int64 `json:"input_length"`
	OutputLength int64 `json:"output_length"`
	// HashIDs numbers the prompt's blocks, if its prefixes were captured.
	HashIDs []int `json:"hash_ids,omitempty"`
	// Segments says more exactly what the prompt shares. Their lengths add up to InputLength.
	Segments []TraceSegment `json:"segments,omitempty"`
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
	models := map[string]*traceModel{}
	err := r.each(ctx, selection{filter, true}, func(r *request) error {
		switch {
		case r.outcome.Failed():
			summary.Failed++
		case !r.replayable():
			summary.Uncounted++
		default:
			if models[r.model] == nil {
				models[r.model] = &traceModel{id: int32(len(models))}
			}
			if r.hashed() {
				models[r.model].lengths.add(float64(r.promptBytes), float64(r.input))
			}
		}
		return nil
	})
	if err != nil {
		return summary, err
	}
	summary.Models = len(models)

	var start int64
	numbered := blocks{ids: recent[block]{limit: rememberedBlocks}}
	owners := recent[prefix]{limit: rememberedPrefixes}
	err = r.each(ctx, selection{filter, true}, func(r *request) error {
		if !r.replayable() {
			return nil
		}
		summary.Requests++
		if summary.Requests == 1 {
			start = r.time
		}
		if r.estimated() {
			summary.Estimated++
		}
		line := TraceRequest{Timestamp: (r.time - start) / 1000, InputLength: r.input, OutputLength: r.output}
		if model := models[r.model]; model != nil && r.hashed() {
			line.HashIDs = numbered.number(r, model)
			line.Segments = model.segments(r, summary.Requests-1, &owners)
			summary.Hashed++
		}
		return emit(line)
	})
	return summary, err
}

func (r *request) replayable() bool  { return !r.outcome.Failed() && r.input > 0 && r.output > 0 }
func (r *request) hashed() bool      { return r.prefixCount() > 0 && r.promptBytes > 0 }
func (r *request) prefixCount() int  { return len(r.prefixes) / hashSize }
func (r *request) hash(i int) uint64 { return binary.BigEndian.Uint64(r.prefixes[i*hashSize:]) }

// A traceModel is what the whole trace says of one model's prompts.
type traceModel struct {
	id      int32
	lengths lengths
}

// stride returns how many prefixes make a block. It is the same for every request, or
// prompts that share a prefix would be cut in different places.
func (m *traceModel) stride() int {
	bytesPerToken := m.lengths.meanBytes / m.lengths.meanTokens
	return max(1, int(math.Round(blockTokens*bytesPerToken/meter.PrefixStep)))
}

// A block is what two prompts must agree in to share an id. Its size is a part, since a
// replayer makes one text for each id.
type block struct {
	prefix
	index, size int32
}

// blocks numbers the blocks of prompts.
type blocks struct {
	ids    recent[block]
	nextID int
}

func (b *blocks) number(r *request, model *traceModel) []int {
	b.ids.makeRoom()
	stride, whole := model.stride(), r.prefixCount()-1
	ids := make([]int, (r.input+blockTokens-1)/blockTokens)
	for i := range ids {
		size := min(blockTokens, r.input-int64(i)*blockTokens)
		last := whole
		if size == blockTokens {
			last = min((i+1)*stride-1, whole)
		}
		ids[i] = b.ids.keep(block{prefix{r.hash(last), model.id}, int32(i), int32(size)}, b.nextID)
		if ids[i] == b.nextID {
			b.nextID++
		}
	}
	return ids
}
