package top

import (
	"encoding/json"
	"slices"
	"time"

	"tokenmeter/internal/vitals"
)

// Connecting is the state of a target whose first scrape has not ended.
const Connecting vitals.State = "connecting"

// A Row is what is known of one model on one server, or of a server that shows none. It
// never changes once it is made. Scripts depend on its JSON form.
type Row struct {
	URL     string       `json:"url"`
	State   vitals.State `json:"status"`
	Problem Text         `json:"error"`
	Engine  Text         `json:"engine"`
	Model   Text         `json:"model"`
	Role    Text         `json:"role"`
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
	vitals.Figures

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
	sources map[vitals.Quantity]string
	history history
	// due is the time by which the next scrape should have ended.
	due         time.Time
	restartedAt time.Time
}

// A rowID follows a row from one scrape to the next.
type rowID struct {
	target  int
	subject vitals.Subject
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
	vitals.GPUFigures
	Devices []GPU `json:"devices"`
}

// A GPU is one device.
type GPU struct {
	UUID  Text `json:"uuid"`
	Index Text `json:"index"`
	vitals.GPUFigures

	window  *vitals.Window
	sources map[vitals.Quantity]string
}

// chosenGPUs returns those of a page that are on a list of indexes and UUIDs, or all if
// the list is empty.
func chosenGPUs(readings []vitals.Reading, chosen []string) *GPUs {
	var devices []GPU
	for _, r := range readings {
		if len(chosen) == 0 || slices.Contains(chosen, r.Name) || slices.Contains(chosen, r.Role) {
			gpu := GPU{UUID: Text(r.Name), Index: Text(r.Role), window: &vitals.Window{}, sources: r.Sources}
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

func sumGPUs(devices []GPU) vitals.GPUFigures {
	windows := make([]*vitals.Window, len(devices))
	for i, gpu := range devices {
		windows[i] = gpu.window
	}
	return vitals.SumGPUs(windows, (*vitals.Window).Latest)
}

// measure takes the row's figures from those of the recent samples that have its model.
func (r *Row) measure(recent []vitals.Scrape) {
	var window vitals.Window
	var seconds float64
	for _, s := range recent {
		reading := &vitals.Reading{}
		if i := slices.IndexFunc(s.Models, func(m vitals.Reading) bool { return m.Subject == r.id.subject }); i >= 0 {
			reading = &s.Models[i]
		}
		if r.Restarted {
			// The page may be another replica's, whose counts are of its whole life.
			reading = &vitals.Reading{Levels: reading.Levels, Stale: reading.Stale, Sources: reading.Sources}
		}
		window.Add(reading, s.Seconds)
		seconds, r.sources, r.stale = seconds+s.Seconds, reading.Sources, reading.Stale
	}
	r.Running, r.Waiting = window.Latest(vitals.Running), window.Latest(vitals.Waiting)
	r.FrontWaiting = window.Latest(vitals.FrontWaiting)
	r.KVCacheUsage, r.KVCacheFullest = window.Latest(vitals.KVCacheUsage), window.Latest(vitals.KVCacheFullest)
	r.Figures = window.Figures()
	r.TTFTMean = mean(r.TTFT)
	if seconds > 0 {
		r.Seconds = &seconds
	}
}

func mean(t *vitals.Timing) *float64 {
	if t == nil {
		return nil
	}
	return &t.Mean
}

// exposes reports whether the engine has any of the quantities.
func (r *Row) exposes(quantities ...vitals.Quantity) bool {
	return slices.ContainsFunc(quantities, func(q vitals.Quantity) bool { return r.sources[q] != "" })
}

// gpus returns the figures of the server's GPUs together, all nil if it has none.
func (r *Row) gpus() vitals.GPUFigures {
	if r.GPUs == nil {
		return vitals.GPUFigures{}
	}
	return r.GPUs.GPUFigures
}
