package translate

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"

	"tokenmeter/internal/compat"
)

// aiperfSuffix is what AIPerf takes off the prefix of its files.
var aiperfSuffix = regexp.MustCompile(`\.(jsonl?|csv|parquet)$`)

// aiperfFlags are those of release 0.13.
func aiperfFlags() []flag {
	return append(nvidiaFlags(), []flag{
		{"--model --model-names -m", one, ruled},
		{"--url -u", many, ruled},
		{"--endpoint --custom-endpoint", one, ruled},
		{"--api-key", one, as("--api-key")},
		{"--request-timeout-seconds", one, ruled},
		{"--transport --transport-type", one, only("http")},
		{"--connection-reuse-strategy", one, only("pooled")},
		{"--use-legacy-max-tokens", none, inert}, // max_tokens is what we send first
		{"--use-server-token-count", none, inert},

		{"--synthetic-input-tokens-mean --prompt-input-tokens-mean --isl", one, ruled},
		{"--synthetic-input-tokens-stddev --prompt-input-tokens-stddev --isl-stddev", one, ruled},
		{"--output-tokens-mean --prompt-output-tokens-mean --osl", one, ruled},
		{"--output-tokens-stddev --prompt-output-tokens-stddev --osl-stddev", one, ruled},
		{"--num-prefix-prompts --prompt-prefix-pool-size --prefix-prompt-pool-size", one, ruled},
		{"--prefix-prompt-length --prompt-prefix-length", one, ruled},
		{"--batch-size --prompt-batch-size --batch-size-text -b", one, ruled},

		{"--custom-dataset-type", one, ruled},
		{"--fixed-schedule", none, ruled},
		{"--no-fixed-schedule", none, ruled},
		{"--fixed-schedule-auto-offset", none, inert}, // a trace always starts at its first request
		{"--isl-block-size --prompt-input-tokens-block-size --synthetic-input-tokens-block-size", one, as("--block-tokens")},
		{"--dataset-sampling-strategy", one, ruled},

		{"--num-sessions --conversation-num --num-conversations", one, ruled},
		{"--session-turns-mean --conversation-turn-mean", one, ruled},
		{"--session-turns-stddev --conversation-turn-stddev", one, ruled},
		{"--session-turn-delay-mean --conversation-turn-delay-mean", one, ruled},
		{"--session-turn-delay-stddev --conversation-turn-delay-stddev", one, only("0", "0.0")},
		{"--session-delay-ratio --conversation-turn-delay-ratio", one, only("1", "1.0")},

		{"--arrival-pattern --request-rate-mode", one, ruled},
		{"--arrival-smoothness --vllm-burstiness", one, ruled},
		{"--benchmark-duration", one, ruled},
		{"--benchmark-grace-period", one, ruled},
		{"--warmup-duration", one, ruled},
		{"--goodput", many, ruled},
		{"--num-profile-runs", one, only("1")},

		{"--artifact-dir --output-artifact-dir", one, ruled},
		{"--profile-export-prefix --profile-export-file", one, ruled},
		{"--export-level --profile-export-level", one, noted("only the summary is written; the run folder has a record of each request.")},
		{"--server-metrics", many, as("--metrics-url")},
		{"--no-server-metrics", none, as("--no-metrics")},
		{"--no-gpu-telemetry", none, inert},
		{"--ui-type --ui", one, inert},
		{"--log-level", one, inert},
		{"--extra-verbose -vv", none, inert},
		{"--workers-max --max-workers", one, inert},
		{"--record-processor-service-count --record-processors", one, inert},

		{"--public-dataset", one, refused("download it, and name the file with --input-file")},
		{"--sequence-distribution --seq-dist", one, refused("mix lengths with tokenmeter bench --class")},
		{"--gpu-telemetry", many, refused("name the DCGM exporter with --server-metrics")},
		{"--request-cancellation-rate", one, refused("tokenmeter bench --cancel-share hangs up in mid-answer, and not after a delay")},
		{"--config -f", one, refused("give its settings as flags")},
	}...)
}

func aiperfRules(l *line) {
	models := l.nvidiaModels()
	endpoint := l.choice("--endpoint-type", "chat", "completions", "embeddings", "responses")
	protocol := "openai-" + endpoint
	l.URL = withScheme(l.text("--url", "localhost:8000"), "http")
	extras := l.nvidiaRequest(protocol, true)
	l.nvidiaPrompts(protocol, 0)
	l.nvidiaAnswers(protocol, extras, false)
	l.nvidiaGoodput()
	if l.has("--request-timeout-seconds") {
		l.setTime("--timeout", l.positive("--request-timeout-seconds", 0), "s")
	} else {
		l.set("--timeout", theirTimeout)
	}
	if !l.has("--warmup-request-count") {
		l.setTime("--warmup", l.number("--warmup-duration", 0), "s")
	}

	load := l.aiperfLoad(l.aiperfReplays())
	dir := l.text("--artifact-dir", filepath.Join("artifacts", artifactName(models, "openai", endpoint, load)))
	prefix := aiperfSuffix.ReplaceAllString(l.text("--profile-export-prefix", ""), "")
	path := filepath.Join(dir, cmp.Or(prefix, "profile_export_aiperf")+".json")
	l.File = &File{Format: compat.AIPerf{}, Dir: dir, Path: func(*compat.Run) string { return path }}
}

// aiperfReplays translates how a file is read, and reports whether it is replayed on its own clock.
func (l *line) aiperfReplays() bool {
	if !l.has("--input-file") {
		return false
	}
	// We tell the format by the file's content.
	format := l.choice("--custom-dataset-type", "single_turn", "multi_turn", "mooncake_trace", "random_pool")
	if l.choice("--dataset-sampling-strategy", "sequential", "shuffle") == "shuffle" || format == "random_pool" {
		l.enable("--shuffle")
	}
	if !l.on("--no-fixed-schedule") && (l.on("--fixed-schedule") || format == "mooncake_trace") {
		l.set("--speed", 1) // which refuses a file with no timestamps
		return true
	}
	l.enable("--ignore-timestamps")
	return false
}

// aiperfLoad returns the tool's name for the load.
func (l *line) aiperfLoad(replays bool) (name string) {
	requests, duration := l.nvidiaRequestCount(), l.positive("--benchmark-duration", 0)
	if duration > 0 {
		l.setTime("--duration", duration, "s")
		l.set("--grace", decimal(l.number("--benchmark-grace-period", 30))+"s")
	} else if !replays {
		requests = cmp.Or(requests, nvidiaRequests)
	}
	l.setAny("--requests", requests)

	streams := l.count("--concurrency", 0)
	if replays {
		l.setAny("--concurrency", streams)
		return "fixed_schedule"
	}
	rate := l.rate("--request-rate")
	if rate == 0 {
		l.setStreams(max(streams, 1), requests)
		return "concurrency" + strconv.Itoa(max(streams, 1))
	}
	l.set("--rate", rate)
	arrival := l.choice("--arrival-pattern", "poisson", "constant", "gamma")
	if arrival == "gamma" || l.has("--arrival-smoothness") && !l.has("--arrival-pattern") {
		arrival = "gamma"
		l.set("--burstiness", l.positive("--arrival-smoothness", 1))
	}
	l.set("--arrival", arrival)
	if streams > 0 {
		l.set("--concurrency", streams)
		name = "concurrency" + strconv.Itoa(streams) + "-"
	}
	return name + "request_rate" + pythonFloat(rate)
}
