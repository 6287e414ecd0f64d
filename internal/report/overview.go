package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

// newStagesSheet makes one sheet of the stages of a sweep or a search: a row for each.
func newStagesSheet(result run.Result) sheet {
	first := &result.Stages[0]
	page := sheet{tables: []table{stagesTable(result)}}
	from, to := 0, len(result.Stages)
	if c := result.Capacity; c != nil {
		page.heading = newHeading(result.Target, first, "capacity by "+c.Unit)
		page.verdicts, page.headlines = []remark{capacityVerdict(c)}, capacityHeadlines(c, result.Stages)
		// The other probes only led the way, and those past the limit are meant to go wrong.
		if from = to - 1; c.Stage != nil {
			from, to = *c.Stage, *c.Stage+1
			page.facts = workloadFacts(&result.Stages[from])
			if !result.Stages[from].Verdict.Trustworthy {
				page.verdicts = append(page.verdicts, newRemark(bad, "✗", "The probe that passed is not trustworthy; see below"))
			}
		}
	} else {
		page.heading = newHeading(result.Target, first, sweepTitle(result.Sweep))
		page.verdicts, page.facts = []remark{sweepVerdict(result.Stages)}, sweepFacts(result)
	}
	if slices.ContainsFunc(result.Stages, func(s meter.Summary) bool { return s.RatesEstimated }) {
		page.legend = estimateLegend
	}
	page.findings = stageRemarks(result.Stages[from:to], from)
	return page
}

func sweepTitle(sweep *meter.Sweep) string {
	if len(sweep.Varies) == 0 {
		if sweep.Repeats == 1 {
			return "only the first stage"
		}
		return plural(sweep.Repeats, "repeat")
	}
	return "sweep over " + strings.ReplaceAll(strings.Join(sweep.Varies, " and "), "_", " ")
}

func sweepVerdict(stages []meter.Summary) remark {
	var doubted []string
	for i := range stages {
		if !stages[i].Verdict.Trustworthy {
			doubted = append(doubted, strconv.Itoa(i+1))
		}
	}
	if len(doubted) > 0 {
		return newRemark(bad, "✗", fmt.Sprintf("Not trustworthy: %s of %d (%s)", plural(len(doubted), "stage"), len(stages), strings.Join(doubted, ", ")))
	}
	return newRemark(good, "✓", "Every stage is trustworthy")
}

func capacityVerdict(c *meter.Capacity) remark {
	switch c.Result {
	case meter.Found:
		return newRemark(good, "✓", c.Message)
	case meter.LightestFails:
		return newRemark(bad, "✗", c.Message)
	}
	return newRemark(caution, "!", c.Message)
}

func capacityHeadlines(c *meter.Capacity, stages []meter.Summary) []headline {
	if c.Stage == nil {
		return nil
	}
	span := "at least " + brief(*c.Low)
	if c.High != nil && c.Result != meter.ClientLimit {
		span = brief(*c.Low) + " to " + brief(*c.High)
	}
	estimated := stages[*c.Stage].RatesEstimated
	unit := "Concurrency"
	if arrivals := meter.Arrivals(stages); c.Unit == meter.ByRate {
		unit = strings.ToUpper(arrivals[:1]) + arrivals[1:] + "/s"
	}
	all := []headline{
		{unit, span},
		{"Output tokens/s", optional(c.OutputTokensPerSecond, estimated)},
	}
	if passed := &stages[*c.Stage]; passed.BatchSize > 0 {
		all[1] = headline{"Texts/s", optional(passed.TextsPerSecond, false)}
	}
	if c.CostPerMillionTokens != nil || c.CostPerMillionOutput != nil {
		all = append(all, headline{"Cost/M output", optional(c.CostPerMillionOutput, estimated)},
			headline{"Cost/M in and out", optional(c.CostPerMillionTokens, estimated)})
	}
	return all
}

// latencyKeys are the two that a row shows. With a rate they run from when a request was due.
func latencyKeys(s *meter.Summary) (first, second meter.Key) {
	ttft, e2e := waits(s)
	if streamed(s) {
		return ttft, meter.TPOT
	}
	return e2e, ""
}

func stagesTable(result run.Result) table {
	first, second := latencyKeys(&result.Stages[0])
	header, legend := []string{"req/s", "tok/s", "e2e", "p99"}, "tok/s is of output; e2e is the median end-to-end time in ms, and p99 its tail."
	if second != "" {
		header, legend = []string{"req/s", "tok/s", "TTFT", "p99", "TPOT"}, "tok/s is of output; TTFT and TPOT are medians in ms, and p99 is TTFT's."
	}
	if result.Stages[0].BatchSize > 0 {
		header[1], legend = "texts/s", strings.TrimPrefix(legend, "tok/s is of output; ")
	}
	if result.Stages[0].Load.Asked.Rate != nil {
		legend += " Times run from when a request was due."
	}
	t := table{header: row{name: "Stage", cells: header}}
	for i := range result.Stages {
		s := &result.Stages[i]
		cells := []string{
			optional(s.RequestsPerSecond, false), throughputOf(s).figure(),
			p50().cell(s.Metrics[first], false), p99().cell(s.Metrics[first], false),
		}
		if second != "" {
			cells = append(cells, p50().cell(s.Metrics[second], estimated(s, second)))
		}
		name := fmt.Sprintf("%*d  %s", len(strconv.Itoa(len(result.Stages))), i+1, joined(pointName(s, result.Sweep)))
		t.rows = append(t.rows, row{name: name, note: strings.Join(printable(rowMarks(i, s, result.Sweep)...), ", "), cells: cells})
	}
	t.footer = []remark{{tone: quiet, text: legend + " For all of one stage: tokenmeter report RUN --stage N."}}
	return t
}

// pointName gives what sets a stage apart from the others of its sweep, if it has one.
func pointName(s *meter.Summary, sweep *meter.Sweep) string {
	var parts []string
	asked := s.Load.Asked
	if asked.Rate != nil {
		parts = append(parts, brief(*asked.Rate)+"/s")
	}
	if asked.Concurrency != nil {
		parts = append(parts, "c="+strconv.Itoa(*asked.Concurrency))
	}
	if varies(sweep, "input_tokens") {
		parts = append(parts, "in="+s.Point.Input)
	}
	if varies(sweep, "output_tokens") {
		parts = append(parts, "out="+s.Point.Output)
	}
	const longest = 24
	return clip(strings.Join(parts, " "), longest)
}

// rowMarks come with the gravest first, since there may be room for only one.
func rowMarks(i int, s *meter.Summary, sweep *meter.Sweep) (marks []string) {
	switch {
	case s.Probe != nil && s.Probe.Passed:
		return []string{"passed"}
	case s.Probe != nil:
		return []string{"✗ " + s.Probe.Limit}
	case s.Requests.Failed > 0:
		marks = append(marks, grouped(s.Requests.Failed)+" failed")
	case !s.Verdict.Trustworthy:
		marks = append(marks, "✗")
	}
	if sweep != nil && slices.Contains(sweep.Knees, i) {
		marks = append(marks, "◀ knee")
	}
	if s.Objectives != nil && !s.Objectives.Met {
		marks = append(marks, "misses")
	}
	return marks
}

func sweepFacts(result run.Result) (facts []fact) {
	sweep := result.Sweep
	for _, i := range sweep.Knees {
		facts = append(facts, newFact("Knee", pointName(&result.Stages[i], sweep), "past it, latency grows faster than throughput"))
	}
	if len(sweep.Knees) == 0 && variesLoad(sweep) {
		facts = append(facts, newFact("Knee", whyNoKnee(result.Stages)))
	}
	for _, fit := range sweep.Fits {
		load := "at " + pointName(&result.Stages[fit.Stages[0]], nil)
		if !fit.Alone {
			load += ", queueing included"
		}
		if fit.TokensPerSecond == nil {
			facts = append(facts, newFact("Prefill fit", "TTFT does not rise in a line with the input", load))
			continue
		}
		quality := "R² " + strconv.FormatFloat(fit.RSquared, 'f', 3, 64)
		if len(fit.Stages) == 2 {
			quality = "from two stages only"
		}
		facts = append(facts, newFact("Prefill fit", figure(*fit.TokensPerSecond)+" tokens/s", "overhead "+brief(*fit.Overhead)+" ms", quality, load))
	}
	return facts
}

func varies(sweep *meter.Sweep, axis string) bool {
	return sweep != nil && slices.Contains(sweep.Varies, axis)
}

func variesLoad(sweep *meter.Sweep) bool {
	return varies(sweep, meter.ByConcurrency) || varies(sweep, meter.ByRate)
}

func endedEarly(stages []meter.Summary) bool { return !stages[len(stages)-1].Ended.AsPlanned() }

func whyNoKnee(stages []meter.Summary) string {
	loads := map[string]bool{}
	for i := range stages {
		loads[askedLoad(stages[i].Load.Asked)] = true
	}
	switch {
	case endedEarly(stages):
		return "unknown: the sweep ended early"
	case len(loads) < 3:
		return "unknown: it takes three loads or more"
	}
	return "none within these loads: widen the list"
}

// stageRemarks gives each diagnosis and finding of the judged stages once, in the words of the
// last stage that has it.
func stageRemarks(judged []meter.Summary, firstIndex int) []remark {
	type shared struct {
		remark
		key    string
		stages []string
	}
	var found []shared
	for i := range judged {
		number := strconv.Itoa(firstIndex + i + 1)
		for _, r := range append(diagnoses(&judged[i]), findings(judged[i].Verdict)...) {
			key, _, _ := strings.Cut(r.text, ":")
			key, _, _ = strings.Cut(r.sign+key, ".")
			at := slices.IndexFunc(found, func(s shared) bool { return s.key == key })
			if at < 0 {
				at, found = len(found), append(found, shared{key: key})
			}
			found[at].remark, found[at].stages = r, append(found[at].stages, number)
		}
	}
	slices.SortStableFunc(found, func(a, b shared) int { return cmp.Compare(a.sign, b.sign) })
	var remarks []remark
	for _, s := range found {
		last := len(s.stages) - 1
		if s.text = "Stage " + s.stages[last] + ": " + s.text; last > 0 {
			s.text += " Also in " + strings.Join(s.stages[:last], ", ") + "."
		}
		remarks = append(remarks, s.remark)
	}
	return remarks
}

// StageLine sums up a stage in one line, for a run that goes on. There is no total in a search.
func StageLine(number, total int, s *meter.Summary) string {
	name := fmt.Sprintf("Stage %d of %d", number, total)
	if s.Point == nil {
		name = fmt.Sprintf("Probe %d", number)
	}
	first, _ := latencyKeys(s)
	rate := throughputOf(s)
	parts := printable(append([]string{
		rate.figure() + " " + strings.TrimPrefix(rate.unit, "output ") + "/s",
		meter.Lookup(first).Label + " p99 " + withUnit(p99().cell(s.Metrics[first], false), "ms"),
	}, rowMarks(0, s, nil)...)...)
	return name + ", " + pointName(s, nil) + ": " + strings.Join(parts, ", ")
}
