package testbed

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// LlamaTokens is llama-server's own account of its work since it started.
type LlamaTokens struct {
	UncachedInput, Output int
}

// ReadLlamaTokens reads the counters of the llama-server at url.
func ReadLlamaTokens(ctx context.Context, url string) (LlamaTokens, error) {
	page, err := ReadPage(ctx, url+"/metrics")
	if err != nil {
		return LlamaTokens{}, err
	}
	input, inputErr := llamaCounter(page, "prompt_tokens_total")
	output, outputErr := llamaCounter(page, "tokens_predicted_total")
	return LlamaTokens{UncachedInput: input, Output: output}, errors.Join(inputErr, outputErr)
}

func llamaCounter(page, name string) (int, error) {
	// A large counter may be rounded, as in 1.23457e+06, and must not pass for exact.
	match := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindStringSubmatch(page)
	if match == nil {
		return 0, fmt.Errorf("no exact %s in:\n%s", name, page)
	}
	return strconv.Atoi(match[1])
}
