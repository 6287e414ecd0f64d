package triton

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

// anySize is a dimension that each request chooses.
const anySize = -1

// An input is a tensor that a model declares.
type input struct {
	name     string
	datatype datatype
	dims     []int64 // with a batch of one, if the model batches
	optional bool
}

func newInput(declared *kserve.ModelInput, batched bool) input {
	in := input{declared.GetName(), datatypeOf(declared.GetDataType()), declared.GetDims(), declared.GetOptional()}
	if batched {
		in.dims = append([]int64{1}, in.dims...)
	}
	return in
}

func (in *input) String() string {
	return fmt.Sprintf("%s (%s %v)", in.name, in.datatype.name, in.dims)
}

// A tensor is the value of an input in one request.
type tensor struct {
	*input
	shape    []int64
	elements []gjson.Result // row by row
	raw      []byte
}

// tensors checks a JSON object of values against the model's inputs, and returns
// them in the order of those. A null leaves its input out.
func (m *model) tensors(body []byte) ([]tensor, error) {
	if m == nil {
		return nil, errNotConfigured
	}
	doc, err := wire.ParseObject(string(body))
	if err != nil {
		return nil, err
	}
	values := map[string]gjson.Result{}
	for name, value := range doc.ForEach {
		if m.input(name.Str) == nil {
			return nil, m.unknownInput(name.Str)
		}
		values[name.Str] = value
	}

	tensors := make([]tensor, 0, len(values))
	for i := range m.inputs {
		in := &m.inputs[i]
		switch value := values[in.name]; {
		case value.Type != gjson.Null:
			t, err := in.fill(value)
			if err != nil {
				return nil, fmt.Errorf("the model's input %s %w", in, err)
			}
			tensors = append(tensors, t)
		case !in.optional:
			return nil, fmt.Errorf("the model requires the input %s: add --extra %s=VALUE", in, in.name)
		}
	}
	return tensors, nil
}

func (m *model) unknownInput(name string) error {
	names := make([]string, len(m.inputs))
	for i, in := range m.inputs {
		names[i] = in.name
	}
	var hint string
	if m.sampling {
		hint = fmt.Sprintf("; for a sampling setting, use --extra %s.%s=VALUE", samplingInput, name)
	}
	return fmt.Errorf("the model has no input named %s: its inputs are %s%s", name, strings.Join(names, ", "), hint)
}

// fill returns errors that follow the input's name in a sentence.
func (in *input) fill(value gjson.Result) (tensor, error) {
	t := tensor{input: in, elements: []gjson.Result{value}}
	for t.elements[0].IsArray() && len(t.shape) <= len(in.dims) {
		if err := t.unfold(); err != nil {
			return tensor{}, err
		}
	}
	given := t.shape
	// Outer dimensions of one, the batch's among them, need not be spelled out.
	t.shape = append(slices.Repeat([]int64{1}, max(len(in.dims)-len(given), 0)), given...)
	if !slices.EqualFunc(t.shape, in.dims, func(size, dim int64) bool { return size == dim || dim == anySize }) {
		if len(given) == 0 {
			return tensor{}, errors.New("takes a JSON array of that shape, not a single value")
		}
		return tensor{}, fmt.Errorf("cannot take an array of shape %v", given)
	}
	for _, element := range t.elements {
		var err error
		if t.raw, err = in.datatype.appendElement(t.raw, element); err != nil {
			// The value is not quoted: it may be a secret, or the whole prompt.
			return tensor{}, fmt.Errorf("takes %w", err)
		}
	}
	return t, nil
}

// unfold replaces arrays with their elements, which adds a dimension.
func (t *tensor) unfold() error {
	size := len(t.elements[0].Array())
	if size == 0 {
		return errors.New("cannot take an empty array: leave it out")
	}
	var inner []gjson.Result
	for _, row := range t.elements {
		elements := row.Array()
		if !row.IsArray() || len(elements) != size {
			return errors.New("cannot take rows of different lengths")
		}
		inner = append(inner, elements...)
	}
	t.shape, t.elements = append(t.shape, int64(size)), inner
	return nil
}
