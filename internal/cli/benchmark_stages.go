package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
)

// nextStage returns the stage that follows those done, if there is one.
func (b *benchmark) nextStage(done []meter.Summary) (step, bool) {
	if b.search != nil {
		plan, ok := b.search.Next(b.load, done)
		return step{plan: plan}, ok
	}
	steps := b.plan.sweep.steps(b.load)
	if n := len(done); n == len(steps) || n > 0 && !done[n-1].Ended.AsPlanned() {
		return step{}, false
	}
	return steps[len(done)], true
}

// runStages returns the summaries of as many stages as could be run.
func (b *benchmark) runStages(ctx context.Context) (stages []meter.Summary, lastError string, err error) {
	first, conversations := b.runner.Workload, 0
	// Making a prompt leaves several copies of it, at about five bytes a token.
	const roomPerToken = 640
	defer spaceOutCollections(min(int(first.MeanGenerated())*roomPerToken, mostCollectionRoom))()
	for next, ok := b.nextStage(nil); ok; next, ok = b.nextStage(stages) {
		if next.plan.Replays() {
			conversations = 0
		}
		// A later stage goes on with the datasets' next rows, which no cache has seen.
		if b.runner.Workload, err = first.With(next.plan.Workload, conversations); err != nil {
			return stages, lastError, err
		}
		next.plan = b.runner.Fit(next.plan)
		stage := b.stage
		stage.Index, stage.Point = len(stages), next.point
		if b.search != nil {
			stage.Searching = b.search.Unit
		}
		b.forecastProbe(next.plan, stages)
		stopFollowing, freeHeap := b.console.follow(b.runner.Progress), fitHeapTo(next.plan)
		outcome := b.runner.Run(ctx, next.plan, stage)
		freeHeap()
		stopFollowing()
		stages, lastError, conversations = append(stages, outcome.Summary), cmp.Or(outcome.LastError, lastError), conversations+outcome.Conversations
		if next.point != nil || b.search != nil {
			b.console.note("%s", report.StageLine(len(stages), b.plan.sweep.count(), &outcome.Summary))
		}
	}
	b.noteUnsentRows(conversations)
	return stages, lastError, nil
}

func (b *benchmark) measure(ctx context.Context) error {
	stages, lastError, runErr := b.runStages(ctx)
	result := run.NewResult(b.manifest, stages...)
	storeErr := b.folder.Close(result)
	if storeErr != nil {
		storeErr = fmt.Errorf("the summary is whole, but the run folder is not: %w", storeErr)
	}
	var printErr error
	if b.result.json {
		printErr = report.JSON(b.console.out, result)
	} else {
		b.console.note("")
		printErr = report.Text(b.console.out, result, styleOf(b.console.out))
		b.console.note("")
	}
	if printErr != nil {
		printErr = fmt.Errorf("cannot print the summary: %w; read it with tokenmeter report", printErr)
	}
	b.explainEnd(stages)
	b.console.saveHTMLReport(b.folder.Dir(), result)
	b.console.note("Saved in %s", b.folder.Dir())
	return b.result.judge(result, lastError, errors.Join(runErr, storeErr, printErr))
}

// explainEnd says why a run was shorter than its flags may suggest.
func (b *benchmark) explainEnd(stages []meter.Summary) {
	if b.search != nil || len(stages) == 0 {
		return
	}
	switch last, planned := &stages[len(stages)-1], b.plan.sweep.count(); {
	case len(stages) < planned:
		b.console.note("Only %d of the %d stages were run; the last one ended by: %s.", len(stages), planned, last.Ended)
	case b.load.MaxTotalTokens > 0 && b.load.EndsItself() && last.Ended.AsPlanned():
		b.console.note("--max-total-tokens is only a cap, and was not reached. To go on until it is, add a long -d.")
	}
}
