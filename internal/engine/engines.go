package engine

import (
	"slices"

	"tokenmeter/internal/wire"
)

// An Engine is a kind of server. Its zero value is an unknown one.
type Engine struct {
	Name string
	// Protocol is the best one to measure it by, if not openai-chat.
	Protocol string
	// Native is its own protocol, which settles a route that several engines have.
	Native string
	// ForcesLength says that it is known to honour ignore_eos. Others may refuse
	// the field, or drop it.
	ForcesLength bool
	// AnswersAnyModel says that it answers with the model it has loaded, whatever
	// the request names.
	AnswersAnyModel bool
	// HidesCache says that it has a prefix cache, and never reports a hit.
	HidesCache bool
	// CountsUnasked says that its streams hold counts even without include_usage.
	CountsUnasked bool
	// CountsAsItGoes says that it takes continuous_usage_stats, which others may refuse.
	CountsAsItGoes bool
	// CutsStreams says that any request, even one to tokenize, ends a running stream.
	CutsStreams bool
	Simulated   bool
}

// Among returns the engine's own of protocols that share a route, or else the first, if any.
func (e Engine) Among(protocols []wire.Protocol) wire.Protocol {
	if len(protocols) == 0 {
		return nil
	}
	return protocols[max(slices.IndexFunc(protocols, func(p wire.Protocol) bool { return p.Traits().Name == e.Native }), 0)]
}

// A signature tells how to recognise an engine, and where it says what.
type signature struct {
	Engine
	owner  string // of its models in /v1/models
	server string // its Server header
	// page describes the server. An engine that has no fixed owner is recognised by a
	// match for the path proof there. The other paths may match nothing.
	page, proof, version, context, models string
	// index lists the models, if neither /v1/models nor the page does.
	index modelIndex
	// metrics is the path of its Prometheus page. Where reading that has an effect,
	// metricsFlag is the path in page that says whether it is served.
	metrics, metricsFlag string
	// metricsHint says how to get metrics if none are found.
	metricsHint string
}

// A modelIndex is a page that lists models, and the path of their names in it.
type modelIndex struct {
	page, body, names string
	proves            bool // the engine's own page is not proof without it
}

// The names of the engines that are referred to outside their signatures.
const (
	llamaCPP    = "llama.cpp"
	llamaPython = "llama-cpp-python"
	ollama      = "Ollama"
	sglang      = "SGLang"
	tgi         = "TGI"
	triton      = "Triton"
	vllm        = "vLLM"
)

const (
	usualMetrics      = "/metrics"
	tritonMetricsHint = "Triton serves them on another port, usually 8002"
)

// Some requests look harmless and are not: SGLang's /health generates, its
// /server_info returns the server's secrets, and TensorRT-LLM's /metrics empties a queue.
func signatures() []signature {
	return []signature{
		{
			Engine: Engine{Name: llamaCPP, Native: "llamacpp", ForcesLength: true, AnswersAnyModel: true, CountsUnasked: true},
			owner:  "llamacpp", server: "llama.cpp",
			page: "/props", version: "build_info", context: "default_generation_settings.n_ctx",
			metrics: usualMetrics, metricsFlag: "endpoint_metrics", metricsHint: "start llama-server with --metrics",
		},
		{
			Engine: Engine{Name: vllm, ForcesLength: true, CountsAsItGoes: true}, owner: "vllm", page: "/version", version: "version",
			metrics: usualMetrics, metricsHint: "start vLLM without --disable-log-stats",
		},
		{
			Engine: Engine{Name: sglang, Native: "sglang", ForcesLength: true, CountsAsItGoes: true}, owner: "sglang",
			metrics: usualMetrics, metricsHint: "start SGLang with --enable-metrics",
		},
		{
			Engine: Engine{Name: "TensorRT-LLM", ForcesLength: true}, owner: "tensorrt_llm", page: "/version", version: "version",
			metrics:     "/prometheus/metrics",
			metricsHint: "set return_perf_metrics and enable_iter_perf_stats to true in trtllm-serve's options",
		},
		{
			Engine: Engine{Name: llamaPython, AnswersAnyModel: true, HidesCache: true, CutsStreams: true},
			owner:  "me", metricsHint: "llama-cpp-python has none",
		},
		{Engine: Engine{Name: triton, HidesCache: true}, owner: "Triton Inference Server", metrics: usualMetrics, metricsHint: tritonMetricsHint},
		{Engine: Engine{Name: "tokenmeter sim", ForcesLength: true, Simulated: true}, owner: "tokenmeter-sim", metrics: usualMetrics},
		{
			// Web front ends have an /api/version too, and SGLang has /api/tags.
			Engine: Engine{Name: ollama, Protocol: "ollama-chat", HidesCache: true},
			page:   "/api/version", proof: "version", version: "version",
			index: modelIndex{page: "/api/tags", names: "models.#.name", proves: true}, metricsHint: "Ollama has none",
		},
		{
			Engine: Engine{Name: tgi, Protocol: "tgi", Native: "tgi", AnswersAnyModel: true},
			page:   "/info", proof: "router", version: "version", context: "max_total_tokens", models: "model_id", metrics: usualMetrics,
		},
		{
			Engine: Engine{Name: triton, Protocol: "triton-http", HidesCache: true},
			page:   "/v2", proof: `[name].#(=="triton")`, version: "version",
			index: modelIndex{page: "/v2/repository/index", body: `{"ready":true}`, names: "#.name"}, metricsHint: tritonMetricsHint,
		},
		{
			Engine: Engine{Name: "Scale LLM Engine", Protocol: "llm-engine"},
			page:   "/v1/llm/model-endpoints", proof: "model_endpoints", models: "model_endpoints.#.name", metricsHint: "LLM Engine has none",
		},
		{metrics: usualMetrics}, // any other server
	}
}

// candidates returns the engine that the list of models names, or else those
// that only a further probe can reveal, and last an unknown one.
func candidates(owner, server string) []signature {
	var unproven []signature
	for _, s := range signatures() {
		switch {
		case s.proof != "", s.Name == "":
			unproven = append(unproven, s)
		case s.owner == owner, s.server != "" && s.server == server:
			return []signature{s}
		}
	}
	return unproven
}
