package benchmark

import (
	"fmt"
	"time"

	"tokenmeter/internal/config"
	"tokenmeter/internal/load"
	"tokenmeter/internal/target"
	"tokenmeter/internal/workload"
)

// A Spec says what to measure. Only URL is needed: a field that is left zero takes its value from [Defaults].
//
// The key of a field is the name of its flag and of its entry in a config file, and docs/bench.md
// explains each. [Spec.Set] takes a value as it is typed. A field that is of:"server" does not apply to a baseline.
type Spec struct {
	// Mode is the command that the Spec is for.
	Mode Mode

	URL string `key:"url"`
	// Against is the URL of a baseline, which takes turns with the server. FailOn holds
	// thresholds on the change from it, such as "ttft.p50>+10%".
	Against string   `key:"against" of:"server"`
	FailOn  []string `key:"fail-on" of:"server"`
	// These take the place of Model, APIKey and Headers for the baseline. Those two never go to a second host.
	AgainstModel   string   `key:"against-model" of:"server"`
	AgainstAPIKey  string   `key:"against-api-key" of:"server"`
	AgainstHeaders []string `key:"against-header" of:"server"`
	// ReplicaURLs are further servers like the one at URL, which share its load. They are typed after it.
	ReplicaURLs []string `key:"replica-urls"`
	// ReplicaHeader names the header in which a gateway at URL says which replica answered.
	ReplicaHeader string `key:"replica-header" of:"server"`
	// SessionHeader names a header in which each session sends its own id.
	SessionHeader string `key:"session-header"`
	// Model and Protocol are detected unless they are set.
	Model    string `key:"model"`
	Protocol string `key:"protocol"`
	// Wait is how long the server may take to answer its first request.
	Wait time.Duration `key:"wait"`

	// Concurrency is the requests in flight, and Rate those sent a second. Each value makes a stage.
	Concurrency []int     `key:"concurrency"`
	Rate        []float64 `key:"rate" range:"0.0001,1e6"`
	// Arrival is constant, poisson or gamma, and Burstiness the shape of the last.
	Arrival    string  `key:"arrival"`
	Burstiness float64 `key:"burstiness" range:"0.01,1000"`
	// With neither Requests nor Duration, a stage lasts until its figures are precise.
	Requests       int           `key:"requests"`
	Duration       time.Duration `key:"duration" example:"-d 30s"`
	Ramp           *Phase        `key:"ramp"`
	Warmup         *Phase        `key:"warmup"`
	Grace          *Phase        `key:"grace"`
	NoHold         bool          `key:"no-hold"`
	MaxTotalTokens int           `key:"max-total-tokens"`
	Repeat         int           `key:"repeat"`
	Cooldown       time.Duration `key:"cooldown"`

	// InputTokens and OutputTokens are the lengths of prompts and answers. Each value makes a stage.
	InputTokens  []Length `key:"input-tokens"`
	OutputTokens []Length `key:"output-tokens"`
	// Depth is the cached context that InputTokens come on top of. Each value makes a stage.
	Depth     []int   `key:"depth"`
	BatchSize int     `key:"batch-size"`
	Corpus    string  `key:"corpus"`
	Seed      *uint64 `key:"seed"`
	Salt      string  `key:"salt"`

	// JSONSchema and Tools are files of JSON. Every request asks for an answer in that schema, or offers those tools.
	JSONSchema string `key:"json-schema"`
	Tools      string `key:"tools"`

	// Preset names one of [Presets], which gives each of its keys that the Spec lacks.
	Preset string `key:"preset"`
	// FitContext shortens generated sessions to the server's context, where they would be refused.
	FitContext *bool `key:"fit-context"`

	// These are the only class of requests, or else the defaults of each of Classes and Models.
	Dataset      string         `key:"dataset"`
	Turns        Length         `key:"turns"`
	ThinkTime    *time.Duration `key:"think-time"`
	PrefixTokens int            `key:"prefix-tokens"`
	PrefixShare  float64        `key:"prefix-share" range:"0.001,0.99"`
	Prefixes     int            `key:"prefixes"`
	// ThinkTimes is a think time that varies. ThinkTime comes before it, and they share a key.
	ThinkTimes *Pause
	// These shape generated sessions, as docs/agents.md explains.
	FirstInputTokens Length   `key:"first-input-tokens" for:"sessions"`
	Steps            Length   `key:"steps" for:"sessions"`
	ToolTime         *Pause   `key:"tool-time" for:"sessions"`
	SubagentShare    *float64 `key:"subagent-share" for:"sessions" range:"0,1"`
	Subagents        Length   `key:"subagents" for:"sessions"`
	CompactAt        int      `key:"compact-at" for:"sessions"`

	Classes []Class `key:"classes"`
	// Models makes a class of each NAME or NAME=WEIGHT.
	Models      []string `key:"models" list:"commas"`
	CancelShare float64  `key:"cancel-share" range:"0,1"`

	// These say how a dataset is read.
	DatasetFormat    string  `key:"dataset-format" for:"dataset"`
	Column           string  `key:"column" for:"dataset"`
	MinInputTokens   int     `key:"min-input-tokens" for:"dataset"`
	MaxInputTokens   int     `key:"max-input-tokens" for:"dataset"`
	MinOutputTokens  int     `key:"min-output-tokens" for:"dataset"`
	MaxOutputTokens  int     `key:"max-output-tokens" for:"dataset"`
	Shuffle          bool    `key:"shuffle" for:"dataset"`
	Limit            int     `key:"limit" for:"dataset"`
	IgnoreTimestamps bool    `key:"ignore-timestamps" for:"dataset"`
	Speed            float64 `key:"speed" for:"dataset" range:"1e-3,1e6"`
	TraceWindow      string  `key:"trace-window" for:"dataset"`
	TimeUnit         string  `key:"time-unit" for:"dataset"`
	BlockTokens      int     `key:"block-tokens" for:"dataset"`

	// SLO holds objectives such as "ttft<500ms,tpot<50ms", which SLOShare of the requests must meet.
	SLO      string  `key:"slo" example:"--slo 'ttft<500ms,tpot<50ms'"`
	SLOShare float64 `key:"slo-share" range:"0.01,1"`

	// These steer the search for a capacity. By is rate or concurrency.
	By        string  `key:"by" for:"search"`
	Max       float64 `key:"max" for:"search" range:"0.001,1e6"`
	Precision float64 `key:"precision" for:"search" range:"0.01,1"`
	MaxProbes int     `key:"max-probes" for:"search"`
	// Profile is the folder of one, whose model places the first probes.
	Profile string `key:"profile" for:"search"`
	// TargetRate is the traffic to size a fleet for, and Headroom the share by which that must be able to exceed it.
	TargetRate float64  `key:"target-rate" for:"search" range:"0.0001,1e9"`
	Headroom   *float64 `key:"headroom" for:"search" range:"0,10"`

	// Replicas is the size of the fleet that [Predict] is asked about. Routing is round-robin or sticky.
	Replicas int    `key:"replicas" for:"prediction"`
	Routing  string `key:"routing" for:"prediction"`

	// These are for tokenmeter tune, as docs/tune.md explains.
	Minimize string        `key:"minimize" for:"tuning"`
	Grid     bool          `key:"grid" for:"tuning"`
	Budget   time.Duration `key:"budget" for:"tuning"`

	// Labels are lines of KEY=VALUE that are kept with the run. The label "name" names it.
	Labels []string `key:"label" of:"server"`
	// GPUCount and CostPerHour are of all that the load is sent to.
	GPUCount    int     `key:"gpu-count" of:"server"`
	CostPerHour float64 `key:"cost-per-hour" of:"server" range:"0,1e9"`

	NoStream      bool `key:"no-stream"`
	NoForceLength bool `key:"no-force-length"`
	// Extra adds each KEY=VALUE to the body of every request.
	Extra     []string      `key:"extra"`
	Route     string        `key:"route"`
	Timeout   time.Duration `key:"timeout" example:"--timeout 2m"`
	Tokenizer string        `key:"tokenizer"`

	MetricsURLs     []string      `key:"metrics-url" of:"server"`
	NoMetrics       bool          `key:"no-metrics"`
	MetricsInterval time.Duration `key:"metrics-interval" example:"--metrics-interval 1s"`
	GPUs            []string      `key:"gpus" of:"server" list:"commas"`

	APIKey string `key:"api-key"`
	// Headers are lines of NAME: VALUE.
	Headers  []string `key:"header"`
	CACert   string   `key:"ca-cert"`
	Insecure bool     `key:"insecure"`
	HTTP2    bool     `key:"http2"`

	// The load comes from Workers, or from that many pods in Kubernetes, or else from this process.
	Workers         []string      `key:"workers" list:"commas" example:"--workers client-1,client-2"`
	Kubernetes      int           `key:"kubernetes"`
	StartTimeout    time.Duration `key:"start-timeout"`
	Image           string        `key:"image" for:"pods"`
	ImagePullSecret string        `key:"image-pull-secret" for:"pods"`
	Kubeconfig      string        `key:"kubeconfig" for:"pods"`
	KubeContext     string        `key:"kube-context" for:"pods"`
	Namespace       string        `key:"namespace" for:"pods"`
	WorkerCPU       string        `key:"worker-cpu" for:"pods"`
	WorkerMemory    string        `key:"worker-memory" for:"pods"`
	NodeSelector    []string      `key:"node-selector" for:"pods" list:"commas"`
	Tolerations     []string      `key:"toleration" for:"pods"`

	// Out is the run folder to create. SaveText stores the prompts and the answers in it.
	Out      string `key:"out" of:"server"`
	SaveText bool   `key:"save-text"`

	// These are for the command, which prints and exits. [Run] only stores Strict with the run.
	Strict *bool `key:"strict"`
	JSON   bool  `key:"json"`
	DryRun bool  `key:"dry-run"`

	// ModelSettings and Engines are the models and engines sections of a config file.
	ModelSettings map[string]config.Model
	Engines       config.Engines

	file origin
}

// A Mode is a kind of run.
type Mode int

// The modes.
const (
	// Bench measures the loads that the Spec gives.
	Bench Mode = iota
	// Capacity searches for the highest load that meets the objectives.
	Capacity
	// Demo is Bench with shorter answers, on a server that will not outlive the run.
	Demo
	// These are for [Profile] and [Predict] to set.
	profiling
	predicting
)

// String returns the name of the command.
func (m Mode) String() string {
	if m < Bench || m > predicting {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return [...]string{"bench", "capacity", "demo", "profile", "predict"}[m]
}

// A Class is one kind of request in a mix. What it leaves zero, it takes from its Spec.
type Class struct {
	Name         string         `key:"name"`
	Model        string         `key:"model"`
	Weight       float64        `key:"weight" range:"1e-6,1e9"`
	InputTokens  Length         `key:"input-tokens"`
	OutputTokens Length         `key:"output-tokens"`
	Dataset      string         `key:"dataset"`
	Turns        Length         `key:"turns"`
	ThinkTime    *time.Duration `key:"think-time"`
	PrefixTokens int            `key:"prefix-tokens"`
	PrefixShare  float64        `key:"prefix-share" range:"0.001,0.99"`
	Prefixes     int            `key:"prefixes"`
	ThinkTimes   *Pause

	FirstInputTokens Length   `key:"first-input-tokens" for:"sessions"`
	Steps            Length   `key:"steps" for:"sessions"`
	ToolTime         *Pause   `key:"tool-time" for:"sessions"`
	SubagentShare    *float64 `key:"subagent-share" for:"sessions" range:"0,1"`
	Subagents        Length   `key:"subagents" for:"sessions"`
	CompactAt        int      `key:"compact-at" for:"sessions"`

	// NoDataset gives the class generated prompts though its Spec has a Dataset. It is typed as "dataset=".
	NoDataset bool
}

// A Phase is the length of a ramp, a warm-up or a grace. The zero Phase leaves it out.
type Phase struct {
	// Auto lets the run find the length that it needs.
	Auto bool
	Time time.Duration
	// Requests is another way to give the length of a warm-up.
	Requests int
}

// A Length is a number of tokens, or a distribution of them.
type Length = workload.Length

// Fixed returns the Length that is always n.
func Fixed(n int) Length { return workload.Fixed(n) }

// ParseLength reads a number ("256"), a mean with a standard deviation ("256+-32"), a range ("128-512"),
// or a median with its 90th percentile ("p50=200/p90=1500").
func ParseLength(text string) (Length, error) { return workload.ParseLength(text) }

// A Pause is a time, or a distribution of them.
type Pause = workload.Pause

// ParsePause reads times in the forms of a Length, such as "5s" or "2s-10s".
func ParsePause(text string) (Pause, error) { return workload.ParsePause(text) }

// Defaults returns the values that a Spec takes where it has none.
func Defaults(mode Mode) Spec {
	search := load.DefaultSearch()
	s := Spec{
		Mode: mode, Protocol: target.AutoProtocol, Timeout: 10 * time.Minute, MetricsInterval: time.Second,
		Arrival: string(load.Poisson), Burstiness: 0.5, Ramp: &Phase{Auto: true}, Warmup: &Phase{Auto: true}, Grace: &Phase{Auto: true},
		InputTokens: []Length{Fixed(256)}, OutputTokens: []Length{Fixed(128)}, Seed: new(uint64(1)), Speed: 1,
		SLOShare: 0.99, Precision: search.Precision, MaxProbes: search.MaxProbes, Headroom: new(0.2), Strict: new(true),
	}
	if mode == Demo {
		s.OutputTokens = []Length{Fixed(64)}
	}
	return s
}

func (s Spec) withDefaults() Spec {
	defaults := Defaults(s.Mode)
	fillIn(&s, &defaults)
	return s
}
