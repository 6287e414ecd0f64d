package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/workload"
)

// workloadFlags say what kinds of request are sent.
type workloadFlags struct {
	// base is the only class, or else the defaults of each.
	base        workload.Class
	classes     []string
	models      []string
	cancelShare float64
}

// addClassFlags binds the flags that a class can also set for itself.
func addClassFlags(flags *pflag.FlagSet, c *workload.Class) {
	flags.StringVar(&c.Dataset, "dataset", c.Dataset, "take prompts, conversations or a trace from this `FILE`, - or hf://datasets/OWNER/NAME/FILE")
	flags.Var(&c.Turns, "turns", "the `NUMBER` of turns in a conversation, as 4 or 2-6; with a dataset, the most to take (default 1, or all)")
	flags.Var(thinkValue{c}, "think-time", "the pause after each answer of a conversation (default a dataset's own)")
	flags.Var((*countValue)(&c.PrefixTokens), "prefix-tokens", "open each prompt with a shared system prompt of this many tokens")
	flags.Var(rangeValue{&c.PrefixShare, 0.001, 0.99}, "prefix-share", "or with one that is this share of the mean input")
	flags.Var((*countValue)(&c.Prefixes), "prefixes", "how many different system prompts there are (default 1)")
}

func (f *workloadFlags) add(flags *pflag.FlagSet) {
	addClassFlags(flags, &f.base)
	flags.StringArrayVar(&f.classes, "class", nil, "add a class to a mix, from a `LIST` such as name=chat,weight=70,input-tokens=128; repeatable")
	flags.StringSliceVar(&f.models, "models", nil, "mix several models or adapters, from a `LIST` such as a,b or a=3,b=1")
	flags.Var(rangeValue{&f.cancelShare, 0, 1}, "cancel-share", "hang up on this share of the requests in mid-answer")
}

// classFlags are the keys of a --class.
func classFlags(c *workload.Class) *pflag.FlagSet {
	flags := pflag.NewFlagSet("class", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	addClassFlags(flags, c)
	flags.StringVar(&c.Name, "name", c.Name, "")
	flags.StringVar(&c.Model, "model", c.Model, "")
	flags.Var(rangeValue{&c.Weight, 1e-6, 1e9}, "weight", "")
	flags.Var(&c.Input, "input-tokens", "")
	flags.Var(&c.Output, "output-tokens", "")
	return flags
}

func classKeys() (keys []string) {
	classFlags(new(workload.Class)).VisitAll(func(flag *pflag.Flag) { keys = append(keys, flag.Name) })
	return keys
}

// resolve returns the classes, with their datasets still to be opened.
func (f *workloadFlags) resolve() (classes []workload.Class, err error) {
	if len(f.classes) > 0 && len(f.models) > 0 {
		return nil, errors.New("--models and --class both make a mix: give each class its model instead")
	}
	for i, text := range f.classes {
		class, err := parseClass(text, f.base)
		if err != nil {
			return nil, fmt.Errorf("--class number %d: %w", i+1, err)
		}
		if class.Name == "" {
			class.Name = "class " + strconv.Itoa(i+1)
		}
		classes = append(classes, class)
	}
	for _, text := range f.models {
		class := f.base
		model, weight, weighted := strings.Cut(strings.TrimSpace(text), "=")
		if class.Name, class.Model = model, model; model == "" || weighted && classFlags(&class).Set("weight", weight) != nil {
			return nil, errors.New("--models takes names, each with a weight or not, as in a,b or a=3,b=1")
		}
		classes = append(classes, class)
	}
	if len(classes) == 0 {
		classes = append(classes, f.base)
	}
	for i := range classes {
		if c := &classes[i]; c.Dataset == "" && c.Think != nil && *c.Think == 0 {
			c.Think = nil // there is no delay to override
		}
	}
	if classes[0] == (workload.Class{}) {
		return nil, nil
	}
	return classes, checkClasses(classes)
}

func parseClass(text string, class workload.Class) (workload.Class, error) {
	pairs, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return class, errors.New(`want KEY=VALUE pairs between commas, with "quotes" around a pair that holds one`)
	}
	base, flags := class, classFlags(&class)
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		key = strings.ReplaceAll(strings.TrimSpace(key), "_", "-")
		flag := flags.Lookup(key)
		if !found && key != "" && unicode.IsDigit(rune(key[0])) {
			return class, fmt.Errorf("%q stands alone, since a comma ends a pair: a class takes no list, and thousands are written without a comma", scrub.Line(pair))
		}
		if !found || flag == nil {
			return class, fmt.Errorf("%q is not KEY=VALUE with a known key: use %s", scrub.Line(pair), strings.Join(classKeys(), ", "))
		}
		value = strings.TrimSpace(value)
		if key == "weight" {
			value = strings.TrimSuffix(value, "%")
		}
		if err := flag.Value.Set(value); err != nil {
			return class, fmt.Errorf("%s: %w", key, err)
		}
	}
	// A class's own length of prefix replaces the default, whichever way each is given.
	if class.PrefixTokens != base.PrefixTokens && class.PrefixShare == base.PrefixShare {
		class.PrefixShare = 0
	} else if class.PrefixShare != base.PrefixShare && class.PrefixTokens == base.PrefixTokens {
		class.PrefixTokens = 0
	}
	return class, nil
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

// thinkValue is a flag for a class's think time, which tells zero from unset.
type thinkValue struct{ class *workload.Class }

func (t thinkValue) Set(text string) error {
	think := new(time.Duration) // the old one may be shared with other classes
	if err := (*durationValue)(think).Set(text); err != nil {
		return err
	}
	t.class.Think = think
	return nil
}

func (t thinkValue) String() string {
	var think durationValue
	if t.class.Think != nil {
		think = durationValue(*t.class.Think)
	}
	return think.String()
}

func (thinkValue) Type() string { return new(durationValue).Type() }
