package chat

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// LlamaCppDirective at the start of a template's source makes it render as in
// llama-server, whose Jinja is not Python's: it trims only ASCII space, prints
// 1.0 as 1, turns thinking on, and rebuilds tools and text parts.
const LlamaCppDirective = "{# as llama.cpp renders it #}"

func isASCIISpace(c rune) bool { return c == ' ' || c >= '\t' && c <= '\r' }

func llamaCppFloat(f float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(f, 'f', 6, 64), "0"), ".")
}

func llamaCppJSONFloat(f float64) string { return strconv.FormatFloat(f, 'g', 6, 64) }

// adaptToLlamaCpp changes variables as llama-server does, before they are prepared, and returns what it cannot follow.
func (t *Template) adaptToLlamaCpp(variables map[string]value) (doubts []string) {
	if _, given := variables["enable_thinking"]; !given {
		variables["enable_thinking"] = jinja.NewBool(true)
	}
	delete(variables, "documents")
	tools := elements(variables["tools"])
	if len(tools) == 0 {
		delete(variables, "tools")
	}
	for i, tool := range tools {
		function := field(tool, "function")
		tools[i] = functionTool(function, cmp.Or(field(function, "parameters"), jinja.NewDict()))
	}
	messages := elements(variables["messages"])
	role, hasDeveloper, hasParts := "", false, false
	for _, message := range messages {
		role = stringField(message, "role")
		hasDeveloper = hasDeveloper || role == "developer"
		hasParts = hasParts || len(elements(field(message, "content"))) > 1
	}
	if hasDeveloper {
		doubts = append(doubts, "llama-server may change the role developer")
	}
	if role == "assistant" {
		doubts = append(doubts, "llama-server continues a final assistant message")
	}
	if len(messages) > 0 && stringField(messages[0], "role") == "system" && !t.reads().system {
		doubts = append(doubts, "the template ignores the system message, which llama-server moves")
	}
	if t.takesParts() {
		doubts = append(doubts, "llama-server reshapes content for a template that takes only parts")
	} else if hasParts && t.reads().parts {
		doubts = append(doubts, "llama-server may or may not join the parts of a message")
	}
	return doubts
}
