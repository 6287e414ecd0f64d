package engine

// An Engine is a kind of server. Its zero value is an unknown one.
type Engine struct {
	Name string
	// Protocol is the best one to measure it by, if not openai-chat.
	Protocol string
	// ForcesLength says that it is known to honour ignore_eos. Others may refuse
	// the field, or drop it.
	ForcesLength bool
	// AnswersAnyModel says that it answers with the model it has loaded, whatever
	// the request names.
	AnswersAnyModel bool
	Simulated       bool
}

// A signature tells how to recognise an engine.
type signature struct {
	Engine
	owner  string // of its models in /v1/models
	server string // its Server header
	// page describes the server, with its version at the path version. An engine
	// that has no fixed owner is recognised by a string at the path proof there.
	page, version, proof string
}

// Never probe SGLang's /health or /server_info: one generates, and the other
// returns the server's secrets.
func signatures() []signature {
	return []signature{
		{Engine: Engine{Name: "llama.cpp", ForcesLength: true, AnswersAnyModel: true},
			owner: "llamacpp", server: "llama.cpp", page: "/props", version: "build_info"},
		{Engine: Engine{Name: "vLLM", ForcesLength: true}, owner: "vllm", page: "/version", version: "version"},
		{Engine: Engine{Name: "SGLang", ForcesLength: true}, owner: "sglang"},
		{Engine: Engine{Name: "TensorRT-LLM", ForcesLength: true}, owner: "tensorrt_llm", page: "/version", version: "version"},
		{Engine: Engine{Name: "llama-cpp-python", AnswersAnyModel: true}, owner: "me"},
		{Engine: Engine{Name: "tokenmeter sim", ForcesLength: true, Simulated: true}, owner: "tokenmeter-sim"},
		{Engine: Engine{Name: "Ollama"}, page: "/api/version", version: "version", proof: "version"},
		{Engine: Engine{Name: "TGI", Protocol: "tgi", AnswersAnyModel: true}, page: "/info", version: "version", proof: "router"},
	}
}

// candidates returns the engine that the list of models names, or else those
// that only a further probe can reveal.
func candidates(owner, server string) []signature {
	var unproven []signature
	for _, s := range signatures() {
		switch {
		case s.proof != "":
			unproven = append(unproven, s)
		case s.owner == owner, s.server != "" && s.server == server:
			return []signature{s}
		}
	}
	return unproven
}
