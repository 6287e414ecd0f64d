package meter

// ModelSeparator joins the names in the Model of a stage that mixes several.
const ModelSeparator = " + "

// A Stage is one stretch of steady load: what was asked for, and when it is
// measured. Like a Record, it is stored in the run folder.
type Stage struct {
	Index    int    `json:"index"`
	Model    string `json:"model"`
	Protocol string `json:"protocol"`
	// Stream is whether tokens were asked for one by one. Call is what carried the
	// request, which may be a streaming one either way.
	Stream bool   `json:"stream"`
	Call   string `json:"call,omitzero"`
	// BatchSize is the number of texts in a request for embeddings, and else zero.
	BatchSize int `json:"batch_size,omitzero"`
	// ContextLength is the model's, in tokens, or zero if it is not known.
	ContextLength int `json:"context_length,omitzero"`
	// HidesCache says that the engine has a prefix cache and reports no hit.
	HidesCache bool `json:"hides_cache,omitzero"`

	// Concurrency is the fixed number of streams or, with a Rate, their cap. Zero
	// is no cap.
	Concurrency int     `json:"concurrency,omitzero"`
	Rate        float64 `json:"rate,omitzero"`
	Arrival     string  `json:"arrival,omitzero"`

	ForcedLength bool `json:"forced_length"`
	// Point is set in a sweep, and Searching to the unit of a Search.
	Point     *Point `json:"point,omitzero"`
	Searching string `json:"searching,omitzero"`
	// Classes name the parts of a mix.
	Classes []string `json:"classes,omitzero"`
	// Conversations says that requests carry earlier answers forward. A Rate is then of their first turns.
	Conversations bool `json:"conversations,omitzero"`
	// OwnPrompts says that the text is a dataset's, which an earlier run may have sent too.
	OwnPrompts bool `json:"own_prompts,omitzero"`
	// Unlimited says that the model takes no limit, so no length of output was asked for.
	Unlimited bool `json:"unlimited,omitzero"`
	// ScrapedFrom is the time of the first scrape of the engine's metrics, if there was one.
	ScrapedFrom Micros `json:"scraped_from_us,omitzero"`
	// GPUs are the indexes or UUIDs of those that count. With none, all do.
	GPUs []string `json:"gpus,omitzero"`
	// FixedSalt says that the user chose the salt, so an earlier run may have sent the same prompts.
	FixedSalt bool `json:"fixed_salt,omitzero"`
	// TemplateTokens is the size of what the server adds to every prompt, and so
	// may rightly find in its cache.
	TemplateTokens float64 `json:"template_tokens"`

	Objectives Objectives `json:"objectives,omitzero"`
	Share      float64    `json:"slo_share,omitzero"` // of requests that must meet them

	// Opens is when the window opens, on the run's clock.
	Opens Micros `json:"opens_us"`
	// Duration bounds the window. It is zero in a stage that ends by count alone.
	Duration Micros `json:"duration_us,omitzero"`
}

// isEnough reports whether so many of all are the share that must meet the objectives. It
// divides, since a product with the share can round to the wrong side of a whole number.
func (s *Stage) isEnough(count, all int) bool {
	return all > 0 && float64(count)/float64(all) >= s.Share
}

// A Reason says why a stage ended.
type Reason string

// The reasons.
const (
	EndedByCount    Reason = "count"
	EndedByDuration Reason = "duration"
	EndedPrecise    Reason = "precise" // the headline figures were precise enough
	EndedAtCap      Reason = "cap"     // they were not, or the load never settled
	EndedOverloaded Reason = "overloaded"
	EndedByBudget   Reason = "budget"
	Interrupted     Reason = "interrupted"
	ServerFailing   Reason = "failing"
	Hopeless        Reason = "hopeless" // a probe that could no longer pass
	WorkerLost      Reason = "worker_lost"
	Killed          Reason = "killed" // no Ending was stored
)

// AsPlanned reports whether a stage ran for as many requests, or as long, as it was meant to.
func (r Reason) AsPlanned() bool { return r == EndedByCount || r == EndedByDuration }

// An Ending holds the facts that are known only when a stage is over.
type Ending struct {
	Stage  int    `json:"stage"`
	Reason Reason `json:"reason"`
	// Sent counts the measured requests, so that a lost record is noticed.
	Sent int `json:"sent"`
	// Unsent counts the requests that fell due in the window and never started.
	Unsent int `json:"unsent,omitzero"`
	// LongestStall is the longest time in the window that this process, or any worker, did not run.
	LongestStall Micros `json:"longest_stall_us"`
	// Workers are in the order of their numbers.
	Workers []WorkerEnding `json:"workers,omitzero"`
}
