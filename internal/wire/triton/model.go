// Package triton speaks to language models on NVIDIA's Triton server, over gRPC
// and over HTTP. A model's inputs are its operator's choice, so every request is
// built from the model's own configuration.
package triton

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

// ErrCannotStream reports a request for streamed tokens that the model would refuse.
var ErrCannotStream = errors.New("the model cannot stream tokens")

var errNotConfigured = errors.New("a request to Triton needs the model's configuration first")

// The names that NVIDIA's backends give to their tensors.
const (
	textInput  = "text_input"
	textOutput = "text_output"
	// The vLLM backend takes all its settings in this one string, as JSON.
	samplingInput = "sampling_parameters"
	// TensorRT-LLM has a limit of each name: for its ensemble and BLS, and for its LLM API.
	limitInput       = "max_tokens"
	llmAPILimitInput = "sampling_param_max_tokens"
	// Unless one of these is true, an answer opens with its prompt.
	noEchoInput       = "exclude_input_in_output"
	llmAPINoEchoInput = "sampling_param_exclude_input_from_output"
)

// A model is what a configuration says about how to ask and how to read. A role
// for which the model has no input is empty.
type model struct {
	inputs []input

	prompt, stream string
	limits         []string // integer inputs
	minimum        string
	sampling       bool     // it has samplingInput
	switches       []string // always sent as true

	text       string // the output
	cumulative bool   // a response may repeat all the text before it

	// A decoupled model may send any number of responses. An ensemble is decoupled
	// if one of its steps is, which its own configuration need not say.
	decoupled, ensemble bool
}

func newModel(config *kserve.ModelConfig) (*model, error) {
	m := &model{
		decoupled: config.GetModelTransactionPolicy().GetDecoupled(),
		ensemble:  config.GetPlatform() == "ensemble",
	}
	for _, declared := range config.GetInput() {
		m.inputs = append(m.inputs, newInput(declared, config.GetMaxBatchSize() > 0))
	}
	if len(m.inputs) == 0 {
		return nil, errors.New("its configuration declares no inputs")
	}
	if m.prompt = findText(config.GetInput(), textInput); m.prompt == "" {
		return nil, fmt.Errorf("none of its inputs is clearly the prompt, which is a string named %s or else the only string: it has %s",
			textInput, describe(config.GetInput()))
	}
	if m.text = findText(config.GetOutput(), textOutput); m.text == "" {
		return nil, fmt.Errorf("none of its outputs is clearly the answer, which is a string named %s or else the only string: it has %s",
			textOutput, describe(config.GetOutput()))
	}

	m.stream = first(m.declared(boolean, "stream", "streaming"))
	m.limits = m.declared(integer, limitInput, llmAPILimitInput)
	m.minimum = first(m.declared(integer, "min_tokens", "min_length"))
	m.sampling = m.prompt != samplingInput && len(m.declared(text, samplingInput)) > 0
	m.switches = m.declared(boolean,
		noEchoInput, llmAPINoEchoInput,
		"return_num_input_tokens", "return_num_output_tokens", "return_finish_reason",
		"return_perf_metrics", "sampling_param_return_perf_metrics")

	accumulates := strings.ToLower(config.GetParameters()["accumulate_tokens"].GetStringValue())
	m.cumulative = slices.Contains(m.limits, llmAPILimitInput) || slices.Contains([]string{"true", "yes", "1", "t"}, accumulates)
	return m, nil
}

// A declaration is an input or an output in a configuration.
type declaration interface {
	GetName() string
	GetDataType() kserve.DataType
}

// findText returns the string of the usual name, or else the only string.
func findText[D declaration](tensors []D, usual string) string {
	var names []string
	for _, tensor := range tensors {
		if tensor.GetDataType() == kserve.DataType_TYPE_STRING {
			names = append(names, tensor.GetName())
		}
	}
	switch {
	case slices.Contains(names, usual):
		return usual
	case len(names) == 1:
		return names[0]
	}
	return ""
}

func describe[D declaration](tensors []D) string {
	if len(tensors) == 0 {
		return "none"
	}
	descriptions := make([]string, len(tensors))
	for i, tensor := range tensors {
		descriptions[i] = fmt.Sprintf("%s (%s)", tensor.GetName(), datatypeOf(tensor.GetDataType()).name)
	}
	return strings.Join(descriptions, ", ")
}

// declared returns those of names that are inputs of the given kind.
func (m *model) declared(want kind, names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		in := m.input(name)
		return in == nil || in.datatype.kind != want
	})
}

func (m *model) input(name string) *input {
	if i := slices.IndexFunc(m.inputs, func(in input) bool { return in.name == name }); i >= 0 {
		return &m.inputs[i]
	}
	return nil
}

func first(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

// traits adds what both transports share. The model is nil until it is configured.
func (m *model) traits(t wire.Traits) wire.Traits {
	t.FramesWhole, t.NamesModel = true, true
	if m == nil {
		return t
	}
	t.StreamField, t.LimitFields, t.ForceField = m.stream, slices.Clip(m.limits), m.minimum
	if m.sampling {
		t.LimitFields = append(t.LimitFields, samplingInput+".max_tokens")
		t.ForceField = samplingInput + ".ignore_eos"
	}
	t.AlwaysForces = t.ForceField != ""
	t.MayEcho = !slices.Contains(m.switches, noEchoInput) && !slices.Contains(m.switches, llmAPINoEchoInput)
	return t
}

// encode returns a JSON object with a value for each input that we set.
func (m *model) encode(req wire.Request) ([]byte, error) {
	if m == nil {
		return nil, errNotConfigured
	}
	if req.Stream && m.refusesStream() {
		return nil, fmt.Errorf("%w: it is not decoupled, and TensorRT-LLM then refuses %s=true", ErrCannotStream, m.stream)
	}
	values := map[string]any{}
	for _, name := range m.switches {
		values[name] = true
	}
	for _, name := range m.limits {
		values[name] = req.MaxTokens
	}
	if m.stream != "" {
		values[m.stream] = req.Stream
	}
	switch {
	case m.sampling && req.ForceLength:
		values[samplingInput] = map[string]any{"max_tokens": req.MaxTokens, "ignore_eos": true}
	case m.sampling:
		values[samplingInput] = map[string]any{"max_tokens": req.MaxTokens}
	case m.minimum != "" && req.ForceLength:
		values[m.minimum] = req.MaxTokens
	}
	values[m.prompt] = req.Prompt
	return json.Marshal(values)
}

// refusesStream is true only of a model with TensorRT-LLM's inputs. Any other is
// asked, and is seen to stream or not.
func (m *model) refusesStream() bool {
	return m.stream != "" && len(m.limits) > 0 && !m.sampling && !m.decoupled && !m.ensemble
}

// splitModel reads NAME or NAME/versions/N.
func splitModel(model string) (name, version string, err error) {
	name, version, versioned := strings.Cut(model, "/versions/")
	_, notNumber := strconv.ParseUint(version, 10, 63)
	if strings.Trim(name, ".") == "" || strings.Contains(name, "/") || versioned && notNumber != nil {
		return "", "", fmt.Errorf("%q cannot name a model on Triton: want the name of its folder in the repository, as NAME or NAME/versions/N", model)
	}
	return name, version, nil
}
