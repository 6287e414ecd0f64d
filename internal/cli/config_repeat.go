package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
	"tokenmeter/internal/load"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
)

var shellSafe = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// A recipe is what it takes to repeat a run. It holds no secret.
type recipe struct {
	cmd      *cobra.Command
	url      argument
	flags    []recipeFlag
	path     string      // of the config file, if it has more than a bench section
	sections config.File // that file's other sections
}

type recipeFlag struct {
	*pflag.Flag
	values []argument
}

// An argument is a value in the two forms that may be stored.
type argument struct {
	shown string // with its secrets masked
	saved string // what a config file can hold of it
	// withheld says that the user must give it again, and that saved is partial or empty.
	withheld bool
}

// recipe describes the run as it was finally settled.
func (b *benchmark) recipe() recipe {
	return b.invoked.recipe(b.pinnedDefaults(), b.target.Secrets)
}

// pinnedDefaults returns what the run chose for flags that shape the load, so that
// neither a later release nor detection can choose otherwise.
func (b *benchmark) pinnedDefaults() map[string]string {
	flags, p := b.invoked.cmd.Flags(), b.load.WithDefaults()
	pins := map[string]string{
		"seed": strconv.FormatUint(p.Workload.Seed, 10), "timeout": b.request.timeout.String(),
		"protocol": b.stage.Protocol,
	}
	pinIf := func(applies bool, flag, value string) {
		if applies {
			pins[flag] = value
		}
	}
	pinIf(p.Concurrency > 0 && b.search == nil, "concurrency", strconv.Itoa(p.Concurrency))
	if b.search != nil {
		pins["precision"], pins["max-probes"] = formatNumber(b.search.Precision), strconv.Itoa(b.search.MaxProbes)
	}
	pinIf(flags.Changed("rate"), "arrival", string(p.Arrival))
	pinIf(p.Arrival == load.Gamma, "burstiness", formatNumber(p.Burstiness))
	pinIf(flags.Changed("slo"), "slo-share", formatNumber(b.result.sloShare))
	pinIf(b.model == "" && b.stage.Model != "" && !flags.Changed("models") && !flags.Changed(classFlag), "model", b.stage.Model)
	// Beside a dataset, a length that is given replaces those of the rows.
	synthetic := !flags.Changed("dataset") && !slices.ContainsFunc(b.invoked.given(classFlag), func(class string) bool {
		return promptFile(classFlag, class) != ""
	})
	pinIf(synthetic, "input-tokens", p.Workload.Input.String())
	pinIf(synthetic && b.stage.BatchSize == 0, "output-tokens", p.Workload.Output.String())
	return pins
}

func (in *invocation) given(name string) []string {
	if !in.cmd.Flags().Changed(name) {
		return nil
	}
	return givenValues(in.cmd.Flag(name))
}

// recipe lists the flags that were given, and for the others any value in pins.
func (in *invocation) recipe(pins map[string]string, secrets scrub.Secrets) recipe {
	r := recipe{cmd: in.cmd, url: urlWithoutSecrets(in.url, secrets), sections: in.file}
	if len(in.file.Models)+len(in.file.Engines) > 0 {
		r.path = config.PathFrom(".", in.path)
	}
	in.cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains([]string{"out", "json", "dry-run", "help", configFlag}, flag.Name) {
			return
		}
		texts := in.given(flag.Name)
		if pin := pins[flag.Name]; !flag.Changed && pin != "" {
			texts = []string{pin}
		}
		var values []argument
		for _, text := range texts {
			values = append(values, in.argument(flag.Name, text, secrets))
		}
		if len(values) > 0 {
			r.flags = append(r.flags, recipeFlag{flag, values})
		}
	})
	return r
}

func (in *invocation) argument(flag, text string, secrets scrub.Secrets) argument {
	shown := text
	switch flag {
	case "metrics-url":
		return urlWithoutSecrets(text, secrets)
	case classFlag:
		text, _ = classText(classMap(text), ".") // the flag has accepted it, so its keys are known
		shown = text
	case apiKeyFlag:
		if text == "" {
			return argument{}
		}
		shown = scrub.Mask
	case headerFlag:
		if name := fieldName(flag, text); secrets.Hide(text) != text || refuseSecret(flag, text) != nil {
			shown = secrets.Hide(name) + ": " + scrub.Mask
		}
	case extraFlag:
		if field, err := wire.ParseField(text); err != nil || secrets.Hide(text) != text || len(extraSecrets(wire.Extra{field})) > 0 {
			shown = secrets.Hide(field.Key) + "=" + scrub.Mask
		}
	case "route", "model", "models":
		shown = secrets.Hide(text)
	default:
		text = anchored(flag, text, ".")
		shown = text
	}
	for _, value := range in.fromFile[flag] {
		if value.text == text && value.template != "" && secrets.Hide(value.template) == value.template {
			return argument{shown: shown, saved: value.template}
		}
	}
	// Read back, ${NAME} that was typed as plain text would mean something else.
	if shown != text || flag != extraFlag && reference.MatchString(text) || refuseSecret(flag, text) != nil {
		return argument{shown: shown, withheld: true}
	}
	return argument{shown: text, saved: text}
}

func urlWithoutSecrets(text string, secrets scrub.Secrets) argument {
	u := splitURL(text)
	arg := argument{shown: secrets.Hide(u.masked()), saved: u.scheme + u.rest, withheld: u.user+u.query != ""}
	if secrets.Hide(arg.saved) != arg.saved {
		arg.saved, arg.withheld = "", true
	}
	return arg
}

// hasServer is false for the demo, whose server ends with it.
func (r recipe) hasServer() bool { return r.cmd.Flag(configFlag) != nil }

// commandLine returns the run as one command for a POSIX shell, with its secrets masked.
func (r recipe) commandLine() string {
	words := []string{r.cmd.CommandPath()}
	if r.hasServer() {
		words = append(words, shellQuote(r.url.shown))
	}
	if r.path != "" {
		words = append(words, "--config", shellQuote(r.path))
	}
	for _, flag := range r.flags {
		for _, value := range flag.values {
			words = append(words, flag.typed(value.shown))
		}
	}
	return strings.Join(words, " ")
}

func (f recipeFlag) typed(value string) string {
	switch f.NoOptDefVal {
	case "":
		return "--" + f.Name + " " + shellQuote(value)
	case value:
		return "--" + f.Name
	}
	return "--" + f.Name + "=" + shellQuote(value)
}

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// configFile returns the run as a file for --config.
func (r recipe) configFile() ([]byte, error) {
	file := r.sections
	file.Bench = config.Value{Kind: config.Mapping}
	var again []string
	switch {
	case !r.hasServer():
		again = append(again, "the URL of a server")
	case r.url.withheld:
		again = append(again, shellQuote(r.url.shown))
	}
	if r.hasServer() && r.url.saved != "" {
		file.Bench.Items = append(file.Bench.Items, config.Value{Kind: config.Scalar, Key: urlKey, Text: r.url.saved})
	}
	for _, flag := range r.flags {
		saved := config.Value{Kind: config.Sequence}
		for _, value := range flag.values {
			switch {
			case value.withheld:
				again = append(again, flag.typed(value.shown))
			case flag.Name == classFlag:
				saved.Items = append(saved.Items, classMap(value.saved))
			case value.saved != "":
				saved.Items = append(saved.Items, config.Value{Kind: config.Scalar, Text: value.saved})
			}
		}
		if len(saved.Items) == 0 {
			continue
		}
		if !isRepeatable(flag.Flag) {
			saved = saved.Items[0]
		}
		saved.Key = keyOf(flag.Name)
		file.Bench.Items = append(file.Bench.Items, saved)
	}
	return file.Marshal(r.heading(again))
}

func (r recipe) heading(again []string) []string {
	command := r.cmd.CommandPath()
	if !r.hasServer() {
		command = r.cmd.Root().Name() + " bench"
	}
	lines := []string{"To repeat this run: " + command + " --config config.yaml"}
	if len(again) > 0 {
		lines = append(lines, "No secret is saved. Give these again on the command line:")
	}
	for _, what := range again {
		lines = append(lines, "  "+scrub.Line(what))
	}
	return lines
}

// saveConfig leaves the config in the run folder. A run is worth more than its config,
// so a failure is only told.
func (b *benchmark) saveConfig() {
	text, err := b.recipe().configFile()
	if err == nil {
		err = b.folder.SaveConfig(text)
	}
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s already has a config.yaml", b.folder.Dir())
	}
	if err != nil {
		b.console.note("This run's config is not saved: %s. The command in run.json repeats it.", err)
	}
}
