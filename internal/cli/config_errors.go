package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
)

// flagMention finds the flags in a message, as in "-n" or "--extra number 2".
var flagMention = regexp.MustCompile(`(?:^|\s)(--[a-z][a-z0-9-]*|-[a-zA-Z]\b)(?: number (\d+))?`)

// readConfig reads the file that a flag names, if it names one.
func readConfig(flag, path string) (config.File, error) {
	if path == "" {
		return config.File{}, nil
	}
	file, err := config.Read(path)
	if unknown, ok := errors.AsType[*config.UnknownKeyError](err); ok {
		err = fmt.Errorf("%s: %w", path, suggestKey(unknown))
	}
	if err != nil {
		return file, fmt.Errorf("--%s: %w", flag, err)
	}
	return file, nil
}

func suggestKey(unknown *config.UnknownKeyError) error {
	const longestKey, fewKeys = 64, 16
	known := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, key := range unknown.Known {
		known.Bool(key, false, "")
	}
	if nearest := nearestFlag(known, scrub.Clip(flagName(unknown.Key), longestKey)); nearest != "" {
		return fmt.Errorf("%w; did you mean %s?", unknown, nearest)
	}
	switch {
	case slices.Contains(unknown.Known, "bench"):
		return fmt.Errorf("%w; the sections are %s, and flags go under bench", unknown, strings.Join(unknown.Known, ", "))
	case len(unknown.Known) <= fewKeys:
		return fmt.Errorf("%w; the keys here are %s", unknown, strings.Join(unknown.Known, ", "))
	}
	return fmt.Errorf("%w; the keys here are url and the long flags in --help", unknown)
}

// explainValue drops what pflag and strconv add to a cause.
func explainValue(flag *pflag.Flag, err error) error {
	if _, ok := errors.AsType[*strconv.NumError](err); ok {
		switch kind := flag.Value.Type(); {
		case kind == "bool":
			return errors.New("want true or false")
		case strings.HasPrefix(kind, "uint"):
			return errors.New("want a whole number, 0 or more")
		case strings.HasPrefix(kind, "int"):
			return errors.New("want a whole number")
		}
		return errors.New("want a number")
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return invalid.Unwrap()
	}
	return err
}

func valueError(line int, key string, err error) error {
	return fmt.Errorf("line %d: %s: %w", line, key, err)
}

// locate adds to a usage error where the file set the flags that it mentions, since
// most values are checked only once all of them are known.
func (in *invocation) locate(err error) error {
	if exitCode(err) != exitUsage {
		return err
	}
	var places []string
	add := func(name string, number int) {
		values := in.fromFile[name]
		if number > len(values) {
			return
		}
		if place := fmt.Sprintf("%s is on line %d", keyOf(name), values[number-1].line); !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	if strings.HasPrefix(err.Error(), "the URL") {
		add(urlKey, 1)
	}
	for _, match := range flagMention.FindAllStringSubmatch(err.Error(), -1) {
		name, long := strings.CutPrefix(match[1], "--")
		if !long {
			if flag := in.cmd.Flags().ShorthandLookup(name[1:]); flag != nil {
				name = flag.Name
			}
		}
		number, _ := strconv.Atoi(match[2]) // none means the first
		add(name, max(number, 1))
	}
	if len(places) == 0 {
		return err
	}
	return fmt.Errorf("%w\nIn %s, %s", err, in.path, strings.Join(places, " and "))
}
