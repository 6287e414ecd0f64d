package triton

import (
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// Relay implements wire.Relayer. The model is named in the path. With no configuration to
// go by, it takes the tensors to have the names that NVIDIA's backends give them.
func (HTTP) Relay(route wire.Route, body gjson.Result) (wire.Ask, wire.Editor, bool) {
	keys := []string{
		"parameters", textInput, samplingInput, noEchoInput, llmAPINoEchoInput, llmAPILimitInput, "stream", "streaming",
		"n", "best_of", "beam_width", "num_return_sequences", "sampling_param_n", "sampling_param_best_of",
		"image", "image_input", "image_bytes_input", "image_url_input", "prompt_embedding_table",
	}
	f := wire.Pick(body, keys...)
	maps.Copy(f, wire.Pick(f["parameters"], keys...))
	sampling := gjson.Parse(scalar(f[samplingInput]).String())
	isTrue := func(name, alias string) bool { return scalar(f[name]).Bool() || scalar(f[alias]).Bool() }

	// Only the LLM API model has "streaming" and settings with this prefix.
	llmAPI := f["streaming"].Exists() || f[llmAPILimitInput].Exists() || f[llmAPINoEchoInput].Exists()
	ask := wire.Ask{
		Protocol: HTTP{&model{text: textOutput, cumulative: llmAPI}},
		Stream:   strings.HasSuffix(route.Path, streamSuffix) && isTrue("stream", "streaming"),
		Partial:  f.Has("image", "image_input", "image_bytes_input", "image_url_input", "prompt_embedding_table"),
	}
	copies := wire.Copies(sampling.Get("n"), f["n"], scalar(f["beam_width"]), scalar(f["num_return_sequences"]), scalar(f["sampling_param_n"]))
	bestOf := wire.Copies(sampling.Get("best_of"), f["best_of"], scalar(f["sampling_param_best_of"]))
	ask.Several = ask.AddPrompts(f[textInput]) > 1 || max(copies, bestOf) > 1
	if !isTrue(noEchoInput, llmAPINoEchoInput) {
		ask.Protocol = wire.WithoutEcho(ask.Protocol, ask.Texts, copies)
	}
	return ask, &editor{}, true
}

// scalar returns the value of a tensor of one element, which may be written as a list.
func scalar(tensor gjson.Result) gjson.Result {
	if tensor.IsArray() {
		return tensor.Get("0")
	}
	return tensor
}

// Failure implements wire.Relayer.
func (HTTP) Failure(_ int, message string) []byte {
	return []byte(wire.Object("error", wire.Quote(message)))
}

// An editor asks for no counts: Triton refuses an input that the model does not declare.
type editor struct {
	wire.Unchanged
	blank string // an event of this stream with no text
}

func (e *editor) Event(data []byte, reply *wire.Reply, count wire.Counter) (events [][]byte, changed bool) {
	switch {
	case data == nil:
		return wire.Replace(countFields(reply.Usage.Input != nil, reply.Usage.Output != nil).Fill([]byte(e.blank), count))
	case e.blank == "" && len(data) > 0:
		f := wire.Pick(gjson.ParseBytes(data), "id", "model_name", "model_version")
		e.blank = wire.Object("id", f["id"].Raw, "model_name", f["model_name"].Raw, "model_version", f["model_version"].Raw, textOutput, `""`)
	}
	return nil, false
}

func (*editor) Whole(body []byte, count wire.Counter) []byte {
	f := wire.Pick(gjson.ParseBytes(body), "num_input_tokens", "num_output_tokens")
	return countFields(f.Has("num_input_tokens"), f.Has("num_output_tokens")).Fill(body, count)
}

// countFields has a key for each count that the model has no output for.
func countFields(hasInput, hasOutput bool) (fields wire.CountFields) {
	if !hasInput {
		fields.Input = wire.PromptTokensKey
	}
	if !hasOutput {
		fields.Output = wire.CompletionTokensKey
	}
	return fields
}
