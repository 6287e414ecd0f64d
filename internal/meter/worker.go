package meter

import (
	"slices"
	"strings"
)

// MaxWorkers bounds the machines of one run.
const MaxWorkers = 1000

// A WorkerEnding holds what is known of one worker when a stage is over.
type WorkerEnding struct {
	Name string `json:"name"`
	// Lost says why the worker did not see the stage out. Its counts are then its last ones.
	Lost         string `json:"lost,omitzero"`
	Sent         int    `json:"sent"`
	Unsent       int    `json:"unsent,omitzero"`
	LongestStall Micros `json:"longest_stall_us"`
	Clock        *Clock `json:"clock,omitzero"` // nil if it was lost before that was measured
	// StartLag is how long after the common start it began, if it did.
	StartLag *Micros `json:"start_lag_us,omitzero"`
}

// A Clock says how a worker's time relates to the coordinator's.
type Clock struct {
	// Offset is how far its wall clock was ahead. That moves no figure: its records are on the
	// run's clock, to within Error.
	Offset Micros `json:"offset_us"`
	Error  Micros `json:"error_us"`
}

// A Worker is one machine's part in a stage.
type Worker struct {
	Name string `json:"name"`
	// Lost is nil unless the worker was, and then says why.
	Lost *string `json:"lost"`
	// Requests counts its measured requests that have a record.
	Requests     int      `json:"requests"`
	Failed       int      `json:"failed"`
	TTFTMean     *float64 `json:"ttft_mean_ms"`
	LateEvents   int      `json:"late_events"`
	LongestStall *float64 `json:"longest_stall_ms"`
	StartLag     *float64 `json:"start_lag_ms"`
	ClockOffset  *float64 `json:"clock_offset_ms"`
	ClockError   *float64 `json:"clock_error_ms"`
}

// A workerTally is the evidence of one worker's records.
type workerTally struct {
	pacing            pacing
	requests, failed  int
	lateEvents        int
	timed             int // requests in ttft
	ttft, uncertainty Micros
}

func (t *Tally) addToWorker(r *Record) {
	if r.Worker == 0 {
		return
	}
	if missing := r.Worker - len(t.workers); missing > 0 {
		t.workers = append(t.workers, make([]workerTally, missing)...)
	}
	w := &t.workers[r.Worker-1]
	w.pacing.add(r)
	w.requests++
	if r.Outcome.Failed() {
		w.failed++
		return
	}
	w.lateEvents += r.Uncertainty.LateEvents
	w.uncertainty += r.Uncertainty.FirstOutput + r.Uncertainty.LastOutput + r.Uncertainty.End
	if r.FirstOutput != nil {
		w.timed, w.ttft = w.timed+1, w.ttft+*r.FirstOutput
	}
}

// worker returns the tally of the worker at a place in an Ending.
func (t *Tally) worker(i int) workerTally {
	if i < len(t.workers) {
		return t.workers[i]
	}
	return workerTally{}
}

func (t *Tally) summarizeWorkers(ending Ending) (workers []Worker) {
	for i, e := range ending.Workers {
		tally := t.worker(i)
		w := Worker{
			Name: e.Name, Lost: unlessZero(e.Lost), Requests: tally.requests, Failed: tally.failed, LateEvents: tally.lateEvents,
			TTFTMean: ratio(tally.ttft.Milliseconds(), float64(tally.timed)),
		}
		if e.Clock != nil {
			w.ClockOffset, w.ClockError = new(e.Clock.Offset.Milliseconds()), new(e.Clock.Error.Milliseconds())
		}
		if e.Lost == "" {
			w.LongestStall = new(e.LongestStall.Milliseconds())
		}
		if e.StartLag != nil {
			w.StartLag = new(e.StartLag.Milliseconds())
		}
		workers = append(workers, w)
	}
	return workers
}

// LostWorkers names the first few workers that were lost, each with its cause.
func (s *Summary) LostWorkers() string {
	const quoted = 3
	var lost []string
	for _, w := range s.Workers {
		if w.Lost != nil {
			lost = append(lost, w.Name+" ("+*w.Lost+")")
		}
	}
	if more := len(lost) - quoted; more > 0 {
		lost = append(lost[:quoted], plural(more, "other"))
	}
	return strings.Join(lost, "; ")
}

// FailingWorker names a worker whose every request failed while another's did not, if there is one.
func (s *Summary) FailingWorker() string {
	i := slices.IndexFunc(s.Workers, func(w Worker) bool { return w.Failed > 0 && w.Failed == w.Requests })
	if i < 0 || !slices.ContainsFunc(s.Workers, func(w Worker) bool { return w.Failed == 0 && w.Requests > 0 }) {
		return ""
	}
	return s.Workers[i].Name
}
