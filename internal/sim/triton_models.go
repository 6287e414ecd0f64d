package sim

import (
	"cmp"
	"slices"

	"tokenmeter/internal/kserve"
)

const (
	tritonEngine       = "triton"
	tritonModelVersion = "1" // every model has this one alone

	typeBool   = kserve.DataType_TYPE_BOOL
	typeInt32  = kserve.DataType_TYPE_INT32
	typeInt64  = kserve.DataType_TYPE_INT64
	typeUint32 = kserve.DataType_TYPE_UINT32
	typeUint64 = kserve.DataType_TYPE_UINT64
	typeFP32   = kserve.DataType_TYPE_FP32
	typeString = kserve.DataType_TYPE_STRING

	// anySize is a dimension that may have any size.
	anySize = -1
)

// tritonBackend is the code behind a model, which gives its inputs their meaning.
type tritonBackend int

const (
	backendVLLM tritonBackend = iota
	backendTensorRT
	backendLLMAPI
)

type tritonModel struct {
	config  *kserve.ModelConfig
	backend tritonBackend
	// bareFinal is whether the final flag follows the last output, in a response of
	// its own that Triton passes on only on request.
	bareFinal bool
}

type tritonRepository []*tritonModel

func tritonModels(cfg *Config) tritonRepository {
	if cfg.Engine != tritonEngine {
		return tritonRepository{vllmModel(cfg.Model)}
	}
	ensemble, bls, plain := tensorRTModel("ensemble"), tensorRTModel("tensorrt_llm_bls"), tensorRTModel("plain")
	ensemble.config.Platform, ensemble.config.Backend = "ensemble", ""
	bls.bareFinal = true
	bls.config.Input = slices.Concat(bls.config.Input,
		optionalInputs(typeBool, 1, "return_log_probs", "return_context_logits", "return_generation_logits"),
		optionalInputs(typeInt32, 1, "num_draft_tokens"))
	plain.config.ModelTransactionPolicy.Decoupled = false
	return tritonRepository{vllmModel("vllm_model"), ensemble, bls, llmAPIModel("llmapi"), plain}
}

func vllmModel(name string) *tritonModel {
	return &tritonModel{backend: backendVLLM, config: &kserve.ModelConfig{
		Name:                   name,
		Backend:                "vllm",
		ModelTransactionPolicy: &kserve.ModelTransactionPolicy{Decoupled: true},
		Input: slices.Concat(
			[]*kserve.ModelInput{requiredInput("text_input", typeString, 1)},
			optionalInputs(typeString, 1, "sampling_parameters"),
			optionalInputs(typeBool, 1, "stream", "exclude_input_in_output",
				"return_finish_reason", "return_num_input_tokens", "return_num_output_tokens"),
		),
		Output: slices.Concat(
			modelOutputs(typeString, anySize, "text_output", "finish_reason"),
			modelOutputs(typeUint32, 1, "num_input_tokens"),
			modelOutputs(typeUint32, anySize, "num_output_tokens"),
		),
	}}
}

func tensorRTModel(name string) *tritonModel {
	return &tritonModel{backend: backendTensorRT, config: &kserve.ModelConfig{
		Name:                   name,
		Backend:                "python",
		MaxBatchSize:           64,
		ModelTransactionPolicy: &kserve.ModelTransactionPolicy{Decoupled: true},
		Input: slices.Concat(
			[]*kserve.ModelInput{requiredInput("text_input", typeString, 1), requiredInput("max_tokens", typeInt32, 1)},
			optionalInputs(typeString, anySize, "bad_words", "stop_words"),
			optionalInputs(typeInt32, 1, "min_tokens", "end_id", "pad_id", "top_k", "beam_width"),
			optionalInputs(typeFP32, 1, "temperature", "top_p", "length_penalty",
				"repetition_penalty", "presence_penalty", "frequency_penalty"),
			optionalInputs(typeUint64, 1, "seed"),
			optionalInputs(typeBool, 1, "stream", "exclude_input_in_output",
				"return_num_input_tokens", "return_num_output_tokens", "return_perf_metrics"),
		),
		Output: slices.Concat(
			modelOutputs(typeString, anySize, "text_output"),
			modelOutputs(typeInt32, 1, "num_input_tokens", "num_output_tokens"),
			perfOutputs(typeInt64),
		),
	}}
}

func llmAPIModel(name string) *tritonModel {
	return &tritonModel{backend: backendLLMAPI, config: &kserve.ModelConfig{
		Name:                   name,
		Backend:                "python",
		ModelTransactionPolicy: &kserve.ModelTransactionPolicy{Decoupled: true},
		Input: slices.Concat(
			[]*kserve.ModelInput{requiredInput("text_input", typeString, anySize)},
			optionalInputs(typeString, anySize, "sampling_param_stop"),
			optionalInputs(typeInt32, 1, "sampling_param_max_tokens", "sampling_param_top_k"),
			optionalInputs(typeFP32, 1, "sampling_param_temperature", "sampling_param_top_p",
				"sampling_param_presence_penalty", "sampling_param_frequency_penalty"),
			optionalInputs(typeUint64, 1, "sampling_param_seed"),
			optionalInputs(typeBool, 1, "streaming", "sampling_param_exclude_input_from_output",
				"sampling_param_return_perf_metrics", "return_finish_reason"),
		),
		Output: slices.Concat(modelOutputs(typeString, anySize, "text_output", "finish_reason"), perfOutputs(typeString)),
	}}
}

func perfOutputs(timeType kserve.DataType) []*kserve.ModelOutput {
	return slices.Concat(
		modelOutputs(typeInt32, 1, "kv_cache_reused_blocks"),
		modelOutputs(timeType, 1, "arrival_time_ns", "first_scheduled_time_ns", "first_token_time_ns", "last_token_time_ns"),
	)
}

func requiredInput(name string, datatype kserve.DataType, size int64) *kserve.ModelInput {
	return &kserve.ModelInput{Name: name, DataType: datatype, Dims: []int64{size}}
}

func optionalInputs(datatype kserve.DataType, size int64, names ...string) (inputs []*kserve.ModelInput) {
	for _, name := range names {
		inputs = append(inputs, &kserve.ModelInput{Name: name, DataType: datatype, Dims: []int64{size}, Optional: true})
	}
	return inputs
}

func modelOutputs(datatype kserve.DataType, size int64, names ...string) (outputs []*kserve.ModelOutput) {
	for _, name := range names {
		outputs = append(outputs, &kserve.ModelOutput{Name: name, DataType: datatype, Dims: []int64{size}})
	}
	return outputs
}

func (r tritonRepository) find(name, version string) (*tritonModel, *apiError) {
	i := slices.IndexFunc(r, func(m *tritonModel) bool { return m.config.GetName() == name })
	switch {
	case i < 0:
		return nil, newError(errNoModel, "Request for unknown model: '%.200s' is not found", name)
	case version != "" && version != tritonModelVersion:
		return nil, newError(errNoModel, "Request for unknown model: '%s' version %.20s is not found", name, version)
	}
	return r[i], nil
}

func (r tritonRepository) index() (index []*kserve.ModelIndex) {
	for _, m := range r {
		index = append(index, &kserve.ModelIndex{Name: m.config.GetName(), Version: tritonModelVersion, State: "READY"})
	}
	return index
}

func (m *tritonModel) decoupled() bool { return m.config.GetModelTransactionPolicy().GetDecoupled() }

func (m *tritonModel) batched() bool { return m.config.GetMaxBatchSize() > 0 }

// input returns nil if the model has none of that name.
func (m *tritonModel) input(name string) *kserve.ModelInput {
	for _, input := range m.config.GetInput() {
		if input.GetName() == name {
			return input
		}
	}
	return nil
}

// shape puts the batch dimension before dims, if the model has one.
func (m *tritonModel) shape(batch int64, dims ...int64) []int64 {
	if m.batched() {
		return append([]int64{batch}, dims...)
	}
	return dims
}

func (m *tritonModel) metadata() *kserve.ModelMetadataResponse {
	describe := func(name string, datatype kserve.DataType, dims []int64) *kserve.TensorMetadata {
		return &kserve.TensorMetadata{Name: name, Datatype: datatypeName(datatype), Shape: m.shape(anySize, dims...)}
	}
	metadata := &kserve.ModelMetadataResponse{
		Name:     m.config.GetName(),
		Versions: []string{tritonModelVersion},
		Platform: cmp.Or(m.config.GetPlatform(), m.config.GetBackend()),
	}
	for _, input := range m.config.GetInput() {
		metadata.Inputs = append(metadata.Inputs, describe(input.GetName(), input.GetDataType(), input.GetDims()))
	}
	for _, output := range m.config.GetOutput() {
		metadata.Outputs = append(metadata.Outputs, describe(output.GetName(), output.GetDataType(), output.GetDims()))
	}
	return metadata
}

// tritonMetadata gives Triton's name only when sim poses as it.
func tritonMetadata(cfg *Config) *kserve.ServerMetadataResponse {
	metadata := &kserve.ServerMetadataResponse{
		Name:       "tokenmeter-sim",
		Extensions: []string{"model_repository", "model_configuration", "parameters", "generate"},
	}
	if cfg.Engine == tritonEngine {
		metadata.Name, metadata.Version = "triton", "2.59.0"
	}
	return metadata
}

// tritonMessage words an error as Triton does, where a client may go by the words.
func tritonMessage(err *apiError) string {
	if err.kind == errOverloaded {
		return "Exceeds maximum queue size"
	}
	return err.message
}
