package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// The limits on a template. Real ones stay far below each.
const (
	maxSourceBytes      = 256 << 10
	maxNameBytes        = 200
	maxNesting          = 100
	maxExpressionHeight = 250
	maxCallDepth        = 64

	// A render's budget grows with the conversation. Counting work, not time,
	// gives the same outcome on every machine.
	baseSteps, stepsPerInputByte = 1_000_000, 4
	baseBytes, bytesPerInputByte = 32 << 20, 64
	// bytesPerStep is how much text can be scanned for the price of one operation.
	bytesPerStep = 32
	// valueBytes is about what an item of a list takes in memory.
	valueBytes = 48
)

// The translation's own variables.
const (
	dispatchName  = "op"
	constantsName = "constants"
)

var (
	errTooSlow  = errors.New("it takes too many steps, and may never end")
	errTooLarge = errors.New("it builds too much text")
)

// operation is one step of a translated template.
type operation func(r *run, args []value) (value, error)

// program is a translated template.
type program struct {
	compiled   *jinja.Template
	operations []operation
	constants  []value
	// names maps each variable that the template reads to its translation.
	names map[string]string
	// llamaCpp is set by LlamaCppDirective.
	llamaCpp bool
}

func compile(source string) (*program, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(source), maxSourceBytes)
	}
	if !utf8.ValidString(source) {
		return nil, errors.New("it is not UTF-8")
	}
	l := lexer{source: normaliseNewlines(source)}
	if err := l.run(); err != nil {
		return nil, err
	}
	t := translator{program: program{names: map[string]string{}}, source: l.source, segments: l.segments}
	code, _ := t.body()
	if t.err != nil {
		return nil, t.err
	}
	p := t.program
	p.llamaCpp = strings.HasPrefix(source, LlamaCppDirective)
	var err error
	p.compiled, err = jinja.Compile(code)
	return &p, err
}

// run is the state of one render.
type run struct {
	// steps and bytes are what is left of the budget.
	steps, bytes int
	callDepth    int
	doubts       []string
	llamaCpp     bool
}

func (p *program) render(variables map[string]value, inputBytes int) (Rendering, error) {
	r := &run{steps: baseSteps + stepsPerInputByte*inputBytes, bytes: baseBytes + bytesPerInputByte*inputBytes}
	r.llamaCpp = p.llamaCpp
	scope := make(map[string]value, 8)
	for name, translated := range p.names {
		if v, ok := variables[name]; ok {
			scope[translated] = v
		} else if global := globalFunction(name); global != nil {
			scope[translated] = r.function(global)
		}
	}
	scope[constantsName] = jinja.NewList(p.constants)
	scope[dispatchName] = jinja.NewCallable(dispatchName, func(args []value, _ map[string]value) (value, error) {
		r.steps -= len(args)
		result, err := p.operations[args[0].AsInt()](r, args[1:])
		if err != nil {
			return value{}, err
		}
		return result, r.overdrawn()
	})
	text, err := p.compiled.RenderValues(scope)
	return Rendering{Text: text, Inexact: r.doubts}, err
}

func (r *run) overdrawn() error {
	switch {
	case r.bytes < 0:
		return errTooLarge
	case r.steps < 0:
		return errTooSlow
	}
	return nil
}

// reserve charges for count things of a size, before they are allocated.
func (r *run) reserve(count, size int) error {
	if size > 0 && count > r.bytes/size {
		r.bytes = -1
	} else {
		r.bytes -= count * size
	}
	return r.overdrawn()
}

// scan charges for reading text.
func (r *run) scan(text string) { r.steps -= len(text) / bytesPerStep }

// made charges for text that is at most a few times as long as its source.
func (r *run) made(text string) (value, error) {
	return jinja.NewString(text), r.reserve(len(text), 1)
}

// doubt notes a step whose result may not be Python's.
func (r *run) doubt(reason string) {
	if !slices.Contains(r.doubts, reason) {
		r.doubts = append(r.doubts, reason)
	}
}
