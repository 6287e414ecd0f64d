package wire_test

import (
	"testing"

	"tokenmeter/internal/wire"
)

func TestNewServerError(t *testing.T) {
	for body, want := range map[string]wire.ServerError{
		`{"error":{"message":"no","code":500}}`:                    {Message: "no"},
		`{"error":"no"}`:                                           {Message: "no"},
		`{"object":"error","message":"no"}`:                        {Message: "no"},
		`{"detail":"no"}`:                                          {Message: "no"},
		`[{"error":{"message":"no"}}]`:                             {Message: "no"},
		`{"error":{"message":"full","code":429}}`:                  {Message: "full", Overloaded: true},
		`{"message":"full","code":429}`:                            {Message: "full", Overloaded: true},
		`{"error":"full","error_type":"overloaded"}`:               {Message: "full", Overloaded: true},
		`{"detail":[{"msg":"field required"}]}`:                    {Message: `{"detail":[{"msg":"field required"}]}`},
		`{"error":{"message":"","type":"some_error"}}`:             {Message: `{"error":{"message":"","type":"some_error"}}`},
		`{"error":{"type":"overloaded_error","message":"full"}}`:   {Message: "full", Overloaded: true},
		`{"error":{"status_code":429,"content":{"error":"full"}}}`: {Message: "full", Overloaded: true},
		`{"error":"cut"`:                                           {Message: `{"error":"cut"`},
		" <h1>Bad Gateway</h1>\n":                                  {Message: "<h1>Bad Gateway</h1>"},
		" ":                                                        {Message: "the server reported an error without a message"},
	} {
		if got := wire.NewServerError(body); *got != want {
			t.Errorf("%s: got %+v, want %+v", body, *got, want)
		}
	}
}
