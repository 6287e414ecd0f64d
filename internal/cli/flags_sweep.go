package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/workload"
)

const maxStages = 1000

var groupedNumber = regexp.MustCompile(`^([1-9]\d?),(\d{3})(±\d+)?$`)

// A listValue is a flag that takes one value, or several between commas. The first is also
// kept where a single one would be.
type listValue[T comparable] struct {
	first  *T
	one    func(*T) pflag.Value
	values []T
}

func (l *listValue[T]) Set(text string) error {
	var values []T
	for i, part := range strings.Split(text, ",") {
		part = strings.TrimSpace(part)
		if i > 0 && len(part) == len("000") && part[0] == '0' && !strings.Contains(part, ".") {
			return errors.New("a comma makes a list: write thousands without one")
		}
		var value T
		if err := l.one(&value).Set(part); err != nil {
			return err
		}
		if slices.Contains(values, value) {
			return fmt.Errorf("%s is in the list twice: to measure it again, use --repeat", part)
		}
		values = append(values, value)
	}
	l.values, *l.first = values, values[0]
	return nil
}

func (l *listValue[T]) String() string {
	var parts []string
	for _, value := range l.orElse(*l.first) {
		parts = append(parts, l.one(&value).String())
	}
	return strings.Join(parts, ",")
}

func (l *listValue[T]) Type() string { return l.one(l.first).Type() }

func (l *listValue[T]) isList() bool { return len(l.values) > 1 }

// mayBeOneNumber reports whether the list reads as a number with a thousands separator, as 1,500
// does. The usual steps of a sweep, as in 32,128 or 50,100, do not.
func (l *listValue[T]) mayBeOneNumber() bool {
	match := groupedNumber.FindStringSubmatch(l.String())
	if match == nil {
		return false
	}
	first, _ := strconv.Atoi(match[1]) // the pattern admits only digits
	second, _ := strconv.Atoi(match[2])
	isPowerOfTwo, isSmallMultiple := second&(second-1) == 0, second%first == 0 && second <= 10*first
	return !isPowerOfTwo && !isSmallMultiple
}

// orElse returns the values, unless there is no list of them.
func (l *listValue[T]) orElse(only T) []T {
	if l.isList() {
		return l.values
	}
	return []T{only}
}

// sweepFlags make the stages of a run.
type sweepFlags struct {
	concurrency   listValue[int]
	rate          listValue[float64]
	input, output listValue[workload.Length]
	repeat        int
}

// count returns the number of stages.
func (f *sweepFlags) count() int {
	n := max(f.repeat, 1)
	for _, size := range []int{len(f.concurrency.values), len(f.rate.values), len(f.input.values), len(f.output.values)} {
		n = min(n, maxStages+1) * max(size, 1)
	}
	return n
}

// checkThousands looks at each list that may have been meant as one number. Lengths in the
// thousands are usual, so such a list of them is refused. Loads of 1 and 100 are as likely meant.
func checkThousands(flags *pflag.FlagSet, console console) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(interface{ mayBeOneNumber() bool }); !ok || !list.mayBeOneNumber() {
			return
		}
		first, second, _ := strings.Cut(flag.Value.String(), ",")
		if _, ofLengths := flag.Value.(*listValue[workload.Length]); ofLengths {
			err = fmt.Errorf("--%s %s is ambiguous, since a comma makes a list: write %s for one length, or %s,%s to sweep both",
				flag.Name, flag.Value, first+second, second, first)
			return
		}
		console.note("--%s %s is read as a list, of %s and %s. If you meant %s, drop the comma.", flag.Name, flag.Value, first, second, first+second)
	})
	return err
}

// checkOverrides refuses lengths that no request would have, since each class has its own.
func (f *sweepFlags) checkOverrides(flags *pflag.FlagSet, classes []workload.Class, console console) error {
	var ownInput, ownOutput []string
	for _, c := range classes {
		if c.Input != (workload.Length{}) || c.Dataset != "" {
			ownInput = append(ownInput, scrub.Line(c.Name))
		}
		if c.Output != (workload.Length{}) {
			ownOutput = append(ownOutput, scrub.Line(c.Name))
		}
	}
	check := func(flag *pflag.Flag, swept bool, overriding []string, cause string) error {
		names := strings.Join(overriding, ", ")
		switch {
		// A run's saved config holds the default, whether or not a class takes it.
		case len(overriding) == 0, flag.Value.String() == flag.DefValue:
		case len(overriding) == len(classes):
			return fmt.Errorf("--%s %s would have no effect, since every class (%s) has its own %s: drop the flag, or leave one class to take it",
				flag.Name, flag.Value, names, cause)
		case swept:
			console.note("The list in --%s does not reach the classes with their own %s: %s.", flag.Name, cause, names)
		}
		return nil
	}
	if err := check(flags.Lookup("input-tokens"), f.input.isList(), ownInput, "input-tokens or dataset"); err != nil {
		return err
	}
	return check(flags.Lookup("output-tokens"), f.output.isList(), ownOutput, "output-tokens")
}

// A step is a stage that is yet to run.
type step struct {
	plan  load.Plan
	point *meter.Point
}

// steps returns every combination, the load changing fastest. Repeats go round them all, so
// that a server that drifts does not favour one.
func (f *sweepFlags) steps(base load.Plan) (steps []step) {
	for repeat := range max(f.repeat, 1) {
		for _, input := range f.input.orElse(base.Workload.Input) {
			for _, output := range f.output.orElse(base.Workload.Output) {
				for _, concurrency := range f.concurrency.orElse(base.Concurrency) {
					for _, rate := range f.rate.orElse(base.Rate) {
						plan := base
						plan.Workload.Input, plan.Workload.Output, plan.Concurrency, plan.Rate = input, output, concurrency, rate
						steps = append(steps, step{plan, &meter.Point{Input: input.String(), Output: output.String(), Repeat: repeat + 1}})
					}
				}
			}
		}
	}
	if len(steps) == 1 {
		steps[0].point = nil
	}
	return steps
}
