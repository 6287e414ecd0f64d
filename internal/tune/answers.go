package tune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/check"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/view"
)

// loadCheck is the one without which the others prove nothing, since random words pass some of them.
const loadCheck = "load"

// check asks at the concurrency that the server will have. On a slow one it settles for a commoner fault.
func (tr *trial) check(ctx context.Context) {
	const answerTokens, seconds, fewest, usual, leastStreams, mostStreams = 25, 60, 48, 288, 4, 256
	w := &tr.workload
	spec := check.Spec{Extra: w.Extra, Timeout: w.Timeout, SaveText: w.SaveText, Seed: 1}
	var err error
	if spec.Server, err = w.Connection(); err != nil {
		tr.Unchecked = tr.space.Secrets.Quote(err.Error())
		return
	}
	spec.Server.Secrets = append(spec.Server.Secrets, tr.space.SecretValues()...)
	if s := tr.near; s != nil {
		if !strings.Contains(s.Model, scrub.Mask) { // a name that held a secret is found anew
			spec.Server.Model = cmp.Or(spec.Server.Model, s.Model)
		}
		spec.Concurrency = int(min(max(value(s.Load.Achieved.Concurrency), leastStreams), mostStreams))
		if requests := int(value(s.OutputTokensPerSecond) * seconds / answerTokens); requests < usual {
			spec.Requests = max(requests, fewest)
		}
	}
	tr.enter("checking", nil)
	result, err := check.Run(ctx, spec, check.Options{Follow: tr.followCheck})
	if ctx.Err() != nil {
		return
	}
	if tr.Checks = new(search.Checks); err != nil {
		tr.Checks.Blocked, tr.Unchecked = []string{loadCheck}, tr.space.Secrets.Quote(err.Error())
		return
	}
	tr.Checks.Passed, tr.Checks.Failed = result.Named(check.Passed), result.Named(check.Failed)
	for _, c := range result.Checks {
		if c.Blocked {
			tr.Checks.Blocked = append(tr.Checks.Blocked, c.Name)
		}
	}
	if dir, err := check.NewFolder(tr.checkOf(tr.number), ""); err == nil {
		_ = result.Save(dir) // the journal has what decides
	}
	tr.note("  Checks: %d passed, %d failed, %d skipped", len(tr.Checks.Passed), len(tr.Checks.Failed), len(result.Named(check.Skipped)))
}

// answersOf reports whether a point was shown to answer rightly under load, with a sentence on its checks.
func (j *journal) answersOf(point search.Point) (right bool, words string) {
	for _, r := range j.of(point) {
		c := r.Checks
		if c == nil {
			continue
		}
		switch right = slices.Contains(c.Passed, loadCheck); {
		case r.Unchecked != "":
			return false, "They could not be checked: " + r.Unchecked
		case len(c.Failed) > 0:
			return right, fmt.Sprintf("It fails the check of %s.", strings.Join(c.Failed, " and of "))
		case !right:
			return false, "It failed no check, but whether it answers rightly under load was not settled."
		}
		return true, fmt.Sprintf("It passed %s and failed none.", view.Plural(len(c.Passed), "check"))
	}
	return false, "They have not been checked."
}
