package testbed

import (
	"context"
	_ "embed" // for the requirements
)

const condaPython = "python=3.12.15"

var (
	//go:embed requirements.txt
	pythonRequirements string
	//go:embed requirements-llm-engine.txt
	llmEngineRequirements string
)

// Python returns the path of an interpreter that has the packages of
// requirements.txt: the official clients, the model writer and the linters.
func Python(ctx context.Context) (string, error) {
	return pythonWith(ctx, "python", pythonRequirements)
}

// LLMEnginePython returns the path of an interpreter that has Scale's client,
// which requires an older openai package than Python has.
func LLMEnginePython(ctx context.Context) (string, error) {
	return pythonWith(ctx, "llm-engine", llmEngineRequirements)
}

func pythonWith(ctx context.Context, name, requirements string) (string, error) {
	return Environment{Name: name, Conda: []string{condaPython, "pip"}, Requirements: requirements}.Install(ctx, "python")
}
