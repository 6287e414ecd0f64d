package enginemetrics

import "time"

// A State says whether a scrape gave a Sample, or else what kind of trouble it met.
type State string

// The states.
const (
	Up         State = "up"
	Down       State = "down"       // it cannot be reached, is too slow, or is failing
	Off        State = "off"        // it answers, and serves no engine's metrics
	Denied     State = "denied"     // it wants a key
	Unreadable State = "unreadable" // the page is of another format, or past a limit
)

// A Scrape is one attempt to read a server's metrics. Its text is fit to print.
type Scrape struct {
	URL   string `json:"url"`
	State State  `json:"status"`
	// Problem says what went wrong, and the next step.
	Problem string `json:"error,omitzero"`
	Sample

	At time.Time `json:"-"`
	// Rest is the least time to leave before the next, so that a huge page costs little.
	Rest time.Duration `json:"-"`
}
