package cli_test

import (
	"strings"
	"testing"

	"tokenmeter/internal/sim"
)

func TestLengthsThatWouldNotBeSentAreRefused(t *testing.T) {
	url := startSim(t)
	rows := writeFile(t, `{"prompt":"Who built it?"}`)
	for flags, want := range map[string]string{
		"--input-tokens 1,500":                               "write 1500 for one length, or 500,1 to sweep both",
		"--input-tokens 32,768":                              "write 32768",
		"--output-tokens 2,500+-100":                         "write 2500±100",
		"--class input-tokens=1,500":                         "thousands are written without a comma",
		"--class name=a,input-tokens=8 --input-tokens 16,32": "every class (a) has its own input-tokens",
		"--class name=a,input-tokens=8 --input-tokens 16":    "--input-tokens 16 would have no effect",
		"--class output-tokens=8 --output-tokens 16,32":      "has its own output-tokens",
		"--dataset " + rows + " --input-tokens 16,32":        "the dataset sets the prompts' lengths",

		"--class name=a,input-tokens=8 --class name=b,dataset=" + rows + " --input-tokens 16,32": "every class (a, b)",
	} {
		benchAlone(t, strings.Fields(url+" "+flags)...).exits(2, want).leavesNoFolder()
	}
}

func TestLengthsThatAreSentAreAccepted(t *testing.T) {
	url := startSim(t)
	run := func(flags string) result {
		return benchAlone(t, strings.Fields(url+" -n 1 --output-tokens 2 "+flags)...).exits(0)
	}
	hasJSON(t, run("--input-tokens 500,20").stdout, "stages.#.asked.input_tokens", "[500,20]")
	hasJSON(t, run("--input-tokens 1k,1.5k").stdout, "stages.#.asked.input_tokens", "[1000,1500]")
	run("--class input-tokens=2k,prefix-tokens=1k").has("asked.input_tokens", "2000").repeats()
	run("--config "+writeConfig(t, "bench:\n  input-tokens: 1k-1k\n", nil)).has("asked.input_tokens", "1000")
	run("--class name=a,input-tokens=40 --class name=b --input-tokens 32,64 --dry-run").exits(0, "does not reach the classes", ": a.")
	run("--input-tokens 500,1 --dry-run")
}

func TestRequestsOverTheContextAreRefused(t *testing.T) {
	trace := writeFile(t, `{"input_length":100,"output_length":10}`+"\n"+`{"input_length":490,"output_length":20}`)
	turn := `{"session_id":"a","input_length":200,"output_length":20}` + "\n"
	// These refuse the request, stop the answer and cut the prompt. Ollama's context is read after the preflight.
	for _, engine := range []string{"vllm", "llama.cpp", "ollama"} {
		url := startSim(t, posingAs(engine), func(c *sim.Config) { c.ContextTokens = 500 })
		for flags, want := range map[string]string{
			"--input-tokens 400 --output-tokens 101":             "an input of 400 and an output of 101 can need 501 tokens",
			"--input-tokens 2k":                                  "2128 tokens",
			"--input-tokens 50-450":                              "an input of 50-450 and an output of 128",
			"--input-tokens 300+-50":                             "528 tokens",
			"--input-tokens 64,256 --output-tokens 300,8":        "an input of 256 and an output of 300",
			"--class name=a --class name=b,output-tokens=250":    "class b: an input of 256 and an output of 250",
			"--turns 2-6 --input-tokens 100 --output-tokens 9":   "6 turns, each with an input of 100",
			"--dataset " + trace:                                 "line 2, with an input of 490 and an output of 20,",
			"--dataset " + writeFile(t, strings.Repeat(turn, 3)): "in its turn 3",
		} {
			benchAlone(t, strings.Fields(url+" "+flags)...).exits(2, want, "over the context of 500").leavesNoFolder()
		}
		lacks(t, bench(t, url, "-n", "1", "--input-tokens", "300", "--output-tokens", "200", "--strict=false").exits(0).stderr, "over the context")
	}
}

func TestWhatMayFitTheContextIsOnlyNoted(t *testing.T) {
	url := startSim(t, posingAs("vllm"), func(c *sim.Config) { c.ContextTokens = 500 })
	const doubt = "By estimate"
	// Long words are few tokens to this server, and many by estimate.
	text := writeFile(t, `{"prompt":"`+strings.Repeat("internationalisation ", 150)+`"}`)
	benchAlone(t, url, "-n", "1", "--output-tokens", "2", "--dataset", text).exits(0, doubt, "line 1").has("requests.ok", "1")

	benchAlone(t, url, "--tokenizer", toy, "--dataset", writeFile(t, strings.Repeat("word ", 600))).exits(2, "line 1", "over the context")

	turns := []string{"-n", "1", "--turns", "3", "--input-tokens", "40", "--output-tokens", "200"}
	bench(t, url, turns...).exits(2, "over the context")
	bench(t, url, append(turns, "--no-force-length")...).exits(0, doubt, "3 turns")
}

func TestEachTextToEmbedHasTheWholeContext(t *testing.T) {
	url := startSim(t, posingAs("vllm"), func(c *sim.Config) { c.ContextTokens = 500 })
	embed := func(length string) result {
		return benchAlone(t, url, "--protocol", "openai-embeddings", "-n", "1", "--batch-size", "4", "--input-tokens", length)
	}
	embed("450").exits(0).has("requests.ok", "1")
	embed("501").exits(2, "an input of 501 can need 501 tokens")
}
