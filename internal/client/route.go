package client

import (
	"fmt"
	"regexp"
	"strings"
)

// foreignRoute matches the routes of LLM servers that no protocol speaks. They are listed,
// since any other path may be a gateway's prefix.
var foreignRoute = regexp.MustCompile(`(` + strings.Join([]string{
	`(/v\d+|/api)?/(rerank|reranking|score|classify|pooling|embed|moderations|ocr|infill|realtime|batches|tokenize|detokenize)`,
	`(/v\d+)?/audio/(transcriptions|translations|speech)`,
	`(/v\d+)?/images/(generations|edits|variations)`,
	`/v\d+/(videos|files|complete|chat|messages/count_tokens|responses/input_tokens)`,
	`:(generateContent|streamGenerateContent|embedContent)`,
	`/converse(-stream)?`,
}, "|") + `)/*$`)

// CheckRoute refuses a path that ends in a route that tokenmeter does not speak. It quotes
// only that route, since the rest may hold a secret.
func CheckRoute(path string) error {
	match := foreignRoute.FindStringSubmatch(path)
	if match == nil {
		return nil
	}
	return fmt.Errorf("tokenmeter does not speak %s: it measures text generation and embeddings, on routes such as /v1/chat/completions", match[1])
}
