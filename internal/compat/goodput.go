package compat

import (
	"fmt"
	"regexp"
	"strconv"
)

var objectivePattern = regexp.MustCompile(`^(\w+)([<>])(=?)([\d.]+)`)

// A bound is one of the run's objectives, on the other tools' version of its metric.
type bound struct {
	of               measure
	limit            float64
	upper, inclusive bool
}

func parseBound(objective string) (bound, bool) {
	match := objectivePattern.FindStringSubmatch(objective)
	if match == nil {
		return bound{}, false
	}
	of := map[string]measure{
		"ttft": ttft, "first_answer": firstAnswer, "tpot": tokenTime, "e2e": latency,
		"decode_tokens_per_s": decodeSpeed, "prefill_tokens_per_s": prefillSpeed, "e2e_tokens_per_s": e2eSpeed,
	}[match[1]]
	limit, err := strconv.ParseFloat(match[4], 64)
	return bound{of, limit, match[2] == "<", match[3] != ""}, of != nil && err == nil
}

func (b bound) keptBy(v float64) bool {
	if v == b.limit {
		return b.inclusive
	}
	return (v < b.limit) == b.upper
}

// good counts the requests that met every objective, timed from the send and not from when
// they were due. It is undefined without objectives. An answer of one token has no time
// between tokens, which vLLM takes for a pass and NVIDIA's tools for a miss.
func (r *Run) good(oneTokenPasses bool) (count *float64, notes []string) {
	if r.Summary.Objectives == nil {
		return nil, nil
	}
	var bounds []bound
	for _, each := range r.Summary.Objectives.Each {
		b, ok := parseBound(each.Objective)
		if !ok {
			return nil, []string{fmt.Sprintf("The file has no goodput, since that tool has no objective like %s.", each.Objective)}
		}
		bounds = append(bounds, b)
	}
	return r.total(func(q *request) *float64 {
		excused := oneTokenPasses && q.output.N == 1 && q.firstOutput != nil
		for _, b := range bounds {
			if v := b.of(q); v == nil && !excused || v != nil && !b.keptBy(*v) {
				return new(0.0)
			}
		}
		return new(1.0)
	}), nil
}
