package cli

import (
	"errors"
	"fmt"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

// judge returns the error whose exit code sums up a finished run. Of several that
// apply, the first here wins. outputErr is any failure to store or print it.
func (f *resultFlags) judge(result run.Result, lastError string, outputErr error) error {
	judged := result.Stages
	some := func(holds func(s meter.Summary) bool) bool { return slices.ContainsFunc(judged, holds) }
	interrupted := some(func(s meter.Summary) bool { return s.Ended == meter.Interrupted })
	succeeded, found := some(func(s meter.Summary) bool { return s.Served() }), result.Capacity
	// A search's other probes only led the way, and some are meant to fail.
	if found != nil && found.Stage != nil {
		judged = judged[*found.Stage : *found.Stage+1]
	}
	var last meter.Summary
	if n := len(result.Stages); n > 0 {
		last = result.Stages[n-1]
	}
	switch {
	case interrupted && !some(func(s meter.Summary) bool { return s.Requests.Sent > 0 }) && found == nil:
		return &exitError{exitInterrupted, errors.Join(errors.New("interrupted in the warm-up, so nothing was measured"), outputErr)}
	case interrupted:
		return &exitError{exitInterrupted, errors.Join(errors.New("interrupted; the results cover what was measured"), outputErr)}
	case last.Ended == meter.WorkerLost:
		return errors.Join(fmt.Errorf("stopped early, because a worker was lost: %s", last.LostWorkers()), outputErr)
	case last.Ended == meter.ServerFailing && last.FailingWorker() != "":
		return errors.Join(fmt.Errorf("stopped early, because every request from the worker %s was failing: %s", last.FailingWorker(), lastError), outputErr)
	case !succeeded && last.Ended == meter.EndedByBudget && last.Requests.Sent == 0:
		return errors.Join(errors.New("--max-total-tokens ran out in the warm-up, so nothing was measured: raise it"), outputErr)
	case found == nil && last.Ended == meter.Stalled:
		return errors.Join(errors.New("stopped early, because the server sent nothing"), outputErr)
	case found == nil && last.Ended == meter.ServerFailing, found != nil && meter.WentDown(result.Stages):
		return errors.Join(fmt.Errorf("stopped early, because every request was failing: %s", lastError), outputErr)
	case !succeeded && lastError != "":
		return errors.Join(fmt.Errorf("no request succeeded: %s", lastError), outputErr)
	case !succeeded:
		return errors.Join(errors.New("no request succeeded; the verdict says why"), outputErr)
	case outputErr != nil:
		return outputErr
	case found != nil && found.Result == meter.LightestFails:
		return &exitError{exitObjective, errors.New("no load meets the objectives")}
	case f.strict && found != nil && found.Result != meter.Found:
		return &exitError{exitUntrustworthy, errors.New("the search did not settle the capacity")}
	case f.strict && some(func(s meter.Summary) bool { return !s.Verdict.Trustworthy }):
		return &exitError{exitUntrustworthy, errors.New("the run is not trustworthy; the verdict says why, and --strict=false accepts it")}
	case some(func(s meter.Summary) bool { return s.Objectives != nil && !s.Objectives.Met }):
		return &exitError{exitObjective, errors.New("the objectives were missed")}
	}
	return nil
}
