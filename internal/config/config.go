// Package config reads the YAML file that --config names. One schema serves
// every command.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxSize = 1 << 20
	example = `
A config file looks like this:
  models:
    SERVED-NAME:
      tokenizer: OWNER/REPOSITORY
      s3: s3://BUCKET/PREFIX
      price: {input: 2.50, cached_input: 0.25, output: 10}
  engines:
    ENGINE:
      running: [METRIC_NAME, 'OTHER_NAME{LABEL="VALUE"}']`
)

// The YAML library's messages name Go types, which mean nothing to a user.
var (
	unknownKey = regexp.MustCompile(`field (.*) not found in type .*`)
	wrongShape = regexp.MustCompile(`cannot unmarshal !!(\w+).*`)
)

// A File is a parsed config file. Its zero value is an empty one.
type File struct {
	// Models is keyed by the name under which a model is served.
	Models map[string]Model `yaml:"models"`
	// Engines adds metric names. It is keyed by engine, and then by quantity.
	Engines map[string]map[string]List `yaml:"engines"`
}

// A List is of strings. One alone needs no brackets.
type List []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = List{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// A Model says where a served model's tokenizer is, and what its tokens cost.
type Model struct {
	// Tokenizer is anything that --tokenizer takes.
	Tokenizer string `yaml:"tokenizer"`
	// S3 is tried if Tokenizer cannot be had.
	S3 string `yaml:"s3"`
	// Price is nil for a model that has none.
	Price *Price `yaml:"price"`
}

// Read reads a config file. A relative path in it starts from the file's folder.
func Read(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return File{}, err
	}
	f, err := parse(data)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w%s", path, err, example)
	}
	for name, model := range f.Models {
		model.Tokenizer = besideFile(model.Tokenizer, path)
		f.Models[name] = model
	}
	return f, nil
}

func parse(data []byte) (File, error) {
	if len(data) > maxSize {
		return File{}, fmt.Errorf("it is larger than the limit of %d MiB", maxSize>>20)
	}
	var f File
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err := decoder.Decode(&f)
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		problem := unknownKey.ReplaceAllString(typeErr.Errors[0], `unknown key "$1"`)
		return File{}, errors.New(wrongShape.ReplaceAllString(problem, "a value of the wrong kind ($1)"))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return File{}, err
	}
	var second any
	if err := decoder.Decode(&second); second != nil || (err != nil && !errors.Is(err, io.EOF)) {
		return File{}, errors.New("it holds more than one YAML document")
	}
	for _, name := range slices.Sorted(maps.Keys(f.Models)) {
		if s3 := f.Models[name].S3; s3 != "" && !strings.HasPrefix(s3, "s3://") {
			return File{}, fmt.Errorf("the s3 of model %q must start with s3://", name)
		}
		if err := f.Models[name].Price.validate(); err != nil {
			return File{}, fmt.Errorf("the price of model %q: %w", name, err)
		}
	}
	return f, nil
}

// besideFile resolves a source that is a path relative to the config file.
func besideFile(source, configPath string) string {
	if source == "" || filepath.IsAbs(source) {
		return source
	}
	path, err := filepath.Abs(filepath.Join(filepath.Dir(configPath), source))
	if err != nil {
		return source
	}
	if _, err := os.Stat(path); err == nil || strings.HasPrefix(source, ".") {
		return path
	}
	return source
}
