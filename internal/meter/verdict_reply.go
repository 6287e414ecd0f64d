package meter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tokenmeter/internal/wire"
)

// The checks in this file ask whether all that the server said was understood.

// The codes of those findings that the playground shows too.
const (
	UsageMismatch = "usage_mismatch"
	UnreadContent = "unread_content"
	UnknownFinish = "unknown_finish_reason"
)

const (
	maxFinishReasons = 32
	// otherReasons stands for the finish reasons past that limit.
	otherReasons = "(other)"
	// An unknown field in an answer's opening and closing events is likely to describe it. In
	// more events than that, it is likely to be output.
	framingEvents = 2
	// A server may count as reasoning a few speculated tokens that it then drops.
	unexplainedShare = 0.05
)

// replies is the evidence of what servers said of their answers.
type replies struct {
	reasons                 map[string]int // of all measured requests; the rest is of successes
	unknownEnds, filtered   int
	mismatched, unexplained int // answers, and their tokens
	outputTokens            int
	unread, unreadOutput    int
	unreadName              string
}

func (p *replies) add(r *Record) {
	p.countReason(r.FinishReason)
	if r.Outcome != OK {
		return
	}
	switch ending := wire.EndingOf(r.FinishReason); {
	case ending == wire.Filtered:
		p.filtered++
	case ending == wire.UnknownEnding && r.FinishReason != "":
		p.unknownEnds++
	}
	p.outputTokens += r.Output.N
	if r.UnexplainedTokens > 0 {
		p.mismatched++
		p.unexplained += r.UnexplainedTokens
	}
	if r.Unread == "" {
		return
	}
	if p.unread++; p.unread == 1 || r.Unread < p.unreadName {
		p.unreadName = r.Unread
	}
	if r.UnreadEvents > framingEvents {
		p.unreadOutput++
	}
}

// countReason keeps the names that sort first, so that the order of the records does not matter.
func (p *replies) countReason(reason string) {
	if reason == "" {
		return
	}
	if p.reasons == nil {
		p.reasons = map[string]int{otherReasons: 0}
	}
	if p.reasons[reason]++; len(p.reasons) <= maxFinishReasons+1 {
		return
	}
	var last string
	for name := range p.reasons {
		if name != otherReasons {
			last = max(last, name)
		}
	}
	p.reasons[otherReasons] += p.reasons[last]
	delete(p.reasons, last)
}

func (p *replies) finishReasons() map[string]int {
	counts := map[string]int{}
	for reason, count := range p.reasons {
		if count > 0 {
			counts[reason] = count
		}
	}
	return counts
}

// named lists the first few reasons for one ending.
func (p *replies) named(ending wire.Ending) string {
	const quoted = 4
	var names []string
	for _, reason := range slices.Sorted(maps.Keys(p.reasons)) {
		if reason != otherReasons && wire.EndingOf(reason) == ending {
			names = append(names, fmt.Sprintf("%.60q", reason))
		}
	}
	if len(names) > quoted || p.reasons[otherReasons] > 0 {
		names = append(names[:min(len(names), quoted)], "others")
	}
	return strings.Join(names, ", ")
}

func (e evidence) unknownFinish() *Finding {
	if e.replies.unknownEnds == 0 {
		return nil
	}
	return finding(UnknownFinish, Note, "%d of %d answers ended for a reason that tokenmeter does not know (%s), and count as successes. "+
		"Check in the server's manual that it means no failure.", e.replies.unknownEnds, e.requests.OK, e.replies.named(wire.UnknownEnding))
}

func (e evidence) filteredAnswers() *Finding {
	if e.replies.filtered == 0 {
		return nil
	}
	return finding("filtered_answers", Note, "%d of %d answers were refused or stopped by a content filter (%s). They count as successes, "+
		"and may be short. Use other prompts.", e.replies.filtered, e.requests.OK, e.replies.named(wire.Filtered))
}

func (e evidence) usageMismatch() *Finding {
	p, severity := &e.replies, Note
	if p.mismatched == 0 {
		return nil
	}
	if float64(p.unexplained) > unexplainedShare*float64(p.outputTokens) {
		severity = Invalid
	}
	return finding(UsageMismatch, severity, "The server's counts for %d of %d answers do not add up, by %s beside %d of output: a total "+
		"is not the sum of its parts, a part exceeds its whole, or far more was streamed than counted. They are used as given, so token rates and TPOT may be wrong. "+
		"If a gateway is in the way, measure the engine directly.", p.mismatched, e.requests.OK, plural(p.unexplained, "token"), p.outputTokens)
}

func (e evidence) unreadContent() *Finding {
	p, severity := &e.replies, Note
	if p.unread == 0 {
		return nil
	}
	if e.overOnePercent(p.unreadOutput) {
		severity = Invalid
	}
	return finding(UnreadContent, severity, "%d of %d answers had content that tokenmeter cannot read, such as %.60q. It is not timed, "+
		"so if the model generated it, TTFT and TPOT are wrong. Ask for text alone, or try another --protocol.", p.unread, e.requests.OK, p.unreadName)
}
