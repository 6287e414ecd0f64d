package chat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// expression is translated code for the library.
type expression struct {
	code string
	// height is that of its tree, which the library walks by recursion.
	height int
	// markup marks the result of the filter "safe", which escapes text that is added to it.
	markup bool
}

func (t *translator) peek(texts ...string) bool {
	return len(t.tokens) > 0 && t.tokens[0].kind != tokenString && slices.Contains(texts, t.tokens[0].text)
}

func (t *translator) next() token {
	if len(t.tokens) == 0 {
		t.fail("the tag ends too soon")
		return token{kind: tokenEnd}
	}
	next := t.tokens[0]
	t.tokens = t.tokens[1:]
	return next
}

func (t *translator) accept(text string) bool {
	found := t.peek(text)
	if found {
		t.next()
	}
	return found
}

func (t *translator) expect(text string) {
	if !t.accept(text) {
		t.fail("expected %q", text)
	}
}

func (t *translator) name() string {
	next := t.next()
	if next.kind != tokenName {
		t.fail("expected a name, not %.40q", next.text)
	}
	return next.text
}

// list reads items, with commas between, and then closer.
func (t *translator) list(closer string, item func()) {
	for !t.peek(closer) && t.err == nil {
		item()
		if !t.accept(",") {
			break
		}
	}
	t.expect(closer)
}

func (t *translator) constant(v value) expression {
	t.constants = append(t.constants, v)
	return expression{code: constantsName + "[" + strconv.Itoa(len(t.constants)-1) + "]"}
}

// join puts operands between open and a closing parenthesis.
func (t *translator) join(open string, between func(i int) string, operands ...expression) expression {
	var code strings.Builder
	code.WriteString(open)
	height := 0
	for i, operand := range operands {
		code.WriteString(between(i))
		code.WriteString(operand.code)
		height = max(height, operand.height+1)
	}
	if height > maxExpressionHeight {
		t.fail("an expression is nested more than %d deep", maxExpressionHeight)
	}
	code.WriteByte(')')
	return expression{code: code.String(), height: height}
}

// operate makes the library call op with the values of operands.
func (t *translator) operate(op operation, operands ...expression) expression {
	t.operations = append(t.operations, op)
	return t.join(dispatchName+"("+strconv.Itoa(len(t.operations)-1), func(int) string { return ", " }, operands...)
}

// lazy leaves to the library the operators that do not evaluate every operand.
func (t *translator) lazy(words []string, operands ...expression) expression {
	return t.join("(", func(i int) string { return words[i] }, operands...)
}

func (t *translator) not(e expression) expression { return t.lazy([]string{"not "}, e) }

func (t *translator) tuple() expression {
	items := []expression{t.expression()}
	if !t.peek(",") {
		return items[0]
	}
	for t.accept(",") && len(t.tokens) > 0 && !t.peek(")") {
		items = append(items, t.expression())
	}
	return t.operate(listOperation, items...)
}

func (t *translator) expression() expression {
	defer t.descend()()
	e := t.or()
	for t.accept("if") {
		condition, otherwise := t.or(), t.constant(jinja.Undefined())
		if t.accept("else") {
			otherwise = t.expression()
		}
		e = t.lazy([]string{"", " if ", " else "}, e, condition, otherwise)
	}
	return e
}

func (t *translator) or() expression {
	e := t.and()
	for t.accept("or") {
		e = t.lazy([]string{"", " or "}, e, t.and())
	}
	return e
}

func (t *translator) and() expression {
	e := t.negation()
	for t.accept("and") {
		e = t.lazy([]string{"", " and "}, e, t.negation())
	}
	return e
}

func (t *translator) negation() expression {
	if t.accept("not") {
		defer t.descend()()
		return t.not(t.negation())
	}
	return t.comparison()
}

func (t *translator) comparison() expression {
	operands := []expression{t.arithmetic(0)}
	var operators []string
	for t.peek("==", "!=", "<", "<=", ">", ">=", "in", "not") {
		operator := t.next().text
		if operator == "not" {
			t.expect("in")
			operator = "not in"
		}
		operators, operands = append(operators, operator), append(operands, t.arithmetic(0))
	}
	if len(operators) == 0 {
		return operands[0]
	}
	return t.operate(func(r *run, args []value) (value, error) {
		for i, operator := range operators {
			if holds, err := r.compare(operator, args[i], args[i+1]); !holds || err != nil {
				return jinja.NewBool(false), err
			}
		}
		return jinja.NewBool(true), nil
	}, operands...)
}

func (t *translator) arithmetic(level int) expression {
	levels := [...][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}
	if level == len(levels) {
		return t.filters(t.signed())
	}
	e := t.arithmetic(level + 1)
	for t.peek(levels[level]...) {
		operator := t.next().text
		e = t.binary(operator, e, t.arithmetic(level+1))
	}
	return e
}

func (t *translator) binary(operator string, left, right expression) expression {
	markup := operator == "+" && (left.markup || right.markup)
	if markup && !left.markup {
		left = t.operate(filterOperation("escape", nil), left)
	} else if markup && !right.markup {
		right = t.operate(filterOperation("escape", nil), right)
	}
	e := t.operate(func(r *run, args []value) (value, error) { return r.calculate(operator, args[0], args[1]) }, left, right)
	e.markup = markup
	return e
}

func (t *translator) signed() expression {
	if t.peek("-", "+") {
		defer t.descend()()
		sign := t.next().text
		return t.binary(sign, t.constant(jinja.NewInt(0)), t.signed())
	}
	for e := t.primary(); ; {
		switch {
		case t.accept("."):
			e = t.attribute(e)
		case t.accept("["):
			e = t.subscript(e)
		case t.peek("("):
			e = t.callOf(e, false)
		default:
			return e
		}
	}
}

func (t *translator) primary() expression {
	var items []expression
	switch next := t.next(); {
	case next.kind == tokenString:
		texts := []string{next.text}
		for len(t.tokens) > 0 && t.tokens[0].kind == tokenString {
			texts = append(texts, t.next().text)
		}
		return t.constant(jinja.NewString(strings.Join(texts, "")))
	case next.kind == tokenNumber:
		number, err := decodeJSON([]byte(next.text))
		if err != nil {
			t.fail("%.40q is not a number", next.text)
		}
		return t.constant(number)
	case next.kind == tokenName:
		return t.reference(next.text)
	case next.text == "(":
		if t.accept(")") {
			return t.operate(listOperation)
		}
		e := t.tuple()
		t.expect(")")
		return e
	case next.text == "[":
		t.list("]", func() { items = append(items, t.expression()) })
		return t.operate(listOperation, items...)
	case next.text == "{":
		t.list("}", func() {
			key := t.expression()
			t.expect(":")
			items = append(items, key, t.expression())
		})
		return t.operate(dictOperation, items...)
	default:
		t.fail("unexpected %.40q", next.text)
		return expression{}
	}
}

func (t *translator) reference(name string) expression {
	switch name {
	case "true", "True", "false", "False", "none", "None":
		return expression{code: strings.ToLower(name)}
	case "caller":
		return expression{code: name}
	}
	if alias, ok := t.aliases[name]; ok {
		return expression{code: alias}
	}
	t.names[name] = variable(name)
	return expression{code: variable(name)}
}

func (t *translator) attribute(object expression) expression {
	if len(t.tokens) > 0 && t.tokens[0].kind == tokenNumber {
		return t.operate(itemOperation, object, t.primary())
	}
	name := t.name()
	return t.operate(func(r *run, args []value) (value, error) { return r.attribute(args[0], name) }, object)
}

func (t *translator) subscript(object expression) expression {
	operands := []expression{object}
	for len(operands) == 1 || len(operands) < 4 && t.accept(":") {
		bound := expression{code: "none"}
		if !t.peek(":", "]") {
			bound = t.expression()
		}
		operands = append(operands, bound)
	}
	t.expect("]")
	if len(operands) == 2 {
		return t.operate(itemOperation, operands...)
	}
	return t.operate(sliceOperation, append(operands, expression{code: "none"})...)
}

// arguments reads a call's arguments, if there are any, after subject. The
// last len(keywords) operands are the named ones.
func (t *translator) arguments(subject expression) (operands []expression, keywords []string) {
	operands = []expression{subject}
	if !t.accept("(") {
		return operands, nil
	}
	t.list(")", func() {
		if len(t.tokens) > 1 && t.tokens[1] == (token{tokenSymbol, "="}) {
			keywords = append(keywords, t.name())
			t.next()
		} else if len(keywords) > 0 {
			t.fail("a positional argument follows a named one")
		}
		operands = append(operands, t.expression())
	})
	return operands, keywords
}

func (t *translator) callOf(callee expression, withCaller bool) expression {
	operands, keywords := t.arguments(callee)
	if withCaller {
		operands, keywords = append(operands, expression{code: "caller"}), append(keywords, "caller")
	}
	return t.operate(func(r *run, args []value) (value, error) {
		return r.call(args[0], splitArguments(args[1:], keywords))
	}, operands...)
}

func (t *translator) filters(e expression) expression {
	for {
		switch {
		case t.accept("|"):
			e = t.filter(e)
		case t.accept("is"):
			e = t.test(e)
		default:
			return e
		}
	}
}

func (t *translator) filter(subject expression) expression {
	name := t.name()
	operands, keywords := t.arguments(subject)
	e := t.operate(filterOperation(name, keywords), operands...)
	e.markup = name == "safe" || name == "escape" || name == "e"
	return e
}

func filterOperation(name string, keywords []string) operation {
	return func(r *run, args []value) (value, error) {
		result, err := r.filter(name, args[0], splitArguments(args[1:], keywords))
		if err != nil {
			return value{}, fmt.Errorf("the filter %.40q: %w", name, err)
		}
		return result, nil
	}
}

func (t *translator) test(subject expression) expression {
	defer t.descend()()
	negated := t.accept("not")
	name := t.name()
	operands, _ := t.arguments(subject)
	// One argument may follow without parentheses.
	if len(operands) == 1 && len(t.tokens) > 0 && !t.peek("and", "or", "else", "if", "is") &&
		(t.tokens[0].kind != tokenSymbol || t.peek("[", "{")) {
		operands = append(operands, t.signed())
	}
	return t.operate(func(r *run, args []value) (value, error) {
		holds, err := r.test(name, args[0], arguments{positional: args[1:]}.at(0, ""))
		return jinja.NewBool(holds != negated), err
	}, operands...)
}
