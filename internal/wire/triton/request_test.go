package triton

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

func build(t *testing.T, p wire.Protocol, req wire.Request, fields ...string) (wire.Call, error) {
	t.Helper()
	var extra wire.Extra
	for _, text := range fields {
		field, err := wire.ParseField(text)
		if err != nil {
			t.Fatal(err)
		}
		extra = append(extra, field)
	}
	req.Model, req.Prompt, req.MaxTokens = "m/versions/2", "hi", 9
	return wire.Build(p, req, extra)
}

func TestHTTPRequests(t *testing.T) {
	const counts = `"return_num_input_tokens":true,"return_num_output_tokens":true,`
	streamed := wire.Request{Stream: true, ForceLength: true}
	for _, c := range []struct {
		model       string
		req         wire.Request
		extra       []string
		route, body string
	}{
		{
			"vllm_model", streamed, []string{"sampling_parameters.temperature=0"}, "generate_stream",
			`{"exclude_input_in_output":true,"return_finish_reason":true,` + counts +
				`"sampling_parameters":"{\"ignore_eos\":true,\"max_tokens\":9,\"temperature\":0}","stream":true,"text_input":"hi"}`,
		},
		{
			"vllm_model", wire.Request{}, []string{"return_finish_reason=null"}, "generate_stream",
			`{"exclude_input_in_output":true,` + counts + `"sampling_parameters":"{\"max_tokens\":9}","stream":false,"text_input":"hi"}`,
		},
		{
			"tensorrt_llm_bls", streamed, nil, "generate_stream",
			`{"exclude_input_in_output":true,"max_tokens":9,"min_tokens":9,` + counts + `"return_perf_metrics":true,"stream":true,"text_input":"hi"}`,
		},
		{
			"not_decoupled", wire.Request{}, nil, "generate",
			`{"exclude_input_in_output":true,"max_tokens":9,` + counts + `"stream":false,"text_input":"hi"}`,
		},
		{
			"llmapi", streamed, nil, "generate_stream",
			`{"return_finish_reason":true,"sampling_param_exclude_input_from_output":true,"sampling_param_max_tokens":9,` +
				`"sampling_param_return_perf_metrics":true,"streaming":true,"text_input":"hi"}`,
		},
		{"plain", wire.Request{}, nil, "generate", `{"question":"hi"}`},
		{"plain", streamed, nil, "generate_stream", `{"question":"hi"}`},
		{
			"mirror", wire.Request{}, []string{"seed=[[18446744073709551615]]", "lora_config=[[1,2,3],[4,5,6]]"}, "generate",
			`{"lora_config":[1,2,3,4,5,6],"seed":18446744073709551615,"text_input":"hi"}`,
		},
	} {
		_, p := configured(t, c.model)
		call, err := build(t, p, c.req, c.extra...)
		if err != nil || call.Route.Path != "/v2/models/m/versions/2/"+c.route || string(call.Body) != c.body {
			t.Errorf("%s: got %s %s, %v\nwant %s %s", c.model, call.Route.Path, call.Body, err, c.route, c.body)
		}
	}
}

func TestGRPCRequest(t *testing.T) {
	p, _ := configured(t, "mirror")
	call, err := build(t, p, wire.Request{}, "seed=258", "temperature=0.7", "end_id=-2", `stop_words=["a",""]`, "lora_weights=[[1],[-2]]")
	var got kserve.ModelInferRequest
	if err := errors.Join(err, proto.Unmarshal(call.Body, &got)); err != nil {
		t.Fatal(err)
	}
	raw := []string{"\x02\x00\x00\x00hi", "\x02\x01\x00\x00\x00\x00\x00\x00", "\x33\x33\x33\x3f", "\xfe\xff\xff\xff", "\x01\x00\x00\x00a\x00\x00\x00\x00", "\x00\x3c\x00\xc0"}
	if !slices.EqualFunc(got.RawInputContents, raw, func(got []byte, want string) bool { return string(got) == want }) {
		t.Errorf("got the raw contents %q, want %q", got.RawInputContents, raw)
	}
	const want = `{"model_name":"m","model_version":"2","parameters":{"triton_enable_empty_final_response":true},"inputs":[` +
		`{"name":"text_input","datatype":"BYTES","shape":[1,1],"data":["hi"]},` +
		`{"name":"seed","datatype":"UINT64","shape":[1,1],"data":[258]},` +
		`{"name":"temperature","datatype":"FP32","shape":[1,1],"data":[0.7]},` +
		`{"name":"end_id","datatype":"INT32","shape":[1,1],"data":[-2]},` +
		`{"name":"stop_words","datatype":"BYTES","shape":[1,2],"data":["a",""]},` +
		`{"name":"lora_weights","datatype":"FP16","shape":[1,2,1],"data":[1,-2]}]}`
	if shown, err := (GRPC{}).Unpack(call.Body); err != nil || string(shown) != want {
		t.Errorf("got %s, %v\nwant %s", shown, err, want)
	}
}

func TestWrongExtras(t *testing.T) {
	for _, c := range []struct{ model, extra, phrase string }{
		{"plain", "top_k=1", "no input named top_k: its inputs are question"},
		{"vllm_model", "top_k=1", "--extra sampling_parameters.top_k=VALUE"},
		{"vllm_model", "stream=1", "stream (BOOL [1]) takes true or false"},
		{"mirror", "end_id=1", "add --extra seed=VALUE"},
		{"mirror", "seed=-1", "from 0 to 18446744073709551615"},
		{"mirror", "seed=1 end_id=2147483648", "from -2147483648 to 2147483647"},
		{"mirror", "seed=1.5", "a whole number"},
		{"mirror", `seed="1"`, "a whole number"},
		{"mirror", "seed=1 temperature=warm", "takes a number"},
		{"mirror", "seed=1 temperature=1e39", "to 3.4028e+38"},
		{"mirror", "seed=1 lora_weights=70000", "from -65504 to 65504"},
		{"mirror", "seed=1 stop_words=42", "in double quotes"},
		{"mirror", "seed=1 stop_words=[]", "an empty array"},
		{"mirror", "seed=[1,2]", "seed (UINT64 [1 1]) cannot take an array of shape [2]"},
		{"mirror", "seed=[[1],[2]]", "shape [2 1]"},
		{"mirror", "seed=[[[[1]]]]", "cannot take an array"},
		{"mirror", "seed=1 lora_config=1", "not a single value"},
		{"mirror", "seed=1 lora_config=[[1,2,3],[4]]", "rows of different lengths"},
		{"mirror", "seed=1 lora_config=[1,2,[3]]", "a whole number"},
		{declare(`{"name":"odd","data_type":"TYPE_FP8","dims":[1]}`), "odd=1", "not known here"},
	} {
		overGRPC, overHTTP := configured(t, c.model)
		for _, p := range []wire.Protocol{overGRPC, overHTTP} {
			_, err := build(t, p, wire.Request{}, strings.Fields(c.extra)...)
			wantError(t, err, c.phrase)
		}
	}
}

func TestSomeTensorsNeedGRPC(t *testing.T) {
	for datatype, extra := range map[string]string{"FP16": "x=1", "FP32": "x=[[1],[2]]"} {
		overGRPC, overHTTP := configured(t, declare(`{"name":"x","data_type":"TYPE_`+datatype+`","dims":[-1,-1]}`))
		if _, err := build(t, overGRPC, wire.Request{}, extra); err != nil {
			t.Error(err)
		}
		_, err := build(t, overHTTP, wire.Request{}, extra)
		wantError(t, err, "gRPC port")
	}
}

func TestStreamingIsRefusedOnlyWhereTheServerWould(t *testing.T) {
	const stream = `{"name":"stream","data_type":"TYPE_BOOL","dims":[1]}`
	tensorRT := declare(stream + `,{"name":"max_tokens","data_type":"TYPE_INT32","dims":[1]}`)
	for model, want := range map[string]error{
		"not_decoupled": ErrCannotStream, tensorRT: ErrCannotStream,
		"plain": nil, declare(stream): nil, `{"platform":"ensemble",` + tensorRT[1:]: nil,
	} {
		overGRPC, overHTTP := configured(t, model)
		for _, p := range []wire.Protocol{overGRPC, overHTTP} {
			if _, err := build(t, p, wire.Request{Stream: true}); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", model, err, want)
			}
		}
	}
}

func TestNoRequestBeforeConfigure(t *testing.T) {
	for _, p := range []wire.Protocol{GRPC{}, HTTP{}} {
		_, err := build(t, p, wire.Request{})
		wantError(t, err, "configuration first")
	}
}

func TestFloatsRoundAsGoDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.Float64Range(-math.MaxFloat32, math.MaxFloat32).Draw(t, "x")
		value := gjson.Parse(strconv.FormatFloat(x, 'g', -1, 64))
		for name, want := range map[string]any{"FP32": float32(x), "FP64": x} {
			raw, err := datatypeNamed(name).appendElement(nil, value)
			wantRaw, _ := binary.Append(nil, binary.LittleEndian, want)
			if err != nil || !slices.Equal(raw, wantRaw) || datatypeNamed(name).valueOf(raw) != want {
				t.Fatalf("%s: got %x, %v; want %x", name, raw, err, wantRaw)
			}
		}
	})
}

func TestHalfFloats(t *testing.T) {
	for _, c := range []struct {
		datatype, value string
		want            uint64
	}{
		{"FP16", "0", 0}, {"FP16", "6e-8", 1}, {"FP16", "0.1", 0x2e66}, {"FP16", "1.9999", 0x4000}, {"FP16", "-65504", 0xfbff},
		{"BF16", "1", 0x3f80}, {"BF16", "-3.14", 0xc049},
	} {
		if got, err := datatypeNamed(c.datatype).floatBits(gjson.Parse(c.value)); err != nil || got != c.want {
			t.Errorf("%s as %s: got %#x, %v; want %#x", c.value, c.datatype, got, err, c.want)
		}
	}
}

func FuzzExtra(f *testing.F) {
	for _, seed := range []string{"temperature=0.7", `stop_words=["a",{}]`, "lora_config=[[1,2,3]]", "lora_weights=[[1e-9]]", "end_id.x=1"} {
		f.Add(seed)
	}
	overGRPC, overHTTP := configured(f, "mirror")
	f.Fuzz(func(t *testing.T, text string) {
		if field, err := wire.ParseField(text); err == nil {
			extra := wire.Extra{{Key: "seed", Value: []byte("1")}, field}
			checkBuild(t, overGRPC, extra)
			checkBuild(t, overHTTP, extra)
		}
	})
}

// checkBuild requires that a request, if it can be built, can be read again.
func checkBuild(t *testing.T, p wire.Protocol, extra wire.Extra) {
	t.Helper()
	call, err := wire.Build(p, wire.Request{Model: "m", Prompt: "hi", MaxTokens: 9, ForceLength: true}, extra)
	if err != nil {
		return
	}
	if unpacker, ok := p.(wire.Unpacker); ok {
		call.Body, err = unpacker.Unpack(call.Body)
	}
	if err != nil || !json.Valid(call.Body) {
		t.Fatalf("got %q, %v", call.Body, err)
	}
}
