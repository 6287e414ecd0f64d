package engine

import (
	"slices"
	"strings"
)

// Info is what a server revealed. Any part may be missing.
type Info struct {
	Engine
	Version string
	Models  []Model
	// ContextLength holds for every model that has none of its own.
	ContextLength int
	// MetricsPath is where the server has a Prometheus page. If it has none,
	// MetricsHint may say why, or how to turn it on.
	MetricsPath, MetricsHint string
	// Stalled says that a probe timed out, and the rest were not tried.
	Stalled bool
}

// A Model is one that a server lists.
type Model struct {
	ID            string // as the server spells it
	Label         string // fit to print and store
	Aliases       []string
	ContextLength int
}

// Answers reports whether the model goes by a name.
func (m Model) Answers(name string) bool {
	return m.ID == name || m.ID == name+":latest" || slices.Contains(m.Aliases, name)
}

// Title returns the engine's name and version, as far as they are known.
func (info *Info) Title() string { return strings.TrimSpace(info.Name + " " + info.Version) }

// ContextOf returns a model's context length in tokens, or zero if it is not known.
func (info *Info) ContextOf(name string) int {
	for _, model := range info.Models {
		if model.Answers(name) && model.ContextLength > 0 {
			return model.ContextLength
		}
	}
	return info.ContextLength
}
