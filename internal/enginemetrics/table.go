package enginemetrics

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

//go:embed engines.yaml
var builtIn []byte

// startTime is the usual name of when the process began, which changes on a restart.
const startTime = "process_start_time_seconds"

// A Table says what each engine calls each quantity. It is safe for concurrent use.
type Table struct {
	dialects []*dialect
	signs    []sign // the strongest first
	routers  []sign
	uses     map[string]use
}

// A use says how the table reads the series of a name.
type use int

const (
	unused use = iota
	asValues
	asBuckets
)

// A sign is a name, or the start of one, by which an engine's page is recognised.
type sign struct {
	text     string
	isPrefix bool
	dialect  *dialect
}

// Names are sources for some quantities, the preferred ones first.
type Names map[Quantity][]string

// withPrefix returns the names that have a prefix, with another in its place.
func (n Names) withPrefix(old, with string) Names {
	replaced := Names{}
	for quantity, texts := range n {
		for _, text := range texts {
			if strings.HasPrefix(text, old) {
				replaced[quantity] = append(replaced[quantity], strings.ReplaceAll(text, old, with))
			}
		}
	}
	return replaced
}

// Settings are what an engine calls the settings that a diagnosis points to. Any may be empty.
// The last fields say how its scheduler applies them.
type Settings struct {
	Batch   string `yaml:"batch"`
	KVCache string `yaml:"kv_cache"`
	// Budget raises the tokens of a step, and Prefill shortens the pauses that prompts cause.
	Budget      string `yaml:"budget"`
	Prefill     string `yaml:"prefill"`
	PrefixCache string `yaml:"prefix_cache"`
	FrontEnd    string `yaml:"front_end"`

	// Slots says that a request waits only ever for a place in the batch.
	Slots bool `yaml:"slots"`
	// ReservesOutput says that a request starts only if the cache has room for the answers too.
	ReservesOutput bool `yaml:"reserves_output"`
}

// A dialect is one engine's row of the table.
type dialect struct {
	Name string
	// Prefixes are how the engine's page is recognised.
	Prefixes []string
	// Mirrors are labels whose values are copies of one replica, not replicas.
	Mirrors []string
	// CountsAtEnd says that tokens are counted only once their request ends.
	CountsAtEnd bool `yaml:"counts_at_end"`
	// Delayed says that the page lags the engine by seconds.
	Delayed bool
	// Role is that of every model on the page, if they have one.
	Role string
	// Router says that the page is a router's own, which has no figure of an engine.
	Router bool
	// VLLMPrefix, if set, says that it has vLLM's names, with this in place of their prefix.
	VLLMPrefix *string `yaml:"vllm_prefix"`
	// Digits is the number of significant digits that it prints, if it rounds.
	Digits   int
	Settings Settings
	Names    Names `yaml:"sources"`

	sources map[Quantity][]source
	// modelNames and gpuNames are those that its sources read.
	modelNames, gpuNames map[string]bool
}

// NewTable returns the built-in table with a user's names added. They are keyed by
// engine, known or new, and are preferred to the built-in ones.
func NewTable(added map[string]Names) (*Table, error) {
	t := &Table{uses: map[string]use{startTime: asValues}}
	if err := yaml.Unmarshal(builtIn, &t.dialects); err != nil {
		return nil, fmt.Errorf("read the table of engines: %w", err)
	}
	for _, d := range t.dialects {
		for _, prefix := range d.Prefixes {
			signs := &t.signs
			if d.Router {
				signs = &t.routers
			}
			*signs = append(*signs, sign{canonical(prefix), true, d})
		}
		if d.VLLMPrefix != nil {
			names := t.dialectNamed("vLLM").Names.withPrefix("vllm:", *d.VLLMPrefix)
			maps.Copy(names, d.Names)
			d.Names = names
		}
		if _, err := t.add(d, d.Names); err != nil {
			return nil, err
		}
	}
	for _, engine := range slices.Sorted(maps.Keys(added)) {
		if err := t.addEngine(engine, added[engine]); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *Table) addEngine(engine string, names Names) error {
	if plainName(engine) == "" || strings.ContainsFunc(engine, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("engine %q: give it a name that can be printed", engine)
	}
	// A new engine may be a fork that keeps another's names, so its own come first. But a name
	// that is added to a known engine must not claim the pages of the others.
	d, place := t.dialectNamed(engine), len(t.signs)
	if d == nil {
		d, place = &dialect{Name: engine}, 0
		t.dialects = append(t.dialects, d)
	}
	signs, err := t.add(d, names)
	t.signs = slices.Insert(t.signs, place, signs...)
	return err
}

// add puts sources before those that a dialect has, and returns the names that they read.
func (t *Table) add(d *dialect, names Names) (read []sign, err error) {
	if d.sources == nil {
		d.sources, d.modelNames, d.gpuNames = map[Quantity][]source{}, map[string]bool{}, map[string]bool{}
	}
	for _, quantity := range slices.Sorted(maps.Keys(names)) {
		if quantity.kind() == unknown {
			return nil, fmt.Errorf("engine %q: unknown quantity %q: use one of %s", d.Name, quantity, t.quantities())
		}
		if len(names[quantity]) == 0 {
			return nil, fmt.Errorf("engine %q, %s: give at least one metric's name", d.Name, quantity)
		}
		own := d.modelNames
		if quantity.ofGPU() {
			own = d.gpuNames
		}
		for _, text := range slices.Backward(names[quantity]) {
			s, err := parseSource(text, quantity.kind())
			if err != nil {
				return nil, fmt.Errorf("engine %q, %s: cannot read %q: %w", d.Name, quantity, text, err)
			}
			d.sources[quantity] = slices.Insert(d.sources[quantity], 0, s)
			for _, picked := range s.selectors() {
				read, own[picked.name] = append(read, sign{text: picked.name, dialect: d}), true
				t.uses[picked.name] = max(t.uses[picked.name], asValues)
			}
			if s.buckets != nil {
				t.uses[s.buckets.name] = asBuckets
			}
		}
	}
	return read, nil
}

func (t *Table) quantities() string {
	var names []string
	for _, d := range t.dialects {
		for quantity := range d.sources {
			names = append(names, string(quantity))
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func (t *Table) dialectNamed(name string) *dialect {
	for _, d := range t.dialects {
		if plainName(d.Name) == plainName(name) {
			return d
		}
	}
	return nil
}

// plainName drops case and punctuation, so that llamacpp is llama.cpp.
func plainName(engine string) string {
	plain := strings.NewReplacer(".", "", "-", "", "_", "", " ", "").Replace(strings.ToLower(engine))
	if plain == "trtllm" || plain == "trtllmserve" {
		return "tensorrtllm"
	}
	return plain
}

// SettingsOf returns a built-in engine's names for its settings.
func SettingsOf(engine string) Settings {
	if t, err := NewTable(nil); err == nil {
		if d := t.dialectNamed(engine); d != nil {
			return d.Settings
		}
	}
	return Settings{}
}

// recognise returns the place of the first sign that a name bears, or limit if it bears
// none before that place.
func (t *Table) recognise(name string, limit int) int {
	for i, s := range t.signs[:limit] {
		if name == s.text || s.isPrefix && strings.HasPrefix(name, s.text) {
			return i
		}
	}
	return limit
}

// routerOf returns the router whose own metric a name is, if any.
func (t *Table) routerOf(name string) string {
	for _, s := range t.routers {
		if strings.HasPrefix(name, s.text) {
			return s.dialect.Name
		}
	}
	return ""
}
