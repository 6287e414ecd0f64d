package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// translator rewrites a template for the library. Its first error sticks and
// ends the tokens, so that parsing unwinds without a check at every step.
type translator struct {
	program
	source   string
	segments []segment
	// tokens and offset belong to the tag being read.
	tokens []token
	offset int
	depth  int
	// aliases stand for a loop's variables in its condition, which runs before they are set.
	aliases map[string]string
	// assigned lists the variables that the innermost loop or macro sets.
	assigned []string
	err      error
}

func (t *translator) fail(format string, args ...any) {
	if t.err == nil {
		t.err = atLine(t.source, t.offset, fmt.Errorf(format, args...))
	}
	t.tokens, t.segments = nil, nil
}

// descend counts a level of nesting; the function that it returns leaves it.
func (t *translator) descend() func() {
	if t.depth++; t.depth > maxNesting {
		t.fail("it is nested more than %d deep", maxNesting)
	}
	return func() { t.depth-- }
}

// variable keeps a template's names apart from the library's and the translation's.
func variable(name string) string {
	if name == "loop" {
		return name
	}
	return "v_" + name
}

// body translates up to one of the tags in ends, and returns that tag's name.
func (t *translator) body(ends ...string) (code, end string) {
	defer t.descend()()
	var out strings.Builder
	for t.endTag(); len(t.segments) > 0; t.endTag() {
		next := t.segments[0]
		t.segments, t.tokens, t.offset = t.segments[1:], next.tokens, next.offset
		switch next.opener {
		case 0:
			out.WriteString(t.output(t.constant(jinja.NewString(next.text))))
		case '{':
			out.WriteString(t.output(t.charged(t.tuple)))
		default:
			name := t.name()
			if slices.Contains(ends, name) {
				return out.String(), name
			}
			out.WriteString(t.statement(name))
		}
	}
	if len(ends) > 0 {
		t.fail("%s is missing", ends[len(ends)-1])
	}
	return out.String(), ""
}

func (t *translator) endTag() {
	if len(t.tokens) > 0 {
		t.fail("unexpected %.40q", t.tokens[0].text)
	}
}

func (t *translator) output(e expression) string {
	return "{{ " + t.operate(printOperation, e).code + " }}"
}

// charged makes an expression pay for its length, since the library's own
// share of the work (names, and, or, not) is otherwise free.
func (t *translator) charged(parse func() expression) expression {
	steps := len(t.tokens) / 4
	e := parse()
	if steps < 4 {
		return e
	}
	return t.pay(steps, e)
}

func (t *translator) pay(steps int, e expression) expression {
	return t.operate(func(r *run, args []value) (value, error) {
		r.steps -= steps
		return args[0], nil
	}, e)
}

func (t *translator) assign(name string, e expression) string {
	return "{% set " + name + " = " + t.pay(0, e).code + " %}"
}

func (t *translator) statement(name string) string {
	switch name {
	case "if":
		return t.ifStatement()
	case "for":
		return t.forStatement()
	case "set":
		return t.setStatement()
	case "macro":
		return t.macro(variable(t.name()), "endmacro", func() {})
	case "call":
		var call expression
		caller := t.macro("caller", "endcall", func() {
			call = t.charged(func() expression { return t.callOf(t.primary(), true) })
		})
		return caller + t.output(call)
	case "filter":
		filtered := t.charged(func() expression { return t.filters(t.filter(expression{code: "block"})) })
		return t.capture("endfilter") + t.output(filtered)
	case "generation":
		code, _ := t.body("endgeneration")
		return code
	case "break", "continue":
		return "{% " + name + " %}"
	}
	t.fail("the tag %.40q is misplaced or not supported", name)
	return ""
}

func (t *translator) capture(end string) string {
	code, _ := t.body(end)
	return "{% set block %}" + code + "{% endset %}"
}

func (t *translator) ifStatement() string {
	var out strings.Builder
	for tag := "if"; tag != "endif" && t.err == nil; {
		condition, ends := "", []string{"endif"}
		if tag != "else" {
			condition, ends = t.pay(0, t.charged(t.tuple)).code, []string{"elif", "else", "endif"}
		}
		t.accept(":")
		code, end := t.body(ends...)
		fmt.Fprintf(&out, "{%% %s %s %%}%s", tag, condition, code)
		tag = end
	}
	return out.String() + "{% endif %}"
}

func (t *translator) targets() []string {
	parenthesised := t.accept("(")
	names := []string{t.name()}
	for t.accept(",") {
		names = append(names, t.name())
	}
	if parenthesised {
		t.expect(")")
	}
	return names
}

// unpack returns what each of names receives from the library's variable from.
func (t *translator) unpack(names []string, from string) []expression {
	whole := expression{code: from}
	if len(names) == 1 {
		return []expression{whole}
	}
	parts := make([]expression, len(names))
	for i := range names {
		parts[i] = t.operate(func(_ *run, args []value) (value, error) {
			items := elements(args[0])
			if len(items) != len(names) {
				return value{}, fmt.Errorf("cannot unpack %s into %d variables", kindOf(args[0]), len(names))
			}
			return items[i], nil
		}, whole)
	}
	return parts
}

func (t *translator) forStatement() string {
	names := t.targets()
	t.expect("in")
	head := t.operate(iterateOperation, t.charged(t.or)).code
	var start strings.Builder
	t.aliases = map[string]string{}
	for i, part := range t.unpack(names, "item") {
		t.aliases[names[i]] = part.code
		start.WriteString(t.assign(variable(names[i]), part))
	}
	if t.accept("if") {
		head += " if " + t.pay(0, t.charged(t.expression)).code
	}
	t.aliases = nil
	if t.accept("recursive") {
		t.fail("recursive loops are not supported")
	}
	t.accept(":")

	outer := t.assigned
	t.assigned = nil
	code, end := t.body("else", "endfor")
	// Jinja forgets a pass's variables before the next pass; the library would keep them.
	var save, restore strings.Builder
	for _, name := range slices.Compact(slices.Sorted(slices.Values(t.assigned))) {
		saved := fmt.Sprintf("outer%d_%s", t.depth, name)
		save.WriteString(t.assign(saved, expression{code: name}))
		restore.WriteString(t.assign(name, expression{code: saved}))
	}
	t.assigned = outer
	if end == "else" {
		otherwise, _ := t.body("endfor")
		code += "{% else %}" + otherwise
	}
	return save.String() + "{% for item in " + head + " %}" + restore.String() + start.String() + code + "{% endfor %}"
}

func (t *translator) setStatement() string {
	names := t.targets()
	attribute := ""
	if len(names) == 1 && t.accept(".") {
		attribute = t.name()
	}
	var out strings.Builder
	var source expression
	if t.accept("=") {
		source = t.charged(t.tuple)
	} else {
		source = t.charged(func() expression { return t.filters(expression{code: "block"}) })
		out.WriteString(t.capture("endset"))
	}
	if attribute != "" {
		return out.String() + t.assign(variable(names[0])+"."+attribute, source)
	}
	parts := []expression{source}
	if len(names) > 1 {
		out.WriteString(t.assign("tuple", source))
		parts = t.unpack(names, "tuple")
	}
	for i, part := range parts {
		t.assigned = append(t.assigned, variable(names[i]))
		out.WriteString(t.assign(variable(names[i]), part))
	}
	return out.String()
}

// macro translates a definition; rest reads what follows the parameters in its tag.
func (t *translator) macro(name, end string, rest func()) string {
	var parameters []string
	if t.accept("(") {
		t.list(")", func() {
			parameter := variable(t.name())
			if t.accept("=") {
				parameter += "=" + t.charged(t.expression).code
			}
			parameters = append(parameters, parameter)
		})
	}
	rest()
	outer := t.assigned
	code, _ := t.body(end)
	t.assigned = outer
	entry := t.assign("entered", t.pay(len(parameters), expression{code: "true"}))
	return entry + "{% macro " + name + "(" + strings.Join(parameters, ", ") + ") %}" + entry + code + "{% endmacro %}"
}
