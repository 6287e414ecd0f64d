package cli

import (
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/engine"
	"tokenmeter/internal/scrub"
)

// chooseModel returns the name to send. It is empty if the server lists none and
// none was given: a request then shows whether the server minds.
func chooseModel(info engine.Info, name string, needed bool) (string, error) {
	listed := info.Models
	switch {
	case name == "" && len(listed) == 1:
		return listed[0].ID, nil
	case name == "" && len(listed) > 1 && needed:
		return "", fmt.Errorf("the server has %d models; choose one with -m:\n%s", len(listed), listModels(listed))
	case name != "" && info.AnswersAnyModel && !listsModel(info, name):
		// It would answer all the same, and the results would carry the wrong name.
		return "", unknownModel(info, name)
	}
	return name, nil
}

// listsModel gives a server that lists nothing the benefit of the doubt.
func listsModel(info engine.Info, name string) bool {
	return len(info.Models) == 0 || slices.ContainsFunc(info.Models, func(m engine.Model) bool { return m.Answers(name) })
}

func unknownModel(info engine.Info, name string) error {
	return fmt.Errorf("the server has no model %q; choose one with -m:\n%s", scrub.Line(name), listModels(info.Models))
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
