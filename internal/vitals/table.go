package vitals

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed engines.yaml
var builtIn []byte

// startTime is the usual name of when the process began, which changes on a restart.
const startTime = "process_start_time_seconds"

// A Table says what each engine calls each quantity. It is safe for concurrent use.
type Table struct {
	dialects []*dialect
	wanted   map[string]bool // every name that a source reads
}

// Names are sources for some quantities, the preferred ones first.
type Names map[Quantity][]string

// Settings are what an engine calls the settings that a diagnosis points to. Any may be empty.
type Settings struct {
	Batch   string `yaml:"batch"`
	KVCache string `yaml:"kv_cache"`
	Prefill string `yaml:"prefill"`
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
	// Digits is the number of significant digits that it prints, if it rounds.
	Digits   int
	Settings Settings
	Names    Names `yaml:"sources"`

	sources map[Quantity][]source
	reads   map[string]bool // its sources' names, and whether each is of a GPU
	// choosers are the labels that pick the two sides of a division, and so name no replica.
	choosers []string
}

// NewTable returns the built-in table with a user's names added. They are keyed by
// engine, known or new, and are preferred to the built-in ones.
func NewTable(added map[string]Names) (*Table, error) {
	t := &Table{wanted: map[string]bool{startTime: true}}
	if err := yaml.Unmarshal(builtIn, &t.dialects); err != nil {
		return nil, fmt.Errorf("read the table of engines: %w", err)
	}
	for _, d := range t.dialects {
		for i, prefix := range d.Prefixes {
			d.Prefixes[i] = canonical(prefix)
		}
		if _, err := t.add(d, d.Names); err != nil {
			return nil, err
		}
	}
	for _, engine := range slices.Sorted(maps.Keys(added)) {
		d := t.dialectNamed(engine)
		if d == nil {
			d = &dialect{Name: engine}
			t.dialects = slices.Insert(t.dialects, 0, d)
		}
		names, err := t.add(d, added[engine])
		if err != nil {
			return nil, err
		}
		d.Prefixes = append(d.Prefixes, names...)
	}
	return t, nil
}

// add puts sources before those that a dialect has, and returns the names that they read.
func (t *Table) add(d *dialect, names Names) (read []string, err error) {
	if d.sources == nil {
		d.sources, d.reads = map[Quantity][]source{}, map[string]bool{}
	}
	for _, quantity := range slices.Sorted(maps.Keys(names)) {
		if quantity.kind() == unknown || quantity == KVCacheFullest {
			return nil, fmt.Errorf("engine %q: unknown quantity %q: use one of %s", d.Name, quantity, t.quantities())
		}
		for _, text := range slices.Backward(names[quantity]) {
			s, err := parseSource(text, quantity.kind())
			if err != nil {
				return nil, fmt.Errorf("engine %q, %s: cannot read %q: %w", d.Name, quantity, text, err)
			}
			d.sources[quantity] = slices.Insert(d.sources[quantity], 0, s)
			for _, picked := range s.selectors(quantity.kind()) {
				read, t.wanted[picked.name], d.reads[picked.name] = append(read, picked.name), true, quantity.ofGPU()
			}
			if s.divisor != nil {
				for _, label := range slices.Concat(s.terms[0].labels, s.divisor.labels) {
					d.choosers = append(d.choosers, label.Name)
				}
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

// dialectNamed ignores case and punctuation, so that llamacpp is llama.cpp.
func (t *Table) dialectNamed(name string) *dialect {
	plain := strings.NewReplacer(".", "", "-", "", "_", "", " ", "", "trtllm", "tensorrtllm")
	for _, d := range t.dialects {
		if strings.EqualFold(plain.Replace(d.Name), plain.Replace(name)) {
			return d
		}
	}
	return nil
}

// SettingsOf returns a built-in engine's names for its settings.
func SettingsOf(engine string) Settings {
	if t, err := NewTable(nil); err == nil && t.dialectNamed(engine) != nil {
		return t.dialectNamed(engine).Settings
	}
	return Settings{}
}

// recognise returns the place in the table of the first engine that a name could be
// from, or limit if none before that place is.
func (t *Table) recognise(name string, limit int) int {
	for i, d := range t.dialects[:limit] {
		for _, prefix := range d.Prefixes {
			if strings.HasPrefix(name, prefix) {
				return i
			}
		}
	}
	return limit
}
