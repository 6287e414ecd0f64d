package benchmark

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"tokenmeter/internal/config"
	"tokenmeter/internal/load"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
	"tokenmeter/internal/wire"
)

// A recipe is what it takes to repeat a run. It holds no secret.
type recipe struct {
	mode     Mode
	urls     []argument
	settings []setting
	path     string      // of the config file, if it has more than a bench section
	sections config.File // those other sections
}

type setting struct {
	field
	values []argument
}

// An argument is a value in the two forms that may be stored.
type argument struct {
	shown string // with its secrets masked
	saved string // what a config file can hold of it
	// withheld says that the user must give it again, and that saved is partial or empty.
	withheld bool
}

// Command returns the Spec as a command for a POSIX shell, with its secrets masked.
func (s Spec) Command() (string, error) {
	r := settings{given: s, spec: s}
	if err := r.checkValues(); err != nil {
		return "", err
	}
	if err := r.resolveTarget(Options{}); err != nil {
		return "", err
	}
	return s.recipe(r.target.Secrets).commandLine(), nil
}

// recipe describes the run as it was finally settled. It adds what the run chose for the keys that
// shape the load, so that neither a later release nor detection can choose otherwise.
func (b *bench) recipe() recipe {
	s, p := b.given, b.load.WithDefaults()
	if b.profiles { // it chooses its own loads
		s.Mode, s.OutputTokens, s.Max = profiling, nil, b.spec.Max
		return s.recipe(b.target.Secrets)
	}
	chosen := Spec{Seed: b.spec.Seed, Timeout: b.spec.Timeout, Protocol: b.stage.Protocol}
	if b.search != nil {
		chosen.Precision, chosen.MaxProbes = b.search.Precision, b.search.MaxProbes
	} else if p.Concurrency > 0 {
		chosen.Concurrency = []int{p.Concurrency}
	}
	if len(s.Rate) > 0 {
		chosen.Arrival = string(p.Arrival)
	}
	if p.Arrival == load.Gamma {
		chosen.Burstiness = p.Burstiness
	}
	if b.objectives != nil {
		chosen.SLOShare = b.spec.SLOShare
	}
	if b.target.Model == "" && len(s.Models)+len(s.Classes) == 0 {
		chosen.Model = b.stage.Model
	}
	// Beside a dataset, a length that is given replaces those of the rows.
	if !b.hasDataset() {
		chosen.InputTokens = []Length{p.Workload.Input}
		if b.stage.BatchSize == 0 {
			chosen.OutputTokens = []Length{p.Workload.Output}
		}
	}
	fillIn(&s, &chosen)
	s.Preset, s.FitContext = "", nil // the keys that they gave are all there
	return s.recipe(b.target.Secrets)
}

func (s Spec) recipe(secrets scrub.Secrets) recipe {
	r := recipe{mode: s.Mode, sections: config.File{Models: s.ModelSettings, Engines: s.Engines}}
	for _, url := range append([]string{s.URL}, s.ReplicaURLs...) {
		r.urls = append(r.urls, urlWithoutSecrets(url, secrets))
	}
	if len(s.ModelSettings)+len(s.Engines) > 0 {
		r.path = config.PathFrom(".", s.file.path)
	}
	s.Classes = slices.Clone(s.Classes)
	for i, class := range s.Classes {
		s.Classes[i].Dataset = anchored("dataset", class.Dataset, ".")
	}
	for f := range fieldsOf(&s) {
		if !f.isSet() || slices.Contains([]string{urlKey, replicasKey, "out", "json", "dry-run"}, f.key) || f.tag.Get("for") == "search" && (s.Mode == Bench || s.Mode == Demo) {
			continue
		}
		own := setting{field: f}
		for _, text := range f.texts() {
			own.values = append(own.values, s.argument(f.key, text, secrets))
		}
		r.settings = append(r.settings, own)
	}
	return r
}

func (s *Spec) argument(key, text string, secrets scrub.Secrets) argument {
	refers := takesReferences(key) && reference.MatchString(text) && slices.ContainsFunc(s.fromFile(key), func(v fileValue) bool { return v.text == text })
	text = anchored(key, text, ".")
	shown, holdsSecret := text, secrets.Hide(text) != text
	switch key {
	case "metrics-url", againstKey:
		url := urlWithoutSecrets(text, secrets)
		url.withheld = url.withheld || refuseSecret(key, text) != nil
		return url
	case apiKeyKey, againstAPIKeyKey, againstHeaderKey:
		shown = scrub.Mask
	case headerKey:
		if refers || holdsSecret || refuseSecret(key, text) != nil {
			shown = secrets.Hide(nameIn(key, text)) + ": " + scrub.Mask
		}
	case extraKey:
		if field, err := wire.ParseField(text); err != nil || holdsSecret || len(target.ExtraSecrets(wire.Extra{field})) > 0 {
			shown = secrets.Hide(field.Key) + "=" + scrub.Mask
		}
	case labelKey:
		name, value, _ := strings.Cut(text, "=")
		shown = secrets.Hide(name) + "=" + secrets.Hide(value)
	case "route", "model", "models":
		shown = secrets.Hide(text)
	}
	switch {
	case refers && !holdsSecret:
		return argument{shown: shown, saved: text}
	// Read back, ${NAME} that was typed as plain text would mean something else.
	case shown != text, key != extraKey && reference.MatchString(text), refuseSecret(key, text) != nil:
		return argument{shown: shown, withheld: true}
	}
	return argument{shown: text, saved: text}
}

func urlWithoutSecrets(text string, secrets scrub.Secrets) argument {
	u := splitURL(text)
	arg := argument{shown: secrets.Hide(u.masked()), saved: u.scheme + u.rest, withheld: u.user+u.query != ""}
	if secrets.Hide(arg.saved) != arg.saved {
		arg.saved, arg.withheld = "", true
	}
	return arg
}

func (r recipe) commandLine() string {
	words := []string{"tokenmeter", r.mode.String()}
	if r.mode != Demo {
		words = append(words, r.typedURLs())
	}
	if r.path != "" {
		words = append(words, "--config", scrub.ShellWord(r.path))
	}
	for _, s := range r.settings {
		for _, value := range s.values {
			words = append(words, s.typed(value.shown))
		}
	}
	return strings.Join(words, " ")
}

func (r recipe) typedURLs() string {
	var words []string
	for _, url := range r.urls {
		words = append(words, scrub.ShellWord(url.shown))
	}
	return strings.Join(words, " ")
}

// savedURLs is nil if a file can hold nothing of one of them, since the rest would pass for the same run.
func (r recipe) savedURLs() *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, url := range r.urls {
		if url.saved == "" {
			return nil
		}
		list.Content = append(list.Content, config.Scalar(url.saved))
	}
	if len(list.Content) == 1 {
		return list.Content[0]
	}
	return list
}

func (s setting) typed(value string) string {
	flag := "--" + flagOf(s.key)
	switch {
	case reflect.Indirect(s.value).Kind() != reflect.Bool:
		return flag + " " + scrub.ShellWord(value)
	case value == "true":
		return flag
	}
	return flag + "=" + value
}

// configFile returns the run as a file for --config.
func (r recipe) configFile() ([]byte, error) {
	file := r.sections
	file.Bench = yaml.Node{Kind: yaml.MappingNode}
	put := func(into *yaml.Node, key string, value *yaml.Node) {
		into.Content = append(into.Content, config.Scalar(key), value)
	}
	var again []string
	switch {
	case r.mode == Demo:
		again = append(again, "the URL of a server")
	case slices.ContainsFunc(r.urls, func(url argument) bool { return url.withheld }):
		again = append(again, r.typedURLs())
	}
	if urls := r.savedURLs(); r.mode != Demo && urls != nil {
		put(&file.Bench, urlKey, urls)
	}
	for _, s := range r.settings {
		saved := &yaml.Node{Kind: yaml.SequenceNode}
		for _, value := range s.values {
			switch {
			case value.withheld:
				again = append(again, s.typed(value.shown))
			case s.key == classesKey:
				class := &yaml.Node{Kind: yaml.MappingNode}
				pairs, _ := splitCSV(value.saved) // it has just been joined
				for _, pair := range pairs {
					key, text, _ := strings.Cut(pair, "=")
					put(class, key, config.Scalar(text))
				}
				saved.Content = append(saved.Content, class)
			default:
				saved.Content = append(saved.Content, config.Scalar(value.saved))
			}
		}
		if len(saved.Content) > 0 && s.isRepeatable() {
			put(&file.Bench, s.key, saved)
		} else if len(saved.Content) > 0 {
			put(&file.Bench, s.key, saved.Content[0])
		}
	}
	return file.Marshal(r.heading(again))
}

func (r recipe) heading(again []string) []string {
	command := r.mode
	if command == Demo {
		command = Bench
	}
	lines := []string{"To repeat this run: tokenmeter " + command.String() + " --config config.yaml"}
	if len(again) > 0 {
		lines = append(lines, "No secret is saved. Give these again on the command line:")
	}
	for _, what := range again {
		lines = append(lines, "  "+scrub.Line(what))
	}
	return lines
}
