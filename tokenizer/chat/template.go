// Package chat turns a conversation into the prompt that an engine would give
// its model, by the model's Jinja chat template.
//
// Load a [Template] from a model's files with [FromConfig], or compile its source
// with [New]. Read a request with [ParseConversation], and [Template.Render] gives
// the text to count with [tokenmeter/tokenizer]. Rendering is bounded in time and
// memory, so a downloaded template is safe to run.
package chat

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/ardanlabs/jinja"
)

// Templates are written for Python and arrive in downloaded files. The Jinja
// library differs from Python in its operators and filters, and has no limits.
// So a template is first translated: the library keeps the control flow and the
// variables, and every operation becomes a call into this package, which
// follows Python and is charged to a budget.

// Template is a compiled chat template. It is safe for concurrent use.
type Template struct {
	program       *program
	specialTokens map[string]string
	// reads probes the template when first called.
	reads func() abilities
	// forTools, if set, stands in for conversations that have tools.
	forTools    *Template
	forToolsErr error
}

// Rendering is a prompt. It holds its special tokens, so add none when counting it.
type Rendering struct {
	Text string
	// Inexact says why a count of Text is only an estimate. It is empty if the count is exact.
	Inexact []string
}

// New compiles a template. The keys of specialTokens are its variables, such as
// "bos_token". An empty source gives ErrNoTemplate.
func New(source string, specialTokens map[string]string) (*Template, error) {
	if source == "" {
		return nil, ErrNoTemplate
	}
	compiled, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	t := &Template{program: compiled, specialTokens: maps.Clone(specialTokens)}
	t.reads = sync.OnceValue(t.probe)
	return t, nil
}

// Render returns the prompt for c, up to where the assistant starts its answer.
// As engines do, it gives the template tool-call arguments as objects, "" for
// missing content, and text parts joined by newlines unless it reads parts.
func (t *Template) Render(c Conversation) (Rendering, error) {
	if len(c.Tools) > 0 && t.forToolsErr != nil {
		return Rendering{}, t.forToolsErr
	}
	if len(c.Tools) > 0 && t.forTools != nil {
		return t.forTools.Render(c)
	}
	variables, err := t.variables(c)
	if err != nil {
		return Rendering{}, err
	}
	messages := elements(variables["messages"])
	var doubts []string
	if t.program.llamaCpp {
		doubts = t.adaptToLlamaCpp(variables)
	}
	doubts = append(doubts, t.prepare(messages)...)
	inputBytes := len(c.Messages) + len(c.Tools) + len(c.Options)
	result, err := t.program.render(variables, inputBytes)
	if err != nil {
		return Rendering{}, fmt.Errorf("chat template: %w", err)
	}
	if len(c.Tools) > 0 {
		variables["tools"] = jinja.None()
		if without, err := t.program.render(variables, inputBytes); err == nil && without.Text == result.Text {
			doubts = append(doubts, "the template ignores tools, which an engine may add in its own way")
		}
	}
	if dropsToolCalls(messages, result.Text) {
		doubts = append(doubts, "the template ignores tool calls, which an engine may add in its own way")
	}
	if len(c.LeftOut) > 0 {
		doubts = append(doubts, "left out: "+strings.Join(c.LeftOut, ", "))
	}
	result.Inexact = append(result.Inexact, doubts...)
	return result, nil
}

func (t *Template) variables(c Conversation) (map[string]value, error) {
	variables := map[string]value{"tools": jinja.None(), "documents": jinja.None(), "add_generation_prompt": jinja.NewBool(true)}
	for name, token := range t.specialTokens {
		variables[name] = jinja.NewString(token)
	}
	if len(c.Options) > 0 {
		options, err := decodeJSON(c.Options)
		if err != nil || !options.IsDict() {
			return nil, errors.New("chat_template_kwargs must be a JSON object")
		}
		maps.Copy(variables, options.AsDict().Data)
	}
	var err error
	if variables["messages"], err = decodeJSON(c.Messages); err != nil {
		return nil, fmt.Errorf("messages: %w", err)
	}
	if len(c.Tools) > 0 {
		if variables["tools"], err = decodeJSON(c.Tools); err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
	}
	return variables, nil
}

// prepare changes messages as an engine does, and returns where engines differ.
func (t *Template) prepare(messages []value) (doubts []string) {
	malformed := false
	for _, message := range messages {
		if !message.IsDict() {
			continue
		}
		if content := field(message, "content"); absent(content) || content.IsList() && !t.takesParts() {
			var texts []string
			for _, part := range elements(content) {
				texts = append(texts, stringField(part, "text"))
			}
			message.AsDict().Set("content", jinja.NewString(strings.Join(texts, "\n")))
		}
		for _, call := range elements(field(message, "tool_calls")) {
			if function := field(call, "function"); function.IsDict() && !decodeArguments(function) {
				malformed = true
			}
		}
	}
	if malformed {
		doubts = append(doubts, "a tool call's arguments are not JSON, which an engine may refuse")
	}
	return doubts
}

// decodeArguments replaces a call's JSON string by its value, and reports whether it was valid.
func decodeArguments(function value) bool {
	arguments := field(function, "arguments")
	var err error
	if !arguments.IsTruthy() {
		arguments = jinja.NewDict()
	} else if arguments.IsString() {
		if arguments, err = decodeJSON([]byte(arguments.AsString())); err != nil {
			return false
		}
	}
	function.AsDict().Set("arguments", arguments)
	return true
}

// abilities says what a template understands.
type abilities struct{ strings, parts, system bool }

func (t *Template) probe() abilities {
	return abilities{
		strings: t.prints(`[{"role":"user","content":"probe-text"}]`),
		parts:   t.prints(`[{"role":"user","content":[{"type":"text","text":"probe-text","probe-key":0}]}]`),
		system:  t.prints(`[{"role":"system","content":"probe-text"},{"role":"user","content":"a"}]`),
	}
}

// takesParts reports whether content is to stay in parts. llama-server prefers a string.
func (t *Template) takesParts() bool {
	reads := t.reads()
	return reads.parts && (!t.program.llamaCpp || !reads.strings)
}

// prints reports whether the template understands messages. If it does not, it
// fails, drops their text, or prints a whole structure.
func (t *Template) prints(messages string) bool {
	variables, err := t.variables(Conversation{Messages: []byte(messages)})
	if err != nil {
		return false
	}
	result, err := t.program.render(variables, len(messages))
	return err == nil && strings.Contains(result.Text, "probe-text") && !strings.Contains(result.Text, "probe-key")
}

// dropsToolCalls reports whether the first tool call's name is missing from the prompt.
func dropsToolCalls(messages []value, prompt string) bool {
	for _, message := range messages {
		if calls := elements(field(message, "tool_calls")); len(calls) > 0 {
			return !strings.Contains(prompt, stringField(field(calls[0], "function"), "name"))
		}
	}
	return false
}
