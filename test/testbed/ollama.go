package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// OllamaContextTokens is the length to which Ollama silently cuts a prompt.
const OllamaContextTokens = 512

// With more than one thread, a few tokens can take seconds on a busy machine.
const modelfileFormat = `FROM %s
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_thread 1
`

// Ollama prints its address without a scheme.
var ollamaReady = regexp.MustCompile(`Listening on (127\.0\.0\.1:\d+) `)

// StartOllama serves model as NAME:latest, installing Ollama and writing the
// model if need be. Ollama loads the model on its first request.
func StartOllama(ctx context.Context, model Model) (*Server, error) {
	weights, err := model.File(ctx)
	if err != nil {
		return nil, err
	}
	program, err := Environment{Name: "ollama", Conda: []string{"ollama=0.24.0=cpu_hacd46da_0"}}.Install(ctx, "ollama")
	if err != nil {
		return nil, err
	}
	serve := exec.Command(program, "serve")
	serve.Env = []string{
		"OLLAMA_HOST=127.0.0.1:0",
		"OLLAMA_NO_CLOUD=1",
		"OLLAMA_CONTEXT_LENGTH=" + strconv.Itoa(OllamaContextTokens),
	}
	server, err := startInOwnHome(ctx, serve, ollamaReady)
	if err != nil {
		return nil, err
	}
	server.URL = "http://" + server.URL
	if err := importIntoOllama(ctx, program, server, string(model), weights); err != nil {
		server.Stop()
		return nil, fmt.Errorf("import %s into Ollama: %w", weights, err)
	}
	return server, nil
}

func importIntoOllama(ctx context.Context, program string, server *Server, name, weights string) error {
	modelfile := filepath.Join(server.home, "Modelfile")
	if err := os.WriteFile(modelfile, fmt.Appendf(nil, modelfileFormat, weights), 0o600); err != nil {
		return err
	}
	create := exec.CommandContext(ctx, program, "create", name, "--file", modelfile)
	create.Env = []string{"HOME=" + server.home, "OLLAMA_HOST=" + server.URL, "OLLAMA_NO_CLOUD=1"}
	return Run(create)
}
