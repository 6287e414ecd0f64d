package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/engine"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
)

// chooseModel returns the name to send. It is empty if the server lists none and
// none was given: the preflight then shows whether the server minds.
func (b *benchmark) chooseModel(traits wire.Traits) (string, error) {
	name, listed := b.request.model, b.info.Models
	if fromExtra := b.extra.Get("model"); fromExtra.Exists() && fromExtra.Str != name {
		return "", errors.New("--extra model would put another name on the results: use -m")
	}
	switch {
	case name == "" && len(listed) == 1:
		return listed[0].ID, nil
	case name == "" && len(listed) > 1 && traits.NamesModel:
		return "", fmt.Errorf("the server has %d models; choose one with -m:\n%s", len(listed), listModels(listed))
	case name == "" || b.listsModel(name):
		return name, nil
	case b.info.AnswersAnyModel:
		// It would answer all the same, and the results would carry the wrong name.
		return "", b.unknownModel()
	}
	return name, nil
}

// listsModel gives a server that lists nothing the benefit of the doubt.
func (b *benchmark) listsModel(name string) bool {
	return len(b.info.Models) == 0 || slices.ContainsFunc(b.info.Models, func(m engine.Model) bool {
		return m.ID == name || m.ID == name+":latest" || slices.Contains(m.Aliases, name)
	})
}

func (b *benchmark) unknownModel() error {
	return fmt.Errorf("the server has no model %q; choose one with -m:\n%s", scrub.Line(b.request.model), listModels(b.info.Models))
}

func listModels(models []engine.Model) string {
	const shown = 40
	var lines []string
	for _, model := range models[:min(len(models), shown)] {
		lines = append(lines, "  "+model.Label)
	}
	if len(models) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(models)-shown))
	}
	return strings.Join(lines, "\n")
}
