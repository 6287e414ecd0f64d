package engine

import (
	"slices"

	"github.com/tidwall/gjson"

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
	// MayDropOn is a protocol on which that does not hold.
	MayDropOn string
	// ToolsAreGrammar says that it holds any call of a tool to a grammar, forced or not.
	ToolsAreGrammar bool
	// Wraps says that its user chooses the engine inside, so what it can do has to be tried.
	Wraps bool
	// Routes says that it passes requests on to workers, which have the metrics.
	Routes bool
	// AnswersAnyModel says that it answers with the model it has loaded, whatever
	// the request names.
	AnswersAnyModel bool
	// HidesCache says that it has a prefix cache, and never reports a hit.
	HidesCache bool
	// CountsHits says that its metrics count cache hits, whether or not its responses do.
	CountsHits bool
	// CountsUnasked says that its streams hold counts even without include_usage.
	CountsUnasked bool
	// CountsAsItGoes says that it takes continuous_usage_stats, which others may refuse.
	CountsAsItGoes bool
	// CutsStreams says that any request, even one to tokenize, ends a running stream.
	CutsStreams bool
	Simulated   bool
}

// isOpen reports whether what the server can do is known only by trying.
func (e Engine) isOpen() bool { return e.Name == "" || e.Wraps }

// Forces reports whether the engine is known to force the length on a protocol and, if it is
// not, whether that is worth a trial.
func (e Engine) Forces(protocol wire.Traits) (known, possible bool) {
	if protocol.ForceField == "" {
		return false, false
	}
	known = protocol.AlwaysForces || e.ForcesLength && e.MayDropOn != protocol.Name
	return known, !known && (e.ForcesLength || e.isOpen())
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
	owners []string // of its models in /v1/models
	entry  string   // a path that only its entries in that list have
	server string   // its Server header
	// page describes the server. An engine that has no owner of its own is recognised by a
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
	llamaCPP     = "llama.cpp"
	llamaPython  = "llama-cpp-python"
	ollama       = "Ollama"
	sglangRouter = "sglang-router"
	vllmRouter   = "vllm-router"
	sglang       = "SGLang"
	tgi          = "TGI"
	triton       = "Triton"
	vllm         = "vLLM"
)

const (
	usualMetrics      = "/metrics"
	responses         = "openai-responses"
	tritonMetricsHint = "Triton serves them on another port, usually 8002"
)

// Some requests look harmless and are not: SGLang's /health generates, its
// /server_info returns the server's secrets, and TensorRT-LLM's /metrics empties a queue.
func signatures() []signature {
	return []signature{
		{
			Engine: Engine{Name: llamaCPP, Native: "llamacpp", ForcesLength: true, ToolsAreGrammar: true, AnswersAnyModel: true, CountsUnasked: true},
			owners: []string{"llamacpp"}, server: "llama.cpp",
			page: "/props", version: "build_info", context: "default_generation_settings.n_ctx",
			metrics: usualMetrics, metricsFlag: "endpoint_metrics", metricsHint: "start llama-server with --metrics",
		},
		// These three pass on the list of an engine behind them, so they come before it.
		{
			Engine: Engine{Name: vllmRouter, CountsHits: true, ForcesLength: true, CountsAsItGoes: true, Routes: true}, owners: []string{"vllm", "vllm-frontend-rs"},
			page: "/workers", proof: "workers.0.worker_type",
		},
		{
			Engine: Engine{Name: sglangRouter, CountsHits: true, Native: "sglang", ForcesLength: true, MayDropOn: responses, Routes: true},
			owners: []string{"local", "sglang"}, page: "/workers", proof: "workers.0.worker_type", metrics: "/engine_metrics",
		},
		{
			Engine: Engine{Name: "NIM", Wraps: true}, owners: []string{"system", "vllm", "sglang"},
			page: "/v1/version", proof: "release", version: "release", metrics: "/v1/metrics",
		},
		{
			Engine: Engine{Name: vllm, CountsHits: true, ForcesLength: true, CountsAsItGoes: true}, owners: []string{"vllm", "vllm-frontend-rs"},
			page: "/version", version: "version",
			metrics: usualMetrics, metricsHint: "start vLLM without --disable-log-stats",
		},
		{
			Engine: Engine{Name: sglang, CountsHits: true, Native: "sglang", ForcesLength: true, MayDropOn: responses, CountsAsItGoes: true}, owners: []string{"sglang"},
			metrics: usualMetrics, metricsHint: "start SGLang with --enable-metrics",
		},
		{
			Engine: Engine{Name: "TensorRT-LLM", CountsHits: true, ForcesLength: true, MayDropOn: responses}, owners: []string{"tensorrt_llm"},
			page: "/version", version: "version",
			metrics:     "/prometheus/metrics",
			metricsHint: "set return_perf_metrics and enable_iter_perf_stats to true in trtllm-serve's options",
		},
		{
			Engine: Engine{Name: "Dynamo", ForcesLength: true, MayDropOn: responses}, owners: []string{"nvidia"},
			page: "/live", proof: `[status].#(=="live")`, metrics: usualMetrics,
		},
		{
			Engine: Engine{Name: "Ray Serve", Wraps: true}, entry: "[metadata.input_modality,rayllm_metadata.model_id].0",
			metricsHint: "Ray serves them on each node's metrics port, often 8080",
		},
		{
			Engine: Engine{Name: llamaPython, AnswersAnyModel: true, HidesCache: true, CutsStreams: true},
			owners: []string{"me"}, metricsHint: "llama-cpp-python has none",
		},
		{Engine: Engine{Name: triton, HidesCache: true}, owners: []string{"Triton Inference Server"}, metrics: usualMetrics, metricsHint: tritonMetricsHint},
		{Engine: Engine{Name: "tokenmeter sim", ForcesLength: true, Simulated: true}, owners: []string{"tokenmeter-sim"}, metrics: usualMetrics},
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

// candidates returns the engines that a list's first model or a Server header points to, then
// those that only a further probe can reveal, and last an unknown one.
func candidates(model gjson.Result, server string) []signature {
	return slices.DeleteFunc(signatures(), func(s signature) bool {
		switch {
		case s.server != "" && s.server == server:
			return false
		case s.entry != "":
			return !model.Get(s.entry).Exists()
		}
		return s.owners != nil && !slices.Contains(s.owners, model.Get("owned_by").Str)
	})
}
