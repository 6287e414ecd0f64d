package benchmark

import (
	"cmp"
	"context"
	"errors"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/runfolder"
)

// nextStage returns the stage that follows those done, if there is one.
func (b *bench) nextStage(done []meter.Summary) (step, bool) {
	if b.search != nil {
		plan, ok := b.search.Next(b.load, done)
		return step{plan: plan}, ok
	}
	steps := b.spec.steps(b.load)
	if n := len(done); n == len(steps) || n > 0 && !done[n-1].Ended.AsPlanned() {
		return step{}, false
	}
	return steps[len(done)], true
}

// runStages returns the summaries of as many stages as could be run.
func (b *bench) runStages(ctx context.Context) (stages []meter.Summary, lastError string, err error) {
	first, conversations := b.runner.Workload, 0
	if b.options.TuneProcess {
		// Making a prompt leaves several copies of it, at about five bytes a token.
		const roomPerToken = 640
		defer load.SpaceOutCollections(min(int(first.MeanGenerated())*roomPerToken, load.MostCollectionRoom))()
	}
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
		outcome := b.runStage(ctx, next.plan, stage)
		stages = append(stages, outcome.Summary)
		lastError = cmp.Or(outcome.LastError, lastError)
		conversations += outcome.Conversations
		if next.point != nil || b.search != nil {
			b.note("%s", report.StageLine(len(stages), b.spec.Stages(), &outcome.Summary))
		}
	}
	b.noteUnsentRows(conversations)
	return stages, lastError, nil
}

func (b *bench) runStage(ctx context.Context, plan load.Plan, stage meter.Stage) load.Outcome {
	if b.options.Follow != nil {
		if stop := b.options.Follow(b.runner.Progress); stop != nil {
			defer stop()
		}
	}
	if b.options.TuneProcess {
		defer fitHeapTo(plan)()
	}
	return b.runner.Run(ctx, plan, stage)
}

func (b *bench) measure(ctx context.Context) (*Result, error) {
	stages, lastError, err := b.runStages(ctx)
	result := &Result{Result: runfolder.NewResult(b.manifest, stages...)}
	storeErr := b.closeFolder(result)
	b.explainEnd(stages)
	return result, errors.Join(result.failure(lastError), err, storeErr)
}

// explainEnd says why a run was shorter than its flags may suggest.
func (b *bench) explainEnd(stages []meter.Summary) {
	if b.search != nil || len(stages) == 0 {
		return
	}
	switch last, planned := &stages[len(stages)-1], b.spec.Stages(); {
	case len(stages) < planned:
		b.note("Only %d of the %d stages were run; the last one ended by: %s.", len(stages), planned, last.Ended)
	case b.load.MaxTotalTokens > 0 && b.load.EndsItself() && last.Ended.AsPlanned():
		b.note("--max-total-tokens is only a cap, and was not reached. To go on until it is, add a long -d.")
	}
}
