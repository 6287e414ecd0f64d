package cli_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tokenmeter/internal/cli"
)

// In toy a word is a token, a text starts with BOS, and the template adds three
// tokens to a message.
const toy = "testdata/toy"

func countInput(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := cli.Run(t.Context(), append([]string{"count"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return result{t: t, code: code, stdout: stdout.String(), stderr: stderr.String()}
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// tokenizing answers vLLM's tokenize route with two tokens a word, and leaves the rest to other.
func tokenizing(other func(*call)) func(*call) {
	return func(c *call) {
		if c.URL.Path != "/tokenize" {
			other(c)
			return
		}
		fmt.Fprintf(c.w, `{"tokens":[%s]}`, strings.TrimSuffix(strings.Repeat("5,6,", len(strings.Fields(c.prompt()))), ","))
	}
}

func TestCountText(t *testing.T) {
	for _, test := range []struct {
		stdin string
		flags []string
		ids   string
	}{
		{"water wa", nil, "[1,4,2]"},
		{"water wa", []string{"--no-special"}, "[4,2]"},
		{"", []string{"--no-special"}, "[]"},
		{"\ufeffwater", nil, "[1,4]"},
		{"\xff\xfew\x00a\x00", nil, "[1,2]"},
	} {
		r := countInput(t, test.stdin, append(test.flags, "--tokenizer", toy, "--json", "--ids")...).exits(0)
		hasJSON(t, r.stdout, "ids", test.ids, "source", `"tokenizer"`)
	}
}

func TestCountFilesHaveATotal(t *testing.T) {
	r := countInput(t, "wa", "--tokenizer", toy, tempFile(t, "a.txt", "wa ter"), "-").exits(0)
	contains(t, strings.Join(strings.Fields(r.stdout), " "), "3 tokens (tokenizer)", "2 tokens (tokenizer) stdin", "5 tokens (tokenizer) total")
}

func TestCountConversations(t *testing.T) {
	lines := strings.Split(countInput(t, `{"text":"water"}

{"system":"wa","messages":[{"role":"user","content":"water"}]}
{"messages":[{"role":"user","content":[{"type":"text","text":"wa"},{"type":"image_url","image_url":{"url":"x"}}]}]}
{"messages":[{"role":"user","content":"wa"}],"tools":[{"name":"f"}]}`, "--tokenizer", toy, "--jsonl", "--json").exits(0).stdout, "\n")
	hasJSON(t, lines[0], "tokens", "2", "source", `"tokenizer"`)
	hasJSON(t, lines[1], "tokens", "6", "source", `"tokenizer"`, "input", `"stdin:3"`)
	contains(t, lines[2], `"estimate"`, "left out", "image")
	contains(t, lines[3], `"estimate"`, "tools")
}

func TestCountWithNoTokenizerSaysSo(t *testing.T) {
	const request = `{"model":"house-7b","system":"Be brief.","tools":[{"name":"f"}],"messages":[{"role":"user","content":"hi"}]}`
	r := countInput(t, request, "--jsonl", "--explain").exits(0, "no tokenizer", "left out: the chat template")
	contains(t, r.stdout, "~", "(estimate)", "no --url", "house-7b", "S3", "used")
	countInput(t, "wa", "--ids").exits(1, "--tokenizer")

	data, err := os.ReadFile(toy + "/tokenizer.json")
	if err != nil {
		t.Fatal(err)
	}
	bare := tempFile(t, "tokenizer.json", string(data))
	contains(t, countInput(t, request, "--jsonl", "--tokenizer", bare).exits(0, "tokenizer.json", "left out: the chat template").stdout, "(estimate)")
}

func TestCountWaterfall(t *testing.T) {
	abs, err := filepath.Abs(toy)
	if err != nil {
		t.Fatal(err)
	}
	config := tempFile(t, "config.yaml", "models:\n  m:\n    tokenizer: "+abs+"\n")
	withRoute := (&mock{answer: tokenizing(refusing(http.StatusNotFound, "no"))}).start(t)
	without := (&mock{answer: refusing(http.StatusNotFound, "no")}).start(t)
	hasJSON(t, countInput(t, "wa ter", "--url", withRoute.url, "--config", config, "--json").exits(0).stdout, "tokens", "4", "source", `"server"`)
	hasJSON(t, countInput(t, "wa ter", "--url", without.url, "--config", config, "--json", "--explain").exits(0).stdout,
		"tokens", "3", "source", `"tokenizer"`, "steps.#.used", "[false,false,true]")
	hasJSON(t, countInput(t, "wa ter", "--url", without.url, "--json").exits(0).stdout, "source", `"estimate"`)

	// A server's name for its model must not choose a path on this machine.
	for _, name := range []string{toy, "../cli/" + toy, abs} {
		named := (&mock{models: []string{name}, answer: without.answer}).start(t)
		hasJSON(t, countInput(t, "wa", "--url", named.url, "--json").exits(0).stdout, "source", `"estimate"`)
	}
}

func TestCountPiecesCannotSteerTheTerminal(t *testing.T) {
	server := (&mock{owner: "llamacpp", answer: func(c *call) {
		fmt.Fprint(c.w, `{"tokens":[{"id":1,"piece":"a\u001b[2J"},{"id":2,"piece":[226,130]},{"id":3,"piece":"\n"}]}`)
	}}).start(t)
	contains(t, countInput(t, "x", "--url", server.url, "--pieces").exits(0).stdout, "a<U+001B>[2J│<0xE2><0x82>│↵\n")
}

func TestCountBadInput(t *testing.T) {
	for _, test := range []struct {
		stdin   string
		args    []string
		phrases []string
	}{
		{"wa\xff", nil, []string{"stdin", "byte 3", "UTF-8"}},
		{"", []string{"absent.txt"}, []string{"absent.txt"}},
		{"", []string{toy}, []string{"is a folder"}},
		{"{\"text\":\"a\"}\n{oops", []string{"--jsonl"}, []string{"stdin:2", "not a JSON object"}},
		{`{"text":7}`, []string{"--jsonl"}, []string{"stdin:1", `"text"`}},
		{`{"text":"a","messages":[]}`, []string{"--jsonl"}, []string{"both"}},
		{`{"messages":"hi"}`, []string{"--jsonl"}, []string{"stdin:1", "messages"}},
		{"wa", []string{"--tokenizer", "./absent"}, []string{"--tokenizer", "absent"}},
		{"wa", []string{"--tokenizer", tempFile(t, "tokenizer.json", "version https://git-lfs.github.com/spec/v1\n")}, []string{"LFS"}},
		{"wa", []string{"--config", tempFile(t, "c.yaml", "modles: {}")}, []string{`unknown key "modles"`}},
	} {
		countInput(t, test.stdin, append([]string{"--tokenizer", toy}, test.args...)...).exits(2, test.phrases...)
	}
}

// withoutUsage streams one word in two pieces, and no count.
func withoutUsage(c *call) {
	c.text("wa")
	c.text("ter")
	c.event(`{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`)
	c.event("[DONE]")
}

func TestBenchCountsTheWholeAnswerOnce(t *testing.T) {
	server := (&mock{answer: withoutUsage}).start(t)
	r := bench(t, server.url, "--tokenizer", toy, "--input-tokens", "40-90").healthy().
		has("output_tokens.max", "1", "output_tokens.source", `"tokenizer"`, "input_tokens.source", `"tokenizer"`)
	if asked, seen := r.stage("asked.input_tokens").Num, r.stage("input_tokens.mean").Num; asked != seen {
		t.Errorf("asked for %v tokens, sent %v", asked, seen)
	}
	if strings.Contains(strings.ReplaceAll(r.files(), "waterfall", ""), "water") {
		t.Error("the answer was stored without --save-text")
	}
}

func TestBenchLengthsAreExactByTheServersCount(t *testing.T) {
	server := (&mock{template: 12}).start(t)
	bench(t, server.url, "--tokenizer", toy, "-n", "20").healthy().exits(0, "+9 tokens").
		has("input_tokens.min", "64", "input_tokens.max", "64", "input_tokens.source", `"server"`)
}

func TestBenchNoticesAnotherModelsTokenizer(t *testing.T) {
	server := (&mock{answer: func(c *call) { c.input = len(c.prompt()) / 4; c.ok() }}).start(t)
	bench(t, server.url, "--tokenizer", toy).healthy().exits(0, "disagree")
}

func TestBenchFallsDownTheWaterfall(t *testing.T) {
	withRoute := (&mock{answer: tokenizing(withoutUsage)}).start(t)
	bench(t, withRoute.url).healthy().has("output_tokens.max", "2", "output_tokens.source", `"server"`)
	without := (&mock{answer: withoutUsage}).start(t)
	bench(t, without.url).healthy().exits(0, "no tokenizer was found").
		has("output_tokens.source", `"estimate"`).finds("estimated_counts", "note", "--tokenizer")
}

func TestBenchDownloadsOnlyWhatItNeeds(t *testing.T) {
	hub := new(mock).start(t)
	t.Setenv("HF_ENDPOINT", hub.url)
	t.Setenv("HF_HUB_OFFLINE", "0")
	counted := (&mock{models: []string{"org/model"}}).start(t)
	bench(t, counted.url).healthy()
	hub.sawNothing(t)

	refused := new(mock).start(t)
	bench(t, refused.url, "--tokenizer", "org/absent").exits(1, "--tokenizer", "org/absent")
	refused.sawNoPost(t)
}

func TestFieldsThatAreNotCountedMakeAnEstimate(t *testing.T) {
	r := countInput(t, `{"messages":[{"role":"user","content":"wa"}],"add_generation_prompt":false}`, "--tokenizer", toy, "--jsonl", "--json")
	hasJSON(t, r.exits(0).stdout, "source", `"estimate"`, "caveats", `["left out: the field add_generation_prompt"]`)
	bench(t, (&mock{answer: withoutUsage}).start(t).url, "--tokenizer", toy, "--extra", "reasoning_effort=high").healthy().
		has("input_tokens.source", `"estimate"`, "output_tokens.source", `"tokenizer"`).finds("estimated_counts", "note", "The input of")
}

func TestBenchCannotCountAToolCallExactly(t *testing.T) {
	server := (&mock{answer: func(c *call) {
		c.event(`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":"{}"}}]},"finish_reason":"tool_calls"}]}`)
	}}).start(t)
	bench(t, server.url, "--tokenizer", toy).healthy().has("output_tokens.source", `"estimate"`)
}

func TestBenchUsesARouteThatTakesOnlyText(t *testing.T) {
	server := (&mock{answer: func(c *call) {
		if c.URL.Path == "/tokenize" && c.get("messages").Exists() {
			c.refuse(http.StatusBadRequest, "no messages")
			return
		}
		tokenizing(withoutUsage)(c)
	}}).start(t)
	bench(t, server.url).healthy().has("input_tokens.source", `"estimate"`, "output_tokens.source", `"server"`)
}

func TestBenchSaysWhenTheTemplateLeavesNoRoom(t *testing.T) {
	r := bench(t, (&mock{answer: withoutUsage}).start(t).url, "--tokenizer", toy, "--input-tokens", "2").exits(0, "the nearest to 2 tokens is 4")
	if strings.Contains(r.files(), "exact_input_lengths") {
		t.Error("the plan claims exact lengths")
	}
}

func TestCountNamesAStepThatFailed(t *testing.T) {
	config := tempFile(t, "config.yaml", "models:\n  m: {tokenizer: ./absent}\n")
	countInput(t, "wa", "-m", "m", "--config", config).exits(0, "Passed over", "absent")
}
