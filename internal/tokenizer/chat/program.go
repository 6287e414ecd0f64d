package chat

import (
	"errors"

	"github.com/ardanlabs/jinja"
)

const integerKeyMark = "\xff"

var errTooLarge = errors.New("it builds too much text")

type program struct{ compiled *jinja.Template }

func compile(source string) (*program, error) {
	compiled, err := jinja.Compile(source)
	return &program{compiled}, err
}

func (p *program) render(variables map[string]value, _ int) (Rendering, error) {
	text, err := p.compiled.RenderValues(variables)
	return Rendering{Text: text}, err
}
