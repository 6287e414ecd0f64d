package translate

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"tokenmeter/internal/compat"
)

// genAIPerfFlags are those of release 0.0.16, with --service-kind from earlier ones.
func genAIPerfFlags() []flag {
	return append(nvidiaFlags(), []flag{
		{"--model -m", several, ruled},
		{"--url -u", one, ruled},
		{"--service-kind", one, ruled},
		{"--backend", one, ruled},
		{"--endpoint", one, ruled},
		{"--server-metrics-url --server-metrics-urls", several, as("--metrics-url")},

		{"--synthetic-input-tokens-mean --isl", one, ruled},
		{"--synthetic-input-tokens-stddev", one, ruled},
		{"--output-tokens-mean --osl", one, ruled},
		{"--output-tokens-stddev", one, ruled},
		{"--output-tokens-mean-deterministic", none, ruled},
		{"--num-prefix-prompts", one, ruled},
		{"--prefix-prompt-length", one, ruled},
		{"--batch-size --batch-size-text -b", one, ruled},

		{"--num-sessions", one, ruled},
		{"--session-concurrency", one, ruled},
		{"--session-turns-mean", one, ruled},
		{"--session-turns-stddev", one, ruled},
		{"--session-turn-delay-mean", one, ruled},
		{"--session-turn-delay-stddev", one, only("0")},
		{"--session-delay-ratio", one, only("1", "1.0")},

		{"--measurement-interval -p", one, ruled},
		{"--stability-percentage -s", one, noted("one window is measured, with no wait for stability.")},
		{"--goodput -g", several, ruled},
		{"--artifact-dir", one, ruled},
		{"--profile-export-file", one, ruled},
		{"--generate-plots", none, noted(noPlots + ".")},

		// What follows two dashes is for Perf Analyzer.
		{"--", none, inert},
		{"--max-threads", one, inert},

		{"--fixed-schedule", one, refused("replay a trace with tokenmeter bench --dataset")},
		{"--file -f", one, refused("give its settings as flags")},
	}...)
}

func genAIPerfRules(l *line) {
	models := l.nvidiaModels()
	protocol, service := l.genAIPerfService()
	if protocol == tritonGRPC {
		l.URL = withScheme(l.text("--url", "localhost:8001"), "grpc")
	} else {
		l.URL = withScheme(l.text("--url", "localhost:8000"), "http")
	}
	if file := l.text("--input-file", ""); strings.HasPrefix(file, "synthetic:") || strings.HasPrefix(file, "payload:") {
		l.fail("--input-file", "can be honoured only as a file of prompts; replay a trace with tokenmeter bench --dataset")
	} else if file != "" {
		l.enable("--ignore-timestamps")
	}
	extras := l.nvidiaRequest(protocol, false)
	l.nvidiaPrompts(protocol, 100)
	l.nvidiaAnswers(protocol, extras, (protocol == tritonGRPC || protocol == tritonHTTP) && l.on("--output-tokens-mean-deterministic"))
	l.nvidiaGoodput()
	l.set("--timeout", theirTimeout)

	dir := filepath.Join(l.text("--artifact-dir", "artifacts"), artifactName(models, service, l.genAIPerfLoad()))
	export := filepath.Base(l.text("--profile-export-file", "profile_export.json"))
	path := filepath.Join(dir, strings.TrimSuffix(export, filepath.Ext(export))+"_genai_perf.json")
	l.File = &File{Format: compat.GenAIPerf{}, Dir: dir, Path: func(*compat.Run) string { return path }}
}

// genAIPerfService returns our protocol, and the tool's name for it.
func (l *line) genAIPerfService() (protocol, name string) {
	kind := l.choice("--service-kind", "triton", "openai")
	endpoint := l.choice("--endpoint-type", "kserve", "chat", "completions", "embeddings", "generate")
	if l.has("--service-kind") && (kind == "triton") != (endpoint == "kserve") && endpoint != "generate" {
		l.fail("--service-kind", "contradicts --endpoint-type: triton goes with kserve, and openai with chat, completions or embeddings")
	}
	if endpoint == "kserve" {
		// The backend only names the folder, since the model's configuration says which tensors it takes.
		return tritonGRPC, "triton-" + l.choice("--backend", "tensorrtllm", "vllm")
	}
	return map[string]string{"chat": chat, "completions": completions, "embeddings": embeddings, "generate": tritonHTTP}[endpoint], "openai-" + endpoint
}

// genAIPerfLoad returns the tool's name for the load.
func (l *line) genAIPerfLoad() (name string) {
	streams := 0
	switch {
	case l.has("--request-rate"):
		rate := l.positive("--request-rate", 0)
		l.set("--rate", rate)
		l.set("--arrival", "constant")
		name = "request_rate" + pythonFloat(rate)
	case l.has("--session-concurrency"):
		streams = l.count("--session-concurrency", 0)
		name = "session_concurrency" + strconv.Itoa(streams)
	default:
		streams = l.count("--concurrency", 1)
		name = "concurrency" + strconv.Itoa(streams)
	}

	requests := 0
	if l.has("--measurement-interval") {
		l.setTime("--duration", l.positive("--measurement-interval", 0), "ms")
		l.note("--measurement-interval is the length of the whole run, where Perf Analyzer measures three such windows or more.")
	} else {
		requests = cmp.Or(l.nvidiaRequestCount(), max(nvidiaRequests, 2*streams))
	}
	l.setAny("--requests", requests)
	l.setStreams(streams, requests)
	return name
}
