package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// ErrNoTemplate means that a tokenizer comes without a chat template, as those of base models do.
var ErrNoTemplate = errors.New("the tokenizer has no chat template")

// FromConfig reads a tokenizer_config.json and a chat_template.jinja, either of
// which may be nil. The file's template wins over the config's.
func FromConfig(tokenizerConfig, templateFile []byte) (*Template, error) {
	var config map[string]json.RawMessage
	if len(tokenizerConfig) > 0 {
		if err := json.Unmarshal(tokenizerConfig, &config); err != nil {
			return nil, fmt.Errorf("tokenizer_config.json: %w", err)
		}
	}
	tokens := specialTokensOf(config)
	if len(templateFile) > 0 {
		return New(string(templateFile), tokens)
	}
	var source string
	if raw := config["chat_template"]; raw == nil || json.Unmarshal(raw, &source) == nil {
		return New(source, tokens)
	}
	var list []struct{ Name, Template string }
	if err := json.Unmarshal(config["chat_template"], &list); err != nil {
		return nil, errors.New(`tokenizer_config.json: "chat_template" must be a string or a list of named templates`)
	}
	named := map[string]string{}
	for _, entry := range list {
		named[entry.Name] = entry.Template
	}
	t, err := New(named["default"], tokens)
	if err != nil {
		return nil, fmt.Errorf(`the template named "default": %w`, err)
	}
	if source := named["tool_use"]; source != "" {
		// A fault in this one should not stop conversations that have no tools.
		t.forTools, t.forToolsErr = New(source, tokens)
	}
	return t, nil
}

func specialTokensOf(config map[string]json.RawMessage) map[string]string {
	tokens := map[string]string{}
	collect := func(entries map[string]json.RawMessage) {
		for name, raw := range entries {
			if !strings.HasSuffix(name, "_token") {
				continue
			}
			// Flags such as add_bos_token fit neither form.
			var token struct{ Content string }
			if (json.Unmarshal(raw, &token.Content) == nil || json.Unmarshal(raw, &token) == nil) && token.Content != "" {
				tokens[name] = token.Content
			}
		}
	}
	collect(config)
	var extra map[string]json.RawMessage
	if json.Unmarshal(config["extra_special_tokens"], &extra) == nil {
		collect(extra)
	}
	return tokens
}
