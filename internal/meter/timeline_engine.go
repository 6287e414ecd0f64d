package meter

import (
	"slices"

	"tokenmeter/internal/enginemetrics"
)

// An EngineTimeline is one server's own figures for one model. Its points lie where the
// scrapes did, and one that failed is a gap.
type EngineTimeline struct {
	URL, Model, Role string

	Running, Waiting, KVCacheUsage, OutputRate Series
}

type engineTrack struct {
	url     string
	subject enginemetrics.Subject
	steps   grid[engineStep, *engineStep]
}

// An engineStep adds up the scrapes of one step.
type engineStep struct {
	// A level is of a scrape's moment, and a rate of the middle of the time since the last.
	levelTime, rateTime             average
	running, waiting, kvCache, rate average
}

func (e *engineStep) absorb(other *engineStep) {
	e.levelTime.absorb(other.levelTime)
	e.rateTime.absorb(other.rateTime)
	e.running.absorb(other.running)
	e.waiting.absorb(other.waiting)
	e.kvCache.absorb(other.kvCache)
	e.rate.absorb(other.rate)
}

func newEngineTracks(s *Summary, width Micros, limits Limits) (tracks []engineTrack) {
	if s.Engine == nil {
		return nil
	}
	for _, m := range s.Engine.Models {
		if m.Measured && len(tracks) < limits.Engines {
			steps := grid[engineStep, *engineStep]{width: width, limit: limits.Steps}
			tracks = append(tracks, engineTrack{m.URL, m.subject.Subject, steps})
		}
	}
	return tracks
}

// Observe takes in a scrape.
func (d *Detailer) Observe(o *Observation) {
	for i := range d.engines {
		if d.engines[i].url == o.URL {
			d.engines[i].add(o)
		}
	}
}

func (e *engineTrack) add(o *Observation) {
	e.steps.cover(o.Time)
	step := e.steps.at(o.Time)
	step.levelTime.add(o.Time.Seconds())
	i := slices.IndexFunc(o.Models, func(r enginemetrics.Reading) bool { return r.Subject == e.subject })
	if o.State != enginemetrics.Up || i < 0 {
		return
	}
	var w enginemetrics.Window
	w.Add(&o.Models[i], o.Seconds)
	for quantity, level := range map[enginemetrics.Quantity]*average{
		enginemetrics.Running: &step.running, enginemetrics.Waiting: &step.waiting, enginemetrics.KVCacheUsage: &step.kvCache,
	} {
		if value := w.Latest(quantity); value != nil {
			level.add(*value)
		}
	}
	// Tokens that are counted when their request ends, or by a counter that began again, say
	// nothing of this moment.
	figures := w.Figures()
	prompt := (figures.OutputLive || !o.CountsAtEnd) && !o.Delayed
	if rate := figures.OutputRate; rate != nil && o.Phase != Baseline && prompt && !o.Restarted {
		step.rate.absorb(average{*rate * o.Seconds, o.Seconds, *rate})
		step.rateTime.absorb(average{sum: (o.Time.Seconds() - o.Seconds/2) * o.Seconds, count: o.Seconds})
	}
}

func (e *engineTrack) timeline(zero Micros) EngineTimeline {
	t := EngineTimeline{URL: e.url, Model: e.subject.Name, Role: e.subject.Role}
	for _, step := range e.steps.all() {
		scraped := step.levelTime.mean()
		if scraped == nil {
			continue // steps may be narrower than the time between scrapes
		}
		at := *scraped - zero.Seconds()
		t.Running.add(at, step.running.mean())
		t.Waiting.add(at, step.waiting.mean())
		t.KVCacheUsage.add(at, step.kvCache.mean())
		// A rate that makes up for failed scrapes is centred among them, and stays at its own scrape.
		if middle := step.rateTime.mean(); middle != nil && t.OutputRate.endsBefore(*middle-zero.Seconds()) {
			at = *middle - zero.Seconds()
		}
		t.OutputRate.add(at, step.rate.mean())
	}
	for _, series := range []*Series{&t.Running, &t.Waiting, &t.KVCacheUsage, &t.OutputRate} {
		series.dropIfUnknown()
	}
	return t
}

func (s *Series) endsBefore(seconds float64) bool {
	return len(s.Seconds) == 0 || s.Seconds[len(s.Seconds)-1] < seconds
}
