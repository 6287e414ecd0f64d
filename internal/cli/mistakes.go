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
		return strings.TrimSuffix(err.Error(), invalid.Unwrap().Error()) + explainValue(invalid.GetFlag(), err).Error()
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
	if nearest := nearestFlag(cmd.Flags(), typed); nearest != "" {
		return "did you mean --" + nearest + "?"
	}
	return ""
}

// nearestFlag returns the flag that typed is a slip or a part of, if any.
func nearestFlag(flags *pflag.FlagSet, typed string) (nearest string) {
	const shortestPart = 3
	tolerated := min(2, len(typed)/3) // any two short names are alike
	best := tolerated + 1
	flags.VisitAll(func(flag *pflag.Flag) {
		distance := editDistance(typed, flag.Name)
		if len(typed) >= shortestPart && strings.Contains(flag.Name, typed) {
			distance = min(distance, tolerated)
		}
		if distance < best {
			nearest, best = flag.Name, distance
		}
	})
	return nearest
}

// editDistance counts the insertions, deletions and changes of a byte that turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			change := diagonal
			if a[i] != b[j] {
				change++
			}
			diagonal = row[j+1]
			row[j+1] = min(change, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
