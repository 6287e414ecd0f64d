package target

import (
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target/engine"
)

// ChooseModel returns the name to send. It is empty if the server lists none and
// none was given: a request then shows whether the server minds.
func ChooseModel(info engine.Info, name string, needed bool) (string, error) {
	listed := info.Models
	switch {
	case name == "" && len(listed) == 1:
		return listed[0].ID, nil
	case name == "" && len(listed) > 1 && needed:
		return "", config.Invalid(fmt.Errorf("the server has %d models; choose one with -m:\n%s", len(listed), listModels(listed)), "model")
	case name != "" && info.AnswersAnyModel && !ListsModel(info, name):
		// It would answer all the same, and the results would carry the wrong name.
		return "", UnknownModel(info, name)
	}
	return name, nil
}

// ListsModel gives a server that lists nothing the benefit of the doubt.
func ListsModel(info engine.Info, name string) bool {
	return len(info.Models) == 0 || slices.ContainsFunc(info.Models, func(m engine.Model) bool { return m.Answers(name) })
}

// UnknownModel is the error for a name that the server does not list.
func UnknownModel(info engine.Info, name string) error {
	return config.Invalid(fmt.Errorf("the server has no model %q; choose one with -m:\n%s", scrub.Line(name), listModels(info.Models)), "model")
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
