package meter

import (
	"math"
	"slices"
)

// The checks in this file ask whether the server did the work that was planned.

// These findings say that a stage was easier than the workload is meant to be.
const (
	cacheHits         = "cache_hits"
	datasetReused     = "dataset_reused"
	objectiveUntested = "objective_untested"
)

// flattered returns such a finding, if it makes the stage untrustworthy.
func (s *Summary) flattered() *Finding {
	for i, f := range s.Verdict.Findings {
		if f.Severity == Invalid && (f.Code == cacheHits || f.Code == datasetReused || f.Code == objectiveUntested) {
			return &s.Verdict.Findings[i]
		}
	}
	return nil
}

const (
	lengthTolerance = 0.10
	inputSlack      = 8 // tokens
	cacheTolerance  = 0.10
	// Different openings may still share their first token or two.
	sharedOpening = 2
	// Where cache hits are hidden, a prompt of which more than one token in this many
	// may be cached gives no prefill speed.
	repeatOneIn = 4
)

func (e evidence) cacheHits() *Finding {
	share, input := e.cachedShare(), e.summary.Metrics[InputTokens]
	if share == nil {
		return nil
	}
	planned := valueOf(e.summary.PlannedCachedShare) + (e.stage.TemplateTokens+sharedOpening)/input.Mean
	if *share <= planned+cacheTolerance {
		return nil
	}
	cause, advice := "the chat template explains", "Leave out --salt, so that prompts differ from earlier runs, or turn the cache off."
	if valueOf(e.summary.PlannedCachedShare) > 0 {
		cause = "the workload's own sharing explains"
	}
	if e.answers.reused > 0 {
		advice = "Use a larger dataset or fewer requests."
	} else if e.stage.OwnPrompts {
		advice = "An earlier run may have sent these prompts: empty the cache, or take other rows, by --shuffle with a new --seed."
	}
	return finding(cacheHits, Invalid, "The server had %.0f%% of the input cached, where %s at most %.0f%%, so TTFT is too good. %s",
		100**share, cause, 100*planned, advice)
}

func (e evidence) datasetReused() *Finding {
	if e.answers.reused == 0 {
		return nil
	}
	// Where the hits are known, cacheHits judges them.
	known := e.cachedShare() != nil || e.summary.withCacheOff() != nil || e.summary.countsNoHits()
	if !known && e.stage.OwnPrompts && float64(e.answers.reused) > cacheTolerance*float64(e.requests.Sent) {
		return finding(datasetReused, Invalid, "The dataset ran out, so %d of %d requests repeat earlier ones. A prefix cache makes those too fast, "+
			"and the server does not say whether it had them cached. Use a larger dataset, or generated prompts of its lengths.", e.answers.reused, e.requests.Sent)
	}
	return finding(datasetReused, Note, "The dataset ran out, so %d of %d requests repeat earlier ones, and a prefix cache makes those too fast. "+
		"Use a larger dataset or fewer requests.", e.answers.reused, e.requests.Sent)
}

// objectiveUntested is given where answers keep an objective only by being too short to have its metric.
func (e evidence) objectiveUntested() *Finding {
	if 2*e.answers.exempt <= e.requests.OK {
		return nil
	}
	severity, advice := Invalid, "Ask for longer answers, or give objectives on ttft or e2e."
	if valueOf(e.summary.Asked.OutputTokens) <= 2 && slices.ContainsFunc(e.stage.Objectives, Objective.IncludesQueue) {
		severity, advice = Note, "Only the other objectives were judged."
	}
	return finding(objectiveUntested, severity, "%d of %d answers had only one or two tokens, so they say nothing of an objective on the time between tokens. %s",
		e.answers.exempt, e.requests.OK, advice)
}

func (e evidence) cacheUnknown() *Finding {
	const code = "cache_unknown"
	input, prefill := e.summary.Metrics[InputTokens], e.summary.Metrics[PrefillSpeed]
	timed := e.summary.Metrics[TTFT] != nil || e.summary.Metrics[ServerPrefill] != nil
	switch {
	case input == nil || !timed || e.answers.cacheUnreported == 0 || e.stage.AtDepth():
		return nil
	case e.answers.cacheHidden > 0 && (e.cache.planned > 0 || e.answers.reused > 0):
		return finding(code, Note, "The server does not report cache hits, and %d of %d prompts repeat much of an earlier one, so those have no "+
			"prefill speed.", e.answers.cacheHidden, e.requests.OK)
	case e.answers.cacheHidden > 0:
		return finding(code, Note, "The server does not report cache hits, and may have seen much of %d of %d prompts before, so those have no "+
			"prefill speed and their TTFT may be too good. Leave out --salt, and keep --input-tokens over %d times the chat template (%.0f tokens).",
			e.answers.cacheHidden, e.requests.OK, repeatOneIn, e.stage.TemplateTokens)
	case prefill == nil, prefill.Source != Server && !e.stage.HidesCache:
		return nil
	case e.stage.OwnPrompts || e.cache.planned > 0:
		return finding(code, Note, "The server does not report cache hits, so what these prompts share with each other, or with an earlier run's, "+
			"makes the prefill speed too high.")
	case e.stage.TemplateTokens >= 1:
		template := min(e.stage.TemplateTokens, input.Mean/repeatOneIn)
		return finding(code, Note, "The server does not report cache hits. Every prompt opens differently, so only the chat template "+
			"can have been cached, which would make the prefill speed up to %.0f%% too high.", math.Ceil(100*template/(input.Mean-template)))
	case e.stage.HidesCache:
		return finding(code, Note, "The server does not report cache hits. Every prompt opens differently, so no more than "+
			"a template of its own can have been cached.")
	}
	return nil
}

// MayRepeat reports whether a prompt of this many tokens may be, in good part, one
// that the server has seen: every prompt repeats the chat template, and some a planned share.
func (s *Stage) MayRepeat(inputTokens int, planned float64) bool {
	return s.FixedSalt || planned*repeatOneIn > 1 || s.TemplateTokens*repeatOneIn > float64(inputTokens)
}

// MuchOf reports whether a part of a prompt is too large to overlook, if it may have been cached.
func MuchOf(part, whole int) bool { return part*repeatOneIn > whole }

func (e evidence) streamIgnored() *Finding {
	const code = StreamIgnored
	switch count := e.answers.wrongFraming; {
	case count == 0:
		return nil
	case e.stage.Stream:
		return finding(code, Note, "%d of %d answers came whole though a stream was asked for, so they have no TTFT, TPOT or ITL. "+
			"Check that the server can stream, or use --no-stream.", count, e.requests.OK)
	default:
		return finding(code, Note, "%d of %d answers were streamed in spite of --no-stream, and are timed as streams.", count, e.requests.OK)
	}
}

func (e evidence) outputShort() *Finding {
	const code = "output_short"
	if e.overOnePercent(e.answers.endedEarly) {
		return finding(code, Invalid, "%d of %d answers stopped short of their forced length with no finish reason, so they were cut, and their times are too good. "+
			"Check any gateway's timeout, or use Triton's gRPC port, which marks an answer's end.", e.answers.endedEarly, e.requests.OK)
	}
	seen, asked := e.summary.Metrics[OutputTokens], e.summary.Asked.OutputTokens
	if seen == nil || asked == nil || e.stage.Structured && !e.stage.ForcedLength || seen.Mean >= (1-lengthTolerance)**asked {
		return nil
	}
	switch {
	case seen.Source == Estimate:
		return finding(code, Note, "Output was short: asked %.0f tokens, got about %.0f by estimate.", *asked, seen.Mean)
	case e.stage.ForcedLength:
		return finding(code, Invalid, "Output was short though its length was forced: asked %.0f tokens, got %.0f. "+
			"Check that input and output fit the context, and that no gateway drops ignore_eos.", *asked, seen.Mean)
	}
	return finding(code, Note, "Output was short: asked %.0f tokens, got %.0f. The length was not forced, "+
		"so compare only with runs of like length.", *asked, seen.Mean)
}

func (e evidence) zeroCounts() *Finding {
	if !e.overOnePercent(e.answers.zeroCounts) {
		return nil
	}
	return finding("zero_counts", Invalid, "The server counted no tokens in the prompt or the text of %d of %d requests, so token rates are too low. "+
		"A gateway may be making up its usage: measure the engine directly, or add --extra stream_options=null.", e.answers.zeroCounts, e.requests.OK)
}

func (e evidence) outputLong() *Finding {
	if e.answers.overLimit == 0 {
		return nil
	}
	return finding("output_long", Note, "%d of %d answers had more tokens than their limit, up to %.0f. "+
		"The server ignores the limit, or counts in another way.", e.answers.overLimit, e.requests.OK, e.summary.Metrics[OutputTokens].Max)
}

// wasCut reports whether a prompt was longer than the context and the server counted
// the whole context, or all but a token of it.
func wasCut(r *Record, stage Stage) bool {
	room := stage.ContextLength*max(stage.BatchSize, 1) - r.Input.N
	return stage.ContextLength > 0 && r.Input.Source == Server && (r.Asked.Input > r.Input.N || r.Asked.InputEstimated) && (room == 0 || room == 1)
}

func (e evidence) inputMismatch() *Finding {
	const code = "input_mismatch"
	counts, a := e.summary.Metrics[InputTokens], &e.answers
	if counts == nil || counts.Source == Estimate || counts.Max == 0 { // of that, zero_counts says more
		return nil
	}
	if e.overOnePercent(a.filledContext) {
		return finding(code, Invalid, "The server cut %d of %d prompts to its context of %d tokens without saying so. "+
			"Raise its context length, or send shorter prompts.", a.filledContext, e.requests.OK, e.stage.ContextLength)
	}
	asked, seen := valueOf(ratio(a.askedInput, a.madeToLength)), valueOf(ratio(a.seenInput, a.madeToLength))
	if asked == 0 || math.Abs(seen-asked) <= max(lengthTolerance*asked, inputSlack) {
		return nil
	}
	advice := "The server may be cutting prompts to fit its context: raise that, or lower --input-tokens."
	if seen > asked {
		advice = "--input-tokens includes the chat template and any system prompt, so raise it above their size."
	}
	return finding(code, Invalid, "Input was off: asked %.0f tokens, the server saw %.0f. %s", asked, seen, advice)
}

func (e evidence) estimatedCounts() *Finding {
	const code = EstimatedCounts
	if e.answers.guessedOutputs > 0 {
		return finding(code, Note, "The server gave no token count for %d of %d answers. Those counts are estimates, "+
			"and so are the TPOT and token rates that rest on them. Name the model's tokenizer with --tokenizer.", e.answers.guessedOutputs, e.requests.OK)
	}
	if e.answers.guessedInputs > 0 {
		return finding(code, Note, "The input of %d of %d requests is an estimate, and so are the prefill speed and the input rate. "+
			"An exact count needs the model's tokenizer with its chat template.", e.answers.guessedInputs, e.requests.OK)
	}
	if rates, _ := e.windows.rates(e.ending.Reason); rates.guessedRequests > 0 {
		return finding(code, Note, "The token rates include estimates for %s that ended with no count from the server.",
			plural(rates.guessedRequests, "request"))
	}
	return nil
}

func (e evidence) hiddenReasoning() *Finding {
	if e.answers.hiddenReasoning == 0 {
		return nil
	}
	return finding(HiddenReasoning, Note, "%d reasoning tokens were billed but not streamed. They count as output and not in TPOT, "+
		"and the time they took is part of TTFT.", e.answers.hiddenReasoning)
}
