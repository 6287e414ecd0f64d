package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxIterations bounds what a server can make us keep.
const maxIterations = 256

// readIterations finds what Anthropic bills beside the top-level counts: compaction, an advisor's
// work, and an attempt that gave some output before another model took over. It reports whether
// there was any.
func readIterations(object gjson.Result, top *usageCounts, usage *Usage) bool {
	iterations := object.Get("iterations").Array()
	if len(iterations) == 0 {
		return false
	}
	fallback := slices.IndexFunc(iterations, func(step gjson.Result) bool { return step.Get("type").Str == "fallback_message" })
	if fallback >= 0 {
		usage.Model = strings.Clone(iterations[fallback].Get("model").Str)
	}
	usage.Apart = nil
	allInput := 0
	for i, step := range iterations[:min(len(iterations), maxIterations)] {
		n, kind := readCounts(step), step.Get("type").Str
		allInput += max(n[inputPart], 0)
		declined := kind == "message" && i < fallback && n[outputPart] > 0
		if declined || kind == "compaction" || kind == "advisor_message" {
			var apart Usage
			if kind != "compaction" {
				apart.Model = strings.Clone(step.Get("model").Str)
			}
			n[inputPart] = max(n[inputPart], 0) + n.cache()
			n.store(&apart)
			usage.Apart = append(usage.Apart, apart)
		}
	}
	if allInput > 0 && top[inputPart] == allInput {
		usage.Apart = nil // a gateway has added them up already
	}
	return usage.Apart != nil
}
