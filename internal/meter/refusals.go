package meter

import (
	"cmp"
	"slices"
	"strings"
)

// A refusal is a measured request that the server failed.
type refusal struct {
	start, retryAfter Micros
	limited           bool
}

// A gap is a run of failures with no success among them, by their starts.
type gap struct {
	Period          // from the first failure to the next success, or else to the last failure
	failures        int
	limited         bool // most of them met a rate limit
	closed          bool // a success ended it
	successesBefore int
	retryAfter      Micros // the longest that was asked for
}

func (t *Tally) gaps(refusals []refusal) (gaps []gap) {
	if len(refusals) == 0 {
		return nil
	}
	successes := make([]Micros, 0, t.samples.count)
	for s := range t.samples.all() {
		successes = append(successes, Micros(s.start))
	}
	slices.Sort(successes)
	refusals = slices.SortedFunc(slices.Values(refusals), func(a, b refusal) int { return cmp.Compare(a.start, b.start) })
	for len(refusals) > 0 {
		next, _ := slices.BinarySearch(successes, refusals[0].start+1)
		g := gap{Period: Period{From: refusals[0].start}, closed: next < len(successes), successesBefore: next}
		limited := 0
		for ; len(refusals) > 0 && (!g.closed || refusals[0].start < successes[next]); refusals = refusals[1:] {
			g.Until, g.failures = refusals[0].start, g.failures+1
			g.retryAfter = max(g.retryAfter, refusals[0].retryAfter)
			if refusals[0].limited {
				limited++
			}
		}
		if g.limited = 2*limited > g.failures; g.closed {
			g.Until = successes[next]
		}
		gaps = append(gaps, g)
	}
	return gaps
}

// limited counts the requests that met a rate limit.
func (t *Tally) limited() (count int) {
	for _, r := range t.refusals {
		if r.limited {
			count++
		}
	}
	return count
}

func (t *Tally) bans() []gap {
	return slices.DeleteFunc(t.gaps(t.refusals), func(g gap) bool { return !g.limited || !g.closed })
}

// Bans counts the times that a rate limit refused requests, and then let them through again.
func (t *Tally) Bans() int { return len(t.bans()) }

// RateLimit returns the requests a second that a quota let through while it refused many others, if
// that is known. It counts from the end of one ban to the end of another, which is a whole number
// of the quota's periods. A small quota gives none, since chance bursts exceed it at far lower rates.
func (t *Tally) RateLimit() *float64 {
	const leastQuota, leastRefused = 100, 0.1
	bans := t.bans()
	if len(bans) < 2 {
		return nil
	}
	first, last := bans[0], bans[len(bans)-1]
	accepted, refused := float64(last.successesBefore-first.successesBefore), 0.0
	for _, ban := range bans[1:] {
		refused += float64(ban.failures)
	}
	if accepted < leastQuota*float64(len(bans)-1) || refused < leastRefused*(accepted+refused) {
		return nil
	}
	return ratio(accepted, (last.Until - first.Until).Seconds())
}

// outage names a time in which the server served nothing, since a count of failures would
// only say how often we asked.
func (e evidence) outage() *Finding {
	const leastFailures, shortest = 3, 500_000
	outages := slices.DeleteFunc(e.gaps(e.refusals), func(g gap) bool {
		// A stream that waits out a ban fails only once.
		return (g.failures < leastFailures || g.Length() < shortest) && (e.stage.Rate > 0 || g.retryAfter < shortest)
	})
	// Where half of the requests fail by chance, several in a row are no event.
	slices.SortFunc(outages, func(a, b gap) int { return cmp.Compare(b.failures, a.failures) })
	if len(outages) == 0 || e.samples.count == 0 || !outages[0].limited && 2*outages[0].failures < e.requests.Failed {
		return nil
	}
	worst, severity := outages[0], Note
	worst.Until = max(worst.Until, worst.From+worst.retryAfter)
	if worst.Length().Seconds() > lagShare*e.summary.Window {
		severity = Invalid
	}
	length, at := seconds(worst.Length().Seconds()), seconds((worst.From - e.stage.Opens).Seconds())
	if worst.limited {
		return finding(limitRate, severity, "The server refused every request for %s, from %s into the window: that is a rate limit. "+
			"Lower the load, or find the limit with tokenmeter capacity.", length, at)
	}
	return finding("outage", severity, "Every request failed for %s, from %s into the window: %d of the %d failures are that one outage. "+
		"Check the server's log for a restart.", length, at, worst.failures, e.requests.Failed)
}

// Mentions reports whether the request's error has any of some words, which are in lower case.
func (r *Record) Mentions(words ...string) bool {
	message := strings.ToLower(r.Error)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(message, word) })
}
