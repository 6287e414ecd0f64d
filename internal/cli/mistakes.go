package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
)

var plainWord = regexp.MustCompile(`^[\w-]*$`)

// checkDashes refuses a long flag typed with one dash, since pflag would read
// -model=x as -m odel=x. It returns the command that args name.
func checkDashes(root *cobra.Command, args []string) (*cobra.Command, error) {
	cmd, rest, err := root.Find(args)
	if err != nil {
		return root, nil // cobra has more to say about an unknown command
	}
	for i := 0; i < len(rest) && rest[i] != "--"; i++ {
		word, _, hasValue := strings.Cut(rest[i], "=")
		name := strings.TrimLeft(word, "-")
		dashes := len(word) - len(name)
		flag := cmd.Flags().Lookup(name)
		switch {
		case dashes == 0:
			continue
		case dashes == 1 && len(name) == 1:
			flag = cmd.Flags().ShorthandLookup(name)
		case dashes != 2 && flag != nil:
			return cmd, fmt.Errorf("%s takes two dashes: write --%s", word, name)
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // its value may look like anything
		}
	}
	return cmd, nil
}

// explainUsage words what cobra refused. Cobra quotes whole arguments, and a
// mistyped flag or a misplaced URL may hold a key.
func explainUsage(cmd *cobra.Command, args []string, err error) string {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := scrub.Line(unknown.GetSpecifiedName())
		if unknown.GetSpecifiedShortnames() != "" {
			return "unknown flag: -" + name
		}
		name, _, _ = strings.Cut(name, " ") // a flag and its value, quoted as one
		if advice := insteadOf(cmd, name); advice != "" {
			return fmt.Sprintf("unknown flag: --%s; %s", name, advice)
		}
		return "unknown flag: --" + name
	}
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return "a flag is not valid: write --NAME VALUE or --NAME=VALUE"
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return strings.TrimSuffix(err.Error(), invalid.Unwrap().Error()) + explainValue(invalid.GetFlag(), invalid.Unwrap()).Error()
	}
	if !cmd.HasParent() && slices.Equal(args, []string{"version"}) {
		return "version is a flag: write --version"
	}
	for _, arg := range args {
		if !plainWord.MatchString(arg) && strings.HasPrefix(err.Error(), "unknown command "+strconv.Quote(arg)) {
			return strayURL(cmd).Error()
		}
	}
	return strings.TrimSpace(err.Error())
}

// explainValue drops what pflag and strconv add to a cause.
func explainValue(flag *pflag.Flag, cause error) error {
	if _, ok := errors.AsType[*strconv.NumError](cause); !ok {
		return cause
	}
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

func strayURL(cmd *cobra.Command) error {
	return fmt.Errorf("%s takes no URL or file; to measure a server, use: tokenmeter bench URL", cmd.CommandPath())
}

// insteadOf says what to write for a flag that other tools have, if anything.
func insteadOf(cmd *cobra.Command, typed string) string {
	switch {
	case slices.Contains([]string{"url", "base-url", "host"}, typed) && strings.Contains(cmd.Use, "URL"):
		return "the URL needs no flag: " + cmd.CommandPath() + " URL"
	case typed == "users" && cmd.Flag("by") != nil && cmd.Flag("slo") != nil:
		return "to search for a number of users, give --by concurrency"
	case typed == "users" && cmd.Flag("concurrency") != nil:
		return "-c sets the number of users"
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest := config.Nearest(names, typed); nearest != "" {
		return "did you mean --" + nearest + "?"
	}
	return ""
}
