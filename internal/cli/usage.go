package cli

import (
	"errors"
	"fmt"
	"regexp"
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
		if nearest := nearestFlag(cmd.Flags(), name); nearest != "" {
			return fmt.Sprintf("unknown flag: --%s; did you mean --%s?", name, nearest)
		}
		return "unknown flag: --" + name
	}
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return "a flag is not valid: write --NAME VALUE or --NAME=VALUE"
	}
	for _, arg := range args {
		if !plainWord.MatchString(arg) && strings.HasPrefix(err.Error(), "unknown command "+strconv.Quote(arg)) {
			return cmd.CommandPath() + " takes no URL or file; to measure a server, use: tokenmeter bench URL"
		}
	}
	return strings.TrimSpace(err.Error())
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
