//go:build linux

package main

import (
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"
)

const (
	kib, mib = 1 << 10, 1 << 20
	// limitsBench sends one request, which only its length tells from the preflight's.
	limitsBench   = "bench URL -m m --protocol openai-chat --no-metrics --strict=false -n 1 --output-tokens 7777 --json "
	smallestModel = `"model":{"type":"BPE","vocab":{"a":0},"merges":[]}`
	okHeader      = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
)

func soundFiles() map[string]string {
	return map[string]string{
		"run.json": `{"format":1}`, "stages.jsonl": `{"begin":{}}` + "\n", "records.jsonl": "",
		"tokenizer.json": "{" + smallestModel + "}",
		"chat.jsonl":     `{"messages":[{"role":"user","content":"a"}]}`,
		"image.jsonl":    `{"prompt":"a","image":"image.png"}`,
	}
}

func limits() []limit {
	return slices.Concat(datasetLimits(), fileLimits(), tokenizerLimits(), networkLimits())
}

func datasetLimits() []limit {
	const readAhead = 16 * kib
	in := viaStdin(limitsBench + "--dataset -")
	return []limit{
		{name: "dataset: a line of text", most: 64 * mib, content: repeated("", "a", "\n").plus(readAhead), via: in, want: "exit 2.*limit of 64 MiB"},
		{name: "dataset: a row of JSON", most: 64 * mib, content: repeated(`{"prompt":"`, "a", `"}`).plus(readAhead), via: in, want: "exit 2.*limit of 64 MiB"},
		{name: "dataset: a row of CSV, gzipped", most: 32 * mib, content: gzipped(repeated("prompt,n\na,1\n\"", "a\n", `",1`)).plus(readAhead), via: viaStdin(limitsBench + "--dataset - --dataset-format csv"), want: "exit 2.*limit of 64 MiB"},
		{name: "dataset: values in a row", most: 1e6, content: repeated(`{"prompt":"a","b":[`, "0,", "0]}"), via: in, want: "exit 2.*limit of 1000000 values"},
		{name: "dataset: nesting", most: 200, content: nested(`{"prompt":"a","b":`, "[", "]", "}"), via: in, want: "exit 2.*limit of 200 levels"},
		{name: "dataset: a length", most: 1e8, content: claiming(`{"input_length":%d}`), via: in, want: "exit 2.*above the limit"},
		{name: "dataset: an image", most: 32 * mib, content: sparse("\x89PNG\r\n\x1a\n"), via: viaFile("image.png", limitsBench+"--dataset image.jsonl"), want: "exit 2.*limit of 32 MiB"},
		{name: "dataset: rows in a small gzip", most: 4e6, content: gzipped(repeated("", "a\n", "")).plus(20_000), via: in, want: "exit 2.*limit of 4000000 rows"},
		{name: "Parquet: rows in a small file", most: 4e6, content: parquetRows(1).plus(1000), via: in, want: "exit 2.*limit of (4000000 rows|512 MiB)"},
		{name: "Parquet: text in a small file", most: 64 << 10, content: parquetRows(mib).plus(2), via: in, want: "exit 2.*limit of 64 GiB"},
		{name: "Parquet: the footer", most: 64 * mib, content: sparseFooter, via: viaFile("data", limitsBench+"--dataset data"), want: "exit 2.*limit of 64 MiB"},
		{name: "Parquet: its entries", most: 1e6, content: parquetFooter("\xfc"), via: in, want: "exit 2.*1000000 entries"},
		{name: "Parquet: columns", most: 1e4, content: parquetFooter("\xfc"), via: in, want: "exit 2.*limit of 10000 columns"},
		{name: "Parquet: a page", most: 512 * mib, content: parquetFile(func(n int) parquetPage { return parquetPage{values: 1, size: n} }), via: in, want: "exit 2.*limit of 512 MiB"},
		{name: "Parquet: a list", most: 1e6, content: parquetFile(parquetList), via: in, want: "exit 2.*limit of (1000000 values|512 MiB)"},
		{name: "Parquet: deltas that are not there", most: 1e8, content: parquetFile(func(n int) parquetPage {
			return parquetPage{values: 1, encoding: format.DeltaByteArray, data: "\x80\x01\x04" + uvarint(n) + "\x00"}
		}), via: in, want: "exit 2.*more values than it declares"},
	}
}

func fileLimits() []limit {
	config := viaFile("config.yaml", limitsBench+"--config config.yaml")
	inRun := func(name string) route { return viaFile(name, "report .") }
	return []limit{
		{name: "config: the file", most: mib, content: repeated("", "#", ""), via: config, want: "exit 2.*limit of 1 MiB"},
		{name: "config: nesting", most: 64, content: nested("bench: ", "[[", "]]", ""), via: config, want: "exit 2.*limit of 64 levels"},
		{name: "config: values from aliases", most: 100, content: repeated("a: &a ["+strings.Repeat("0,", 1000)+"]\nbench: [", "*a,", "]"), via: config, want: "exit 2.*100000 values"},
		{name: "config: keys in a map", most: 5000, content: numbered("models:\n", " m%d:\n"), via: config, want: "exit 2.*limit of 5000 keys"},
		{name: "--corpus", most: 64 * mib, content: sparse(""), via: viaFile("text", limitsBench+"--corpus text"), want: "exit 2.*limit of 64 MiB"},
		{name: "--ca-cert", most: 4 * mib, content: sparse(""), via: viaFile("ca.pem", limitsBench+"--ca-cert ca.pem"), want: "exit 2.*ca.pem"},
		{name: "run folder: run.json", most: 64 * mib, content: sparse(""), via: inRun("run.json"), want: "exit 2.*limit of 64 MiB"},
		{name: "run folder: a line", most: 512 * mib, content: sparse(""), via: inRun("records.jsonl"), want: "exit 2.*limit of 512 MiB"},
		{name: "run folder: values in a line", most: 2e6, content: repeated(`{"outcome":"ok","gaps_us":[`, "0,", "0]}\n"), via: inRun("records.jsonl"), want: "exit 2.*limit of 2000000 values"},
		{name: "run folder: stages", most: 1e4, content: numbered("", `{"begin":{"index":%d}}`+"\n"), via: inRun("stages.jsonl"), want: "exit 2.*limit of 10000 stages"},
		{name: "count: a file", most: 256 * mib, content: sparse(""), via: viaFile("text", "count --tokenizer . text"), want: "exit 2.*limit of 256 MiB", megabytes: 800},
		{name: "count: a line", most: 256 * mib, content: sparse(""), via: viaFile("text", "count --tokenizer . --jsonl text"), want: "exit 2.*limit of 256 MiB", megabytes: 800},
	}
}

func tokenizerLimits() []limit {
	const countChat = "count --tokenizer . --jsonl --json --explain chat.jsonl"
	json, template := viaFile("tokenizer.json", countChat), viaFile("chat_template.jinja", countChat)
	gguf := viaFile("m.gguf", "count --tokenizer m.gguf chat.jsonl")
	const open = "{" + smallestModel + ","
	return []limit{
		{name: "tokenizer.json: the file", most: 128 * mib, content: sparse(""), via: json, want: "exit 2.*limit of 128 MiB"},
		{name: "tokenizer.json: nesting", most: 32, content: nested(open+`"normalizer":`, `{"type":"Sequence","normalizers":[`, "]}", "}"), via: json, want: "exit 2.*32 levels"},
		{name: "tokenizer.json: a sequence", most: 64, content: repeated(open+`"normalizer":{"type":"Sequence","normalizers":[`, `{"type":"NFC"},`, `{"type":"NFC"}]}}`), via: json, want: "exit 2.*64"},
		{name: "tokenizer.json: unused ids", most: 1 << 18, content: claiming(`{"model":{"type":"BPE","vocab":{"a":%d},"merges":[]}}`).plus(1), via: json, want: "exit 2.*id"},
		{name: "tokenizer.json: an added token", most: 4096, content: repeated(open+`"added_tokens":[{"id":1,"content":"`, "a", `"}]}`), via: json, want: "exit 2.*limit of 4096"},
		{name: "tokenizer.json: a regular expression", most: 16 * kib, content: repeated(open+`"pre_tokenizer":{"type":"Split","behavior":"Isolated","invert":false,"pattern":{"Regex":"`, "a", `"}}}`), via: json, want: "exit 2.*limit of 16384"},
		{name: "GGUF: entries", most: 1 << 16, content: whole(func(n int) string { return ggufStart + uint64LE(n) }), via: gguf, want: "exit 2.*limit is 65536"},
		{name: "GGUF: a string", most: 64 * mib, content: ggufValue(8), via: gguf, want: "exit 2.*limit is 67108864"},
		{name: "GGUF: an array", most: 1 << 24, content: ggufValue(9, 0), via: gguf, want: "exit 2.*limit is 16777216"},
		{name: "GGUF: all values", most: 256, content: ggufArrays, via: gguf, want: "exit 2.*limit of 256 MiB"},
		{name: "template: its file", most: 16 * mib, content: sparse(""), via: template, want: "exit 0.*limit of 16 MiB.*estimate"},
		{name: "template: its source", most: 256 * kib, content: repeated("", "a", ""), via: template, want: "exit 0.*limit is 262144.*estimate"},
		{name: "template: nesting", most: 100, content: nested("", "{% if 1 %}", "{% endif %}", ""), via: template, want: "exit 0.*100.*estimate"},
		{name: "template: macro calls", most: 64, content: claiming("{%% macro f(n) %%}{%% if n %%}{{ f(n-1) }}{%% endif %%}{%% endmacro %%}{{ f(%d) }}"), via: template, want: "exit 0.*64.*estimate"},
		{name: "template: a range", most: 1e5, content: claiming("{{ range(%d) }}"), via: template, want: "exit 0.*100000.*estimate"},
		{name: "template: steps", most: 1000, content: claiming("{%% for i in range(%d) %%}{%% for j in range(1000) %%}{{ '' }}{%% endfor %%}{%% endfor %%}"), via: template, want: "exit 0.*steps.*estimate"},
		{name: "template: its output", most: 32 * mib, content: claiming("{{ 'a' * %d }}").plus(16 * kib), via: template, want: "exit 0.*too much text.*estimate"},
	}
}

func networkLimits() []limit {
	const (
		malformed = `exit 1.*"malformed".*`
		chat      = "/v1/chat/completions"
		running   = "vllm:num_requests_running"
	)
	answer, page := viaResponse(":7777", limitsBench), viaResponse("/metrics", "top URL/metrics --once --json")
	event := func(delta string) string { return `data: {"choices":[{"delta":{` + delta + "}}]}\n\n" }
	body := repeated(`{"model":"sim","messages":[{"role":"user","content":"`, "a", `"}]}`)
	return []limit{
		{name: "response: its header", most: mib, content: repeated("HTTP/1.1 200 OK\r\nA: ", "a", "\r\n\r\n").plus(8 * kib), via: answer, want: malformed + "limit of 1 MiB"},
		{name: "response: an event", most: 16 * mib, content: repeated(okHeader+"data: ", "a", "\n\n"), via: answer, want: malformed + "limit of 16 MiB"},
		{name: "response: a whole body", most: 64 * mib, content: repeated(okHeader+`{"a":"`, "a", `"}`), via: answer, want: malformed + "limit of 64 MiB"},
		{name: "response: nesting", most: 1e4, content: nested(okHeader+`{"a":`, "[", "]", "}"), via: answer, want: malformed},
		{name: "response: output events", most: 1 << 20, content: repeated(okHeader, event(`"content":"a"`), ""), via: answer, want: malformed + "limit of 1048576 events"},
		{name: "response: events with no output", most: 256, content: repeated(okHeader, event(`"a":"`+strings.Repeat("a", mib)+`"`), ""), via: answer, want: malformed + "limit of 256 MiB"},
		{name: "metrics: a page", most: 16 * mib, content: repeated(okHeader, "#", "\n"), via: page, want: "exit 1.*limit of 16 MiB"},
		{name: "metrics: series", most: 50_000, content: numbered(okHeader, running+`{model_name="m",engine="%d"} 1`+"\n"), via: page, want: "exit 1.*limit of 50000"},
		{name: "metrics: models", most: 256, content: numbered(okHeader, running+`{model_name="%d"} 1`+"\n"), via: page, want: "exit 1.*limit is 256"},
		{name: "proxy: a body", most: 32 * mib, content: body, via: viaRequest("proxy URL --db ledger", chat), want: `status 200.*"(33554|53687)\d+ bytes"`},
		{name: "sim: a body", most: 32 * mib, content: body, via: viaRequest("sim", chat), want: "status 413.*limit of 32 MiB"},
		{name: "ui: a body", most: 16 * mib, content: body, via: viaRequest("ui URL", "/api/count"), want: "status 413.*limit of 16 MiB"},
	}
}
