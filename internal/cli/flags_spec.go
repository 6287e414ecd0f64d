package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"tokenmeter/benchmark"
	"tokenmeter/internal/config"
	"tokenmeter/internal/hub"
	"tokenmeter/internal/target"
)

const configFlag = "config"

// A specFlag is the flag for one key of a benchmark.Spec.
type specFlag struct {
	// name may be followed by a comma and the flag's letter. A flag with no placeholder takes no value.
	name, placeholder, usage string
}

func (f specFlag) isAmong(names []string) bool {
	name, _, _ := strings.Cut(f.name, ",")
	return slices.Contains(names, name)
}

func only(flags []specFlag, names ...string) []specFlag {
	return slices.DeleteFunc(flags, func(f specFlag) bool { return !f.isAmong(names) })
}

func without(flags []specFlag, names ...string) []specFlag {
	return slices.DeleteFunc(flags, func(f specFlag) bool { return f.isAmong(names) })
}

// specFlags binds flags to a Spec.
type specFlags struct {
	spec   benchmark.Spec
	config string
	// defaults are made once, for the help.
	defaults *benchmark.Spec
	// given holds the flags in their order, to be laid over a config file.
	given [][2]string
}

// group returns a section of the help.
func (f *specFlags) group(title string, flags ...specFlag) flagGroup {
	return flagGroup{title, func(set *pflag.FlagSet) { f.add(set, flags...) }}
}

func (f *specFlags) add(set *pflag.FlagSet, flags ...specFlag) {
	for _, flag := range flags {
		name, letter, _ := strings.Cut(flag.name, ",")
		switch name {
		case configFlag:
			textFlag(set, &f.config, name, flag.placeholder, flag.usage)
		case junitFlag:
			addJUnitFlag(set)
		default:
			added := set.VarPF(specValue{f, name, flag.placeholder}, name, letter, flag.usage)
			if flag.placeholder == "" {
				added.NoOptDefVal = "true"
			}
		}
	}
}

// overConfig returns the Spec that the flags and any config file give together.
func (f *specFlags) overConfig() (benchmark.Spec, error) {
	if f.config == "" {
		return f.spec, nil
	}
	spec, err := benchmark.ReadConfig(f.config)
	if err != nil {
		return spec, flagError(configFlag, err)
	}
	spec.Mode = f.spec.Mode
	for _, flag := range f.given {
		_ = spec.Set(flag[0], flag[1]) // f.spec has taken it
	}
	return spec, nil
}

// connection is for the commands that reach a server and run no benchmark.
func (f *specFlags) connection(url string) target.Config {
	s := &f.spec
	return target.Config{URL: url, APIKey: s.APIKey, Headers: s.Headers, CACert: s.CACert, Insecure: s.Insecure, HTTP2: s.HTTP2}
}

// tokenizers also returns the config file, of which those commands ignore the bench section.
func (f *specFlags) tokenizers(console console) (*target.Tokenizers, config.File, error) {
	file, err := readConfig(configFlag, f.config)
	if err != nil {
		return nil, file, err
	}
	tokenizers, err := target.NewTokenizers(f.spec.Tokenizer, file.Models, hub.Options{Progress: console.downloads()})
	return tokenizers, file, err
}

// readConfig reads the file that a flag names, if it names one.
func readConfig(flag, path string) (config.File, error) {
	if path == "" {
		return config.File{}, nil
	}
	file, err := config.Read(path)
	return file, flagError(flag, err)
}

type specValue struct {
	flags            *specFlags
	key, placeholder string
}

func (v specValue) Set(text string) error {
	v.flags.given = append(v.flags.given, [2]string{v.key, text})
	return v.flags.spec.Set(v.key, text)
}

// String gives the default, for the help.
func (v specValue) String() string {
	if v.flags.defaults == nil {
		v.flags.defaults = new(benchmark.Defaults(v.flags.spec.Mode))
	}
	return strings.Join(v.flags.defaults.Get(v.key), ",")
}

func (v specValue) Type() string {
	if v.placeholder == "" {
		return "bool"
	}
	return v.placeholder
}
