package top

import (
	"encoding/json"
	"slices"
	"time"

	"tokenmeter/internal/enginemetrics"
)

// Connecting is the state of a target whose first scrape has not ended.
const Connecting enginemetrics.State = "connecting"

// A Row is what is known of one model on one server, or of a server that shows none. It
// never changes once it is made. Scripts depend on its JSON form.
type Row struct {
	URL     string              `json:"url"`
	State   enginemetrics.State `json:"status"`
	Problem Text                `json:"error"`
	Engine  Text                `json:"engine"`
	Model   Text                `json:"model"`
	Role    Text                `json:"role"`
	// At is the time of the last scrape, and Since that of the first with the same State.
	At    time.Time `json:"scraped_at,omitzero"`
	Since time.Time `json:"status_since,omitzero"`

	Running        *float64 `json:"running"`
	Waiting        *float64 `json:"waiting"`
	FrontWaiting   *float64 `json:"front_waiting"`
	KVCacheUsage   *float64 `json:"kv_cache_usage"`
	KVCacheFullest *float64 `json:"kv_cache_fullest"`
	// Seconds is the time that the rates, means and quantiles cover.
	Seconds  *float64 `json:"window_s"`
	TTFTMean *float64 `json:"ttft_mean_ms"`
	enginemetrics.Figures

	Restarted   bool  `json:"restarted"`
	CountsAtEnd bool  `json:"counts_at_end"`
	OddLines    int   `json:"odd_lines"`
	GPUs        *GPUs `json:"gpus"`

	id rowID
	// hadGPUs and onlyGPUs are of the last good page.
	hadGPUs, onlyGPUs bool
	// delayed and stale say that the whole page, or its levels, are behind the engine.
	delayed, stale bool
	// sources holds the quantities that the engine exposes, even if it observed none.
	sources map[enginemetrics.Quantity]string
	history history
	// due is the time by which the next scrape should have ended.
	due         time.Time
	restartedAt time.Time
}

// A rowID follows a row from one scrape to the next.
type rowID struct {
	target  int
	subject enginemetrics.Subject
}

// Text is a string that is null in JSON when it is empty.
type Text string

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// GPUs are those of one server, together and one by one.
type GPUs struct {
	enginemetrics.GPUFigures
	Devices []GPU `json:"devices"`
}

// A GPU is one device.
type GPU struct {
	UUID  Text `json:"uuid"`
	Index Text `json:"index"`
	enginemetrics.GPUFigures

	window  *enginemetrics.Window
	sources map[enginemetrics.Quantity]string
}

// chosenGPUs returns those of a page that are on a list of indexes and UUIDs, or all if
// the list is empty.
func chosenGPUs(readings []enginemetrics.Reading, chosen []string) *GPUs {
	var devices []GPU
	for _, r := range readings {
		if len(chosen) == 0 || slices.Contains(chosen, r.Name) || slices.Contains(chosen, r.Role) {
			gpu := GPU{UUID: Text(r.Name), Index: Text(r.Role), window: &enginemetrics.Window{}, sources: r.Sources}
			gpu.window.Add(&r, 0)
			gpu.GPUFigures = sumGPUs([]GPU{gpu})
			devices = append(devices, gpu)
		}
	}
	if devices == nil {
		return nil
	}
	return &GPUs{sumGPUs(devices), devices}
}

func sumGPUs(devices []GPU) enginemetrics.GPUFigures {
	windows := make([]*enginemetrics.Window, len(devices))
	for i, gpu := range devices {
		windows[i] = gpu.window
	}
	return enginemetrics.SumGPUs(windows, (*enginemetrics.Window).Latest)
}

// measure takes the row's figures from those of the recent samples that have its model.
func (r *Row) measure(recent []enginemetrics.Scrape) {
	var window enginemetrics.Window
	var seconds float64
	for _, s := range recent {
		reading := &enginemetrics.Reading{}
		if i := slices.IndexFunc(s.Models, func(m enginemetrics.Reading) bool { return m.Subject == r.id.subject }); i >= 0 {
			reading = &s.Models[i]
		}
		if r.Restarted {
			// The page may be another replica's, whose counts are of its whole life.
			reading = &enginemetrics.Reading{Gauges: reading.Gauges, Stale: reading.Stale, Sources: reading.Sources}
		}
		window.Add(reading, s.Seconds)
		seconds, r.sources, r.stale = seconds+s.Seconds, reading.Sources, reading.Stale
	}
	r.Running, r.Waiting = window.Latest(enginemetrics.Running), window.Latest(enginemetrics.Waiting)
	r.FrontWaiting = window.Latest(enginemetrics.FrontWaiting)
	r.KVCacheUsage, r.KVCacheFullest = window.Latest(enginemetrics.KVCacheUsage), window.Latest(enginemetrics.KVCacheFullest)
	r.Figures = window.Figures()
	r.TTFTMean = mean(r.TTFT)
	if seconds > 0 {
		r.Seconds = &seconds
	}
}

func mean(t *enginemetrics.Timing) *float64 {
	if t == nil {
		return nil
	}
	return &t.Mean
}

// exposes reports whether the engine has any of the quantities.
func (r *Row) exposes(quantities ...enginemetrics.Quantity) bool {
	return slices.ContainsFunc(quantities, func(q enginemetrics.Quantity) bool { return r.sources[q] != "" })
}

// gpus returns the figures of the server's GPUs together, all nil if it has none.
func (r *Row) gpus() enginemetrics.GPUFigures {
	if r.GPUs == nil {
		return enginemetrics.GPUFigures{}
	}
	return r.GPUs.GPUFigures
}
