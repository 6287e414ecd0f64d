package translate

import (
	"fmt"
	"math"
	"strings"
)

func (l *line) vllmDataset(protocol string) {
	dataset := l.choice("--dataset-name", "random", "sharegpt", "custom", "prefix_repetition")
	if l.on("--ignore-eos") || dataset == "random" {
		l.set("--extra", "ignore_eos=true")
	} else {
		l.enable("--no-force-length")
	}
	switch dataset {
	case "random":
		inputRatio, outputRatio := l.rangeRatios()
		prefix := l.whole("--random-prefix-len", 0)
		l.setAny("--prefix-tokens", prefix)
		l.set("--input-tokens", around(prefix, l.count("--input-len", l.count("--random-input-len", 1024)), inputRatio))
		l.set("--output-tokens", around(0, l.vllmOutput("--random-output-len", 128), outputRatio))
		l.noteTemplate(protocol)
		l.note("Prompts are prose here, and not random tokens, and a seed does not repeat their text.")
	case "prefix_repetition":
		prefix := l.count("--prefix-repetition-prefix-len", 256)
		l.set("--prefix-tokens", prefix)
		l.set("--prefixes", l.count("--prefix-repetition-num-prefixes", 10))
		l.set("--input-tokens", prefix+l.count("--prefix-repetition-suffix-len", 256))
		l.set("--output-tokens", l.vllmOutput("--prefix-repetition-output-len", 128))
		l.noteTemplate(protocol)
	case "sharegpt":
		l.vllmRows()
		l.set("--min-input-tokens", 4)
		l.set("--max-input-tokens", 1024)
		if output := l.vllmOutput("--sharegpt-output-len", 0); output > 0 {
			l.set("--output-tokens", output)
		} else {
			l.set("--min-output-tokens", 4)
			l.set("--max-output-tokens", 2044)
		}
		l.note("vLLM also drops the rows whose prompt and answer together pass 2048 tokens, and draws other rows from the same seed.")
	case "custom":
		l.vllmRows()
		l.set("--column", "prompt") // vLLM sends no other key
		if l.text("--custom-output-len", "") != "-1" || l.has("--output-len") {
			l.set("--output-tokens", l.vllmOutput("--custom-output-len", 256))
		}
		if protocol == completions && !l.has("--skip-chat-template") {
			l.fail("--dataset-name", "custom puts prompts in a chat template, which we leave to the server: add --backend openai-chat, or --skip-chat-template")
		}
	}
}

func (l *line) vllmOutput(name string, otherwise int) int {
	if l.has("--output-len") {
		l.on(name) // overridden, as in vLLM, which is no error
		return l.count("--output-len", 0)
	}
	return l.count(name, otherwise)
}

// vllmRows takes the first turn of each row of a file.
func (l *line) vllmRows() {
	if !l.has("--dataset-path") {
		l.fail("--dataset-name", "needs --dataset-path")
	}
	l.set("--dataset", l.text("--dataset-path", ""))
	l.set("--turns", 1)
	l.enable("--ignore-timestamps")
	if !l.on("--disable-shuffle") {
		l.enable("--shuffle")
	}
}

// rangeRatios reads one ratio for both lengths, or an object with one for each.
func (l *line) rangeRatios() (input, output float64) {
	const name = "--random-range-ratio"
	text := l.text(name, "0")
	texts := map[string]string{"input": text, "output": text}
	if strings.HasPrefix(text, "{") {
		for _, f := range l.objectFields(name, text) {
			texts[f.key] = f.value
		}
	}
	input, inputOK := parseNumber(texts["input"])
	output, outputOK := parseNumber(texts["output"])
	if !inputOK || !outputOK || max(input, output) >= 1 || len(texts) > 2 {
		l.fail(name, `needs a ratio from 0 (fixed lengths) to below 1, or {"input": R, "output": R}`)
		return 0, 0
	}
	return input, output
}

// around returns the lengths within a ratio of n, after a prefix.
func around(prefix, n int, ratio float64) string {
	low, high := prefix+max(int(float64(n)*(1-ratio)), 1), prefix+int(math.Ceil(float64(n)*(1+ratio)))
	if low == high {
		return fmt.Sprint(low)
	}
	return fmt.Sprintf("%d-%d", low, high)
}
