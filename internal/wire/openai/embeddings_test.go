package openai_test

import (
	"slices"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

func embeddings(tokens string, vectors ...string) string {
	return `{"object":"list","data":[{"embedding":` + strings.Join(vectors, `},{"embedding":`) + `}],"usage":{"prompt_tokens":` + tokens + `,"completion_tokens":0}}`
}

func embeddingsCases() []wiretest.Case {
	counted := func(vectors int) result {
		return result{Whole: true, Vectors: vectors, Usage: wire.Usage{Input: new(7)}}
	}
	malformed := func(problem string) result { return result{Outcome: wiretest.Malformed, Message: problem} }
	return []wiretest.Case{
		{Name: "floats", Body: embeddings("7", "[0.5,-1e-3]", "[1,2]"), Want: counted(2)},
		{Name: "base64", Body: embeddings("7", `"AAAAPw=="`), Want: counted(1)},
		{Name: "empty vectors do not count", Body: embeddings("7", "[1]", "[ ]", `""`, "null", "5"), Want: counted(1)},
		{Name: "zero is no count", Body: embeddings("0", "[1]"), Want: result{Whole: true, Vectors: 1}},
		{Name: "no vectors", Body: `{"data":[]}`, Want: malformed("a response with no embeddings")},
		{Name: "cut", Body: `{"data":[{"embedding":[1]},{"embedding":[0.`, Want: malformed("invalid JSON")},
		{Name: "a stream", Body: wiretest.Events(x), Want: malformed("an event stream in place of embeddings")},
		{Name: "error", Body: `{"error":{"message":"no"}}`, Want: result{Outcome: wiretest.Failed, Message: "no"}},
	}
}

func TestEmbeddings(t *testing.T) { wiretest.Run(t, openai.Embeddings{}, embeddingsCases()) }

func TestALargeBatchCostsNoAllocationForEachNumber(t *testing.T) {
	const vectors = 64
	vector := "[" + strings.Repeat("-0.012345678,", 1535) + "1]"
	body := embeddings("7", slices.Repeat([]string{vector}, vectors)...)
	var reply wire.Reply
	allocations := testing.AllocsPerRun(1, func() {
		if _, err := (openai.Embeddings{}).NewParser(nil, &reply).Whole(body); err != nil {
			t.Fatal(err)
		}
	})
	if reply.Vectors != vectors || allocations > 4*vectors {
		t.Errorf("%d vectors in %.0f allocations, want %d in a few each", reply.Vectors, allocations, vectors)
	}
}

func FuzzEmbeddings(f *testing.F) { wiretest.Fuzz(f, openai.Embeddings{}, embeddingsCases()) }

func TestEncodeEmbeddings(t *testing.T) {
	req := wire.Request{Model: "m", Prompt: "a", More: []string{"b"}, MaxTokens: 5, Stream: true}
	wiretest.CheckEncode(t, openai.Embeddings{}, req, "/embeddings", `{"model":"m","input":["a","b"]}`)
}
