package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/workload"
)

// resolveClasses finds what kinds of request are sent. Their datasets are still to be opened.
func (s *settings) resolveClasses() error {
	spec := &s.spec
	if len(spec.Classes) > 0 && len(spec.Models) > 0 {
		return refuse("models classes", "--models and --class both make a mix: give each class its model instead")
	}
	var own []Class
	for i, class := range spec.Classes {
		class.Name = cmp.Or(class.Name, "class "+strconv.Itoa(i+1))
		own = append(own, class)
	}
	for _, text := range spec.Models {
		model, weight, weighted := strings.Cut(strings.TrimSpace(text), "=")
		class := Class{Name: model, Model: model}
		if f, _ := fieldOf(&class, "weight"); model == "" || weighted && f.set(weight) != nil {
			return refuse("models", "--models takes names, each with a weight or not, as in a,b or a=3,b=1")
		}
		own = append(own, class)
	}
	if len(own) == 0 {
		own = []Class{{}}
	}
	var classes []workload.Class
	for _, class := range own {
		classes = append(classes, spec.complete(class))
	}
	if classes[0] != (workload.Class{}) {
		s.load.Workload.Classes = classes
	}
	return config.Invalid(checkClasses(classes), classesKey, "models", "turns")
}

// complete gives a class what it takes from the Spec.
func (s *Spec) complete(c Class) workload.Class {
	shared := Class{Dataset: s.Dataset, Turns: s.Turns, ThinkTime: s.ThinkTime, Prefixes: s.Prefixes}
	// A class's own length of prefix replaces the Spec's, whichever way each is given.
	if c.PrefixTokens == 0 && c.PrefixShare == 0 {
		shared.PrefixTokens, shared.PrefixShare = s.PrefixTokens, s.PrefixShare
	}
	if c.NoDataset {
		shared.Dataset = ""
	}
	fillIn(&c, &shared)
	if c.Dataset == "" && c.ThinkTime != nil && *c.ThinkTime == 0 {
		c.ThinkTime = nil // there is no delay to override
	}
	return workload.Class{
		Name: c.Name, Model: c.Model, Weight: c.Weight, Input: c.InputTokens, Output: c.OutputTokens, Dataset: c.Dataset,
		Turns: c.Turns, Think: c.ThinkTime, Prefixes: c.Prefixes, PrefixTokens: c.PrefixTokens, PrefixShare: c.PrefixShare,
	}
}

func checkClasses(classes []workload.Class) error {
	if len(classes) > workload.MaxClasses {
		return fmt.Errorf("the mix has %d classes, and the limit is %d", len(classes), workload.MaxClasses)
	}
	for i, class := range classes {
		switch {
		case slices.ContainsFunc(classes[:i], func(earlier workload.Class) bool { return earlier.Name == class.Name }):
			return fmt.Errorf("two classes are named %q: give each its own name", scrub.Line(class.Name))
		case class.Turns.Mean() > workload.MaxTurns:
			return fmt.Errorf("a conversation has at most %d turns", workload.MaxTurns)
		case class.Dataset != "" && !class.Turns.IsFixed():
			return errors.New("with a dataset, turns is the most to take from each conversation: give one number")
		case class.Dataset != "" && class.Input != (workload.Length{}):
			return fmt.Errorf("the class %q takes its prompts from a dataset: drop its input-tokens", scrub.Line(class.Name))
		}
	}
	return nil
}
