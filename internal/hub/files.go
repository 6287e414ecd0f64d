package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/tokenizer"
	"tokenmeter/tokenizer/chat"
)

const (
	tokenizerFile     = "tokenizer.json"
	configFile        = "tokenizer_config.json"
	templateFile      = "chat_template.jinja"
	templateJSONFile  = "chat_template.json"
	specialTokensFile = "special_tokens_map.json"

	// Gemma 3 has about the largest of both: 33 MB and 1.2 MB.
	maxTokenizerBytes = 128 << 20
	maxSideFileBytes  = 16 << 20
)

// files holds a tokenizer's files by name.
type files map[string][]byte

// readFunc returns a file, or an error that is fs.ErrNotExist if the source
// is known to have none of that name.
type readFunc func(name string) ([]byte, error)

// collect reads the files that a tokenizer needs, and no others. If it fails
// after tokenizer.json, it returns what it has read too.
func collect(read readFunc) (files, error) {
	found := files{}
	for _, name := range []string{tokenizerFile, configFile, templateFile, templateJSONFile, specialTokensFile} {
		if !found.needs(name) {
			continue
		}
		data, err := read(name)
		if errors.Is(err, fs.ErrNotExist) && name != tokenizerFile {
			continue
		}
		if err == nil {
			err = checkContent(name, data)
		}
		if err != nil {
			return found, err
		}
		found[name] = data
	}
	return found, nil
}

// needs reports whether a file could add anything to those read before it.
func (f files) needs(name string) bool {
	switch name {
	case templateJSONFile:
		return !f.hasTemplate()
	case specialTokensFile:
		// As in transformers, only configs older than this key defer to the map.
		return f.hasTemplate() && !gjson.GetBytes(f[configFile], "added_tokens_decoder").Exists()
	}
	return true
}

func (f files) hasTemplate() bool {
	return len(f[templateFile]) > 0 || len(f[templateJSONFile]) > 0 ||
		gjson.GetBytes(f[configFile], "chat_template").Type != gjson.Null
}

// wellFormed reports whether the JSON files beside tokenizer.json are whole.
func (f files) wellFormed() bool {
	for _, name := range []string{configFile, templateJSONFile, specialTokensFile} {
		if data, ok := f[name]; ok && !json.Valid(data) {
			return false
		}
	}
	return true
}

// checkContent names what commonly arrives in the place of a file.
func checkContent(name string, data []byte) error {
	start := strings.ToLower(string(bytes.TrimSpace(data[:min(len(data), 256)])))
	switch {
	case strings.HasPrefix(start, "version https://git-lfs"):
		return fmt.Errorf("%s is a Git LFS pointer, not the file itself; run `git lfs pull` where it came from", name)
	case strings.HasPrefix(start, "<!doctype html"), strings.HasPrefix(start, "<html"):
		return fmt.Errorf("%s is an HTML page; a proxy or a login page may have answered in its place", name)
	}
	return nil
}

// parse fails only for tokenizer.json: a bad template never spoils the tokenizer.
func (f files) parse(origin string) (*Model, error) {
	loaded, err := tokenizer.FromJSON(f[tokenizerFile])
	if err != nil {
		if !json.Valid(f[tokenizerFile]) {
			return nil, fmt.Errorf("%s is cut short, corrupt or not JSON (%d bytes): %w", tokenizerFile, len(f[tokenizerFile]), err)
		}
		return nil, err
	}
	model := &Model{Tokenizer: loaded, Origin: origin, files: func() (files, error) { return f, nil }}
	model.Template, model.TemplateErr = f.template()
	return model, nil
}

func (f files) template() (*chat.Template, error) {
	config, err := f.mergedConfig()
	if err != nil {
		return nil, err
	}
	if len(config) == 0 && len(f[templateFile]) == 0 {
		return nil, chat.ErrNoTemplate
	}
	return chat.FromConfig(config, f[templateFile])
}

// mergedConfig lays the two older files, whose keys are those of the config, over it.
func (f files) mergedConfig() ([]byte, error) {
	if f[templateJSONFile] == nil && f[specialTokensFile] == nil {
		return f[configFile], nil
	}
	var merged map[string]json.RawMessage
	for _, name := range []string{configFile, templateJSONFile, specialTokensFile} {
		if data, ok := f[name]; ok {
			if err := json.Unmarshal(data, &merged); err != nil {
				return nil, fmt.Errorf("read %s: %w", name, err)
			}
		}
	}
	return json.Marshal(merged)
}

// loadFromFolder is for files that cannot be fetched again: trouble with any
// but tokenizer.json costs only the template.
func loadFromFolder(read readFunc, origin string) (*Model, error) {
	found, readErr := collect(read)
	if _, ok := found[tokenizerFile]; !ok {
		return nil, readErr
	}
	model, err := found.parse(origin)
	if err == nil && readErr != nil {
		model.Template, model.TemplateErr = nil, readErr
	}
	return model, err
}

// fileError is the fault of a file, not of the way to it.
type fileError struct{ error }

func tooLargeError(limit int64) error {
	return fileError{fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)}
}

// readLimited reads the named file from r. Its size is -1 if unknown.
func readLimited(r io.Reader, name string, size int64) ([]byte, error) {
	var limit int64 = maxSideFileBytes
	if name == tokenizerFile {
		limit = maxTokenizerBytes
	}
	if size > limit {
		return nil, fmt.Errorf("%w, at %d bytes", tooLargeError(limit), size)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	n, err := buffer.ReadFrom(io.LimitReader(r, limit+1))
	if n > limit {
		return nil, tooLargeError(limit)
	}
	return buffer.Bytes(), err
}

// openRegular refuses pipes and devices, which could block for ever.
func openRegular(path string) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	file, err = os.Open(path)
	return file, info.Size(), err
}

// readFile reads path within the limit for a file of the given name.
func readFile(path, name string) ([]byte, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := readLimited(file, name, size)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, withoutPath(err))
	}
	return data, nil
}
