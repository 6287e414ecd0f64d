package report

import (
	"fmt"
	"strings"

	"tokenmeter/internal/proxy/ledger"
)

// UsageNotes says, a sentence each, where the figures are less than they seem.
func UsageNotes(usage ledger.Usage) (notes []string) {
	total := usage.Total
	notes = OmissionNotes(usage.Omissions)
	if total.Requests == 0 {
		return append([]string{"No requests were found."}, notes...)
	}
	ofAll := func(n int64) string { return grouped(int(n)) + " of " + plural(int(total.Requests), "request") }
	if total.Estimated > 0 {
		notes = append(notes, fmt.Sprintf("Counts are estimates for %s.", ofAll(total.Estimated)))
	}
	if total.Uncounted > 0 {
		notes = append(notes, fmt.Sprintf("The input or the output is unknown for %s, and adds nothing to the totals.", ofAll(total.Uncounted)))
	}
	if reported := total.Cached.Requests; reported > 0 && reported < total.Input.Requests {
		notes = append(notes, fmt.Sprintf("Cached tokens were reported for only %s.", ofAll(reported)))
	}
	if usage.Query.Prices != nil && total.Unpriced > 0 {
		notes = append(notes, fmt.Sprintf("Cost is missing for %s, for want of a price or a count.", ofAll(total.Unpriced)))
	}
	if total.UnpricedWrites > 0 {
		notes = append(notes, fmt.Sprintf("Cache writes have no price for %s, and are charged too little: add cache_write, and cache_write_1h for those kept an hour.", ofAll(total.UnpricedWrites)))
	}
	if len(usage.UnpricedModels) > 0 {
		notes = append(notes, fmt.Sprintf("There is no price for %s.", someLabels(usage.UnpricedModels)))
	}
	if total.Sketched {
		notes = append(notes, "With this many requests, the quantiles of large groups are within 0.1%, not exact.")
	}
	return notes
}

// OmissionNotes says which requests are in no figure.
func OmissionNotes(o ledger.Omissions) (notes []string) {
	if o.Unmetered > 0 {
		notes = append(notes, fmt.Sprintf("%s passed unmetered, outside these figures: %s.", plural(int(o.Unmetered), "request"), someLabels(o.Routes)))
	}
	if o.Dropped > 0 {
		notes = append(notes, fmt.Sprintf("%s could not be stored, so these figures may be too low. The proxy's log says why.", plural(int(o.Dropped), "request")))
	}
	return notes
}

func someLabels(labels []string) string {
	const most = 5
	var names []string
	for _, label := range labels[:min(len(labels), most)] {
		names = append(names, UsageLabel(label))
	}
	if len(labels) > most {
		names = append(names, fmt.Sprintf("and %d more", len(labels)-most))
	}
	return strings.Join(names, ", ")
}

// TraceNotes says what a trace holds, and what it leaves out.
func TraceNotes(s ledger.TraceSummary) []string {
	notes := []string{fmt.Sprintf("The trace holds %s, %s with hash_ids.", plural(s.Requests, "request"), grouped(s.Hashed))}
	if left := s.Failed + s.Uncounted; left > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s: %s failed, and %s had no input or no output to replay.",
			plural(left, "request"), grouped(s.Failed), grouped(s.Uncounted)))
	}
	if s.Estimated > 0 {
		notes = append(notes, fmt.Sprintf("The lengths of %s are estimates.", plural(s.Estimated, "request")))
	}
	if s.Models > 1 {
		notes = append(notes, fmt.Sprintf("It mixes %s; --model picks one.", plural(s.Models, "model")))
	}
	return append(notes, OmissionNotes(s.Omissions)...)
}
