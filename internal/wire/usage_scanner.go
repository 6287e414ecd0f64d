package wire

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// A UsageScanner finds the usage in a response of any protocol and any size: one JSON object,
// a list of them, or a stream. It is pushed bytes, and its zero value is ready.
type UsageScanner struct {
	Usage Usage
	// ID and Model are those of the latest object that had usage.
	ID, Model string
	// Found is the number of such objects.
	Found int
	// Failure is the error that the latest object reported, if it did.
	Failure *ServerError

	outliner outliner
	reader   UsageReader
}

// Push takes the next bytes of the body.
func (s *UsageScanner) Push(p []byte) { s.outliner.write(p, s.read) }

func (s *UsageScanner) read(outline []byte) {
	s.Failure = nil
	if bytes.Contains(outline, []byte(`"error":{`)) && gjson.GetBytes(outline, "error").IsObject() {
		s.Failure = NewServerError(string(outline))
	}
	if !mayHaveUsage(outline) {
		return
	}
	doc, err := ParseObject(string(outline))
	if err != nil {
		return
	}
	answer, object := findUsage(doc)
	n := readCounts(object)
	if max(n[inputPart], n[outputPart], n[totalPart], n.cache()) <= 0 && !object.Get("iterations.0").Exists() {
		return // a placeholder, or usage in other units
	}
	kind, before := doc.Get("type").Str, s.Usage
	s.reader.CacheApart = kind == "message" || kind == "message_start" || kind == "message_delta"
	s.reader.Read(object, &s.Usage)
	switch {
	case kind == "message_start": // its output count is provisional
		s.Usage.Output, s.Usage.Reasoning = nil, nil
	case n[inputPart] == absent && n[outputPart] == absent && n[totalPart] > 0: // as from Jina's reranker
		s.Usage.Input = &n[totalPart]
	case s.outliner.listed && doc.Get("meta_info").Exists(): // SGLang answers a batch with a list
		s.Usage.Input, s.Usage.Cached = sum(before.Input, n[inputPart]), sum(before.Cached, n[cachedPart])
		s.Usage.Output = sum(before.Output, n[outputPart])
	}
	s.Usage.Source = object.Get(SourceKey).Str
	s.ID = cmp.Or(answer.Get("id").Str, answer.Get("responseId").Str, s.ID)
	s.Model = cmp.Or(answer.Get("model").Str, answer.Get("modelVersion").Str, s.Model)
	s.Found++
}

// mayHaveUsage spares most events of a stream from being parsed.
func mayHaveUsage(outline []byte) bool {
	return bytes.Contains(outline, []byte(`okens":`)) || bytes.Contains(outline, []byte(`ount":`))
}

// findUsage returns the object with the counts, and the answer that they are of.
func findUsage(doc gjson.Result) (answer, usage gjson.Result) {
	for _, path := range []string{
		"usage.billed_units", "usage", "response.usage", "message.usage", "x_groq.usage", "choices.0.usage",
		"usageMetadata", "meta.billed_units", "delta.usage.billed_units", "meta_info",
	} {
		if usage = doc.Get(path); !usage.IsObject() {
			continue
		}
		if holder, _, _ := strings.Cut(path, "."); holder == "response" || holder == "message" {
			return doc.Get(holder), usage
		}
		return doc, usage
	}
	if doc.Get("prompt_eval_count").Exists() {
		return doc, doc
	}
	return doc, gjson.Result{}
}

func sum(earlier *int, n int) *int {
	switch {
	case n == absent:
		return earlier
	case earlier == nil:
		return &n
	}
	return new(min(*earlier+n, MaxCount))
}
