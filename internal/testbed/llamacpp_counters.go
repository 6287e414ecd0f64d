package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
)

// LlamaTokens is llama-server's own account of its work since it started.
type LlamaTokens struct {
	UncachedInput, Output int
}

// ReadLlamaTokens reads the counters of the llama-server at url.
func ReadLlamaTokens(ctx context.Context, url string) (LlamaTokens, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/metrics", nil)
	if err != nil {
		return LlamaTokens{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return LlamaTokens{}, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return LlamaTokens{}, fmt.Errorf("read %s: %w", request.URL, err)
	}
	input, inputErr := llamaCounter(page, "prompt_tokens_total")
	output, outputErr := llamaCounter(page, "tokens_predicted_total")
	return LlamaTokens{UncachedInput: input, Output: output}, errors.Join(inputErr, outputErr)
}

func llamaCounter(page []byte, name string) (int, error) {
	// A large counter may be rounded, as in 1.23457e+06, and must not pass for exact.
	match := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindSubmatch(page)
	if match == nil {
		return 0, fmt.Errorf("no exact %s in:\n%s", name, page)
	}
	return strconv.Atoi(string(match[1]))
}
