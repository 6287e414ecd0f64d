package ui

import (
	"context"
	"fmt"
	"io"
	"strings"

	"tokenmeter/internal/load"
	"tokenmeter/internal/playground"
)

const longestField = 512

// A Flag is one of bench's, by its long name.
type Flag struct{ Name, Value string }

// A FlagError is bench's refusal of one flag's value.
type FlagError struct {
	Flag string
	Err  error
}

func (e *FlagError) Error() string { return e.Err.Error() }

// A BenchFunc checks flags as bench does, and sends nothing.
type BenchFunc func(*playground.Endpoint, []Flag) (Benchmark, error)

// A Benchmark is a bench command that is ready to run.
type Benchmark struct {
	// Command is the equal command line, with its secrets masked.
	Command   string
	Stages    int
	Simulated bool
	// Run fills the folder dir. Ending ctx stops it and keeps the results. Neither that nor a
	// missed objective is an error.
	Run func(ctx context.Context, dir string, watcher Watcher) error
}

// A Watcher is written a run's notes, and is told of each stage.
type Watcher interface {
	io.Writer
	Follow(progress func() load.Progress) (stop func())
}

// A runForm is all that a page may say of a run. No field is a path, or names a flag.
type runForm struct {
	Endpoint     string `json:"endpoint"`
	Model        string `json:"model"`
	Protocol     string `json:"protocol"`
	Concurrency  string `json:"concurrency"`
	Rate         string `json:"rate"`
	Requests     string `json:"requests"`
	Duration     string `json:"duration"`
	Warmup       string `json:"warmup"`
	InputTokens  string `json:"input-tokens"`
	OutputTokens string `json:"output-tokens"`
	Objectives   string `json:"slo"`
}

// flags leaves out the empty fields, which so keep bench's defaults.
func (f runForm) flags() (flags []Flag, err error) {
	for _, flag := range []Flag{
		{"model", f.Model}, {"protocol", f.Protocol}, {"concurrency", f.Concurrency}, {"rate", f.Rate},
		{"requests", f.Requests}, {"duration", f.Duration}, {"warmup", f.Warmup},
		{"input-tokens", f.InputTokens}, {"output-tokens", f.OutputTokens}, {"slo", f.Objectives},
	} {
		if len(flag.Value) > longestField {
			return nil, &FlagError{flag.Name, fmt.Errorf("--%s is longer than %d bytes", flag.Name, longestField)}
		}
		if flag.Value = strings.TrimSpace(flag.Value); flag.Value != "" {
			flags = append(flags, flag)
		}
	}
	return flags, nil
}
