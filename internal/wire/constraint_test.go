package wire

import "testing"

func TestConstraint(t *testing.T) {
	for settings, want := range map[string]string{
		`{"temperature":0,"tools":[{}]}`:                            "",
		`{"response_format":{"type":"text"},"tool_choice":"auto"}`:  "",
		`{"tool_choice":{"type":"none"},"grammar":"","regex":null}`: "",
		`{"response_format":{"type":"json_object"}}`:                "response_format",
		`{"response_format":{"type":"json_schema"}}`:                "response_format",
		`{"text":{"format":{"type":"json_schema"}}}`:                "text.format",
		`{"tool_choice":"required"}`:                                "tool_choice",
		`{"tool_choice":{"type":"function"}}`:                       "tool_choice",
		`{"function_call":{"name":"f"}}`:                            "function_call",
		`{"grammar":"root ::= [ab]"}`:                               "grammar",
		`{"json_schema":{}}`:                                        "json_schema",
		`{"regex":"none"}`:                                          "regex",
		`{"structured_outputs":{"choice":["a"]}}`:                   "structured_outputs",
		`{"sampling_params":{"ebnf":"a"}}`:                          "sampling_params.ebnf",
		`{"nvext":{"guided_json":{"type":"object"}}}`:               "nvext.guided_json",
	} {
		if got := Constraint([]byte(settings)); got != want {
			t.Errorf("%s: got %q, want %q", settings, got, want)
		}
	}
}
