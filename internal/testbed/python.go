package testbed

import (
	"context"
	_ "embed" // for the requirements
)

//go:embed requirements.txt
var pythonRequirements string

// Python returns the path of an interpreter that has the packages of
// requirements.txt: the official clients, the model writer and the linters.
func Python(ctx context.Context) (string, error) {
	return Environment{
		Name:         "python",
		Conda:        []string{"python=3.12.15", "pip"},
		Requirements: pythonRequirements,
	}.Install(ctx, "python")
}
