package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
)

const (
	configFlag = "config"
	urlKey     = "url"
	classFlag  = "class"
	classesKey = "classes"
)

// An invocation is a command's URL and flags, with what its config file added to them.
type invocation struct {
	cmd *cobra.Command
	url string

	path string // of the config file, if there is one
	file config.File
	// fromFile holds the values that the file gave, by flag or urlKey. Those that
	// the command line overrode are not in it.
	fromFile map[string][]fileValue
}

// A fileValue is one value of a flag.
type fileValue struct {
	line int
	text string
	// template is the text as it was written, if it refers to the environment.
	template string
}

// urlArgument asks for the server's URL, unless a config file may give it.
func urlArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && cmd.Flags().Changed(configFlag) {
		return nil
	}
	err := oneArgument("the server's URL")(cmd, args)
	if len(args) == 0 {
		return fmt.Errorf("%w\nUsually Ollama is at localhost:11434, llama.cpp at localhost:8080 and vLLM at localhost:8000", err)
	}
	return err
}

// runConfigured is a RunE for bench.
func (f *benchFlags) runConfigured(cmd *cobra.Command, args []string) (err error) {
	if f.invoked, err = configure(cmd, args); err != nil {
		return usageError(err)
	}
	f.tokenizer.file = &f.invoked.file // a pipe cannot be read twice
	return f.invoked.locate(f.run(cmd, f.invoked.url))
}

// configure sets each flag that the command line left alone and the config file gives.
func configure(cmd *cobra.Command, args []string) (in invocation, err error) {
	in = invocation{cmd: cmd, path: cmd.Flag(configFlag).Value.String(), fromFile: map[string][]fileValue{}}
	if len(args) > 0 {
		in.url = args[0]
	}
	if in.file, err = readConfig(configFlag, in.path); err != nil {
		return in, err
	}
	if err := in.applySection(len(args) > 0); err != nil {
		return in, fmt.Errorf("--config: %s: %w", in.path, err)
	}
	if len(args) == 0 && in.url == "" {
		return in, errors.New("no server is named: give its URL as the argument, or as url in the config file's bench section")
	}
	return in, nil
}

func flagName(key string) string { return strings.ReplaceAll(strings.ToLower(key), "_", "-") }

// named returns the items of a map with their keys spelled as in known.
func named(items []config.Value, known []string) ([]config.Value, error) {
	items = slices.Clone(items)
	lines := map[string]int{}
	for i, item := range items {
		name := flagName(item.Key)
		if name == classFlag && slices.Contains(known, classesKey) {
			name = classesKey
		}
		if !slices.Contains(known, name) {
			return nil, suggestKey(&config.UnknownKeyError{Line: item.Line, Key: item.Key, Known: known})
		}
		if first, repeated := lines[name]; repeated {
			return nil, fmt.Errorf("line %d: %s is already on line %d", item.Line, name, first)
		}
		items[i].Key, lines[name] = name, item.Line
	}
	return items, nil
}

// keyOf returns a flag's key in a file.
func keyOf(flag string) string {
	if flag == classFlag {
		return classesKey
	}
	return flag
}

func (in *invocation) applySection(urlGiven bool) error {
	known, flags := []string{urlKey}, map[string]*pflag.Flag{}
	in.cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != configFlag && flag.Name != "help" {
			known, flags[keyOf(flag.Name)] = append(known, keyOf(flag.Name)), flag
		}
	})
	items, err := named(in.withoutSearch(), known)
	if err != nil {
		return err
	}
	for _, item := range items {
		if item.Key == urlKey {
			err = in.applyURL(item, urlGiven)
		} else {
			err = in.apply(flags[item.Key], item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withoutSearch returns the keys of the bench section, less capacity's if this is another command.
func (in *invocation) withoutSearch() []config.Value {
	search := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(searchFlags).add(search)
	var kept []config.Value
	var ignored []string
	for _, item := range in.file.Bench.Items {
		if name := flagName(item.Key); search.Lookup(name) != nil && in.cmd.Flag(name) == nil {
			ignored = append(ignored, name)
		} else {
			kept = append(kept, item)
		}
	}
	if len(ignored) > 0 {
		newConsole(in.cmd).note("The config is of a capacity search. bench runs one load, and ignores %s. To search: tokenmeter capacity --config %s",
			strings.Join(ignored, ", "), shellQuote(in.path))
	}
	return kept
}

func (in *invocation) applyURL(item config.Value, overridden bool) error {
	if item.Kind != config.Scalar || item.Text == "" {
		return valueError(item.Line, urlKey, errors.New("want one URL, as in http://127.0.0.1:8080"))
	}
	if err := refuseSecret(urlKey, item.Text); err != nil {
		return valueError(item.Line, urlKey, err)
	}
	if !overridden {
		in.url, in.fromFile[urlKey] = item.Text, []fileValue{{line: item.Line, text: item.Text}}
	}
	return nil
}

func (in *invocation) apply(flag *pflag.Flag, item config.Value) error {
	values, err := flagValues(flag, item, filepath.Dir(in.path))
	if err != nil {
		return err
	}
	for _, value := range values {
		if err := refuseSecret(flag.Name, value.text); err != nil {
			return valueError(value.line, item.Key, err)
		}
	}
	if flag.Changed {
		// A header that was left out of a saved config can be given again without losing the others.
		given := givenValues(flag)
		values = slices.DeleteFunc(values, func(value fileValue) bool {
			return slices.ContainsFunc(given, func(text string) bool { return fieldName(flag.Name, text) == fieldName(flag.Name, value.text) })
		})
		if len(values) == 0 || !isKeyed(flag.Name) {
			return nil
		}
		return in.setBefore(flag, values, given)
	}
	return in.set(flag, values)
}

// setBefore puts the file's values first, since a later one wins.
func (in *invocation) setBefore(flag *pflag.Flag, values []fileValue, given []string) error {
	list, _ := flag.Value.(pflag.SliceValue) // a keyed flag is repeatable
	if err := in.set(flag, values); err != nil {
		return err
	}
	return list.Replace(slices.Concat(list.GetSlice()[len(given):], given))
}

func (in *invocation) set(flag *pflag.Flag, values []fileValue) error {
	for _, value := range values {
		err := value.expand(flag.Name)
		if err == nil {
			err = in.cmd.Flags().Set(flag.Name, value.text)
		}
		if err != nil {
			return valueError(value.line, keyOf(flag.Name), explainValue(flag, err))
		}
		in.fromFile[flag.Name] = append(in.fromFile[flag.Name], value)
	}
	return nil
}
