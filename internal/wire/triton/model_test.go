package triton

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

// jsonConfig returns a literal configuration as it is, or else what Triton 2.51
// said of the testbed's model of that name.
func jsonConfig(t testing.TB, model string) []byte {
	t.Helper()
	if strings.HasPrefix(model, "{") {
		return []byte(model)
	}
	config, err := os.ReadFile(filepath.Join("testdata", model+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func protoConfig(t testing.TB, model string) []byte {
	t.Helper()
	var config kserve.ModelConfig
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(jsonConfig(t, model), &config); err != nil {
		t.Fatal(err)
	}
	return marshal(t, &kserve.ModelConfigResponse{Config: &config})
}

func marshal(t testing.TB, message proto.Message) []byte {
	t.Helper()
	data, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func configured(t testing.TB, model string) (overGRPC, overHTTP wire.Protocol) {
	t.Helper()
	overGRPC, err := GRPC{}.Configure(protoConfig(t, model))
	if err == nil {
		overHTTP, err = HTTP{}.Configure(jsonConfig(t, model))
	}
	if err != nil {
		t.Fatal(err)
	}
	return overGRPC, overHTTP
}

// declare returns the configuration of a model with a prompt, an answer and more inputs.
func declare(inputs string) string {
	return `{"input":[{"name":"text_input","data_type":"TYPE_STRING","dims":[1]},` + inputs +
		`],"output":[{"name":"text_output","data_type":"TYPE_STRING"}]}`
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want one with %q", err, phrase)
	}
}

func TestTraitsFollowTheInputs(t *testing.T) {
	for _, c := range []struct {
		model, stream, force string
		limits               []string
	}{
		{"vllm_model", "stream", "sampling_parameters.ignore_eos", []string{"sampling_parameters.max_tokens"}},
		{"tensorrt_llm_bls", "stream", "min_tokens", []string{"max_tokens"}},
		{"ensemble", "stream", "min_tokens", []string{"max_tokens"}},
		{"llmapi", "streaming", "", []string{"sampling_param_max_tokens"}},
		{"plain", "", "", nil},
		{declare(`{"name":"min_length","data_type":"TYPE_UINT32"},{"name":"stream","data_type":"TYPE_FP32"}`), "", "min_length", nil},
	} {
		overGRPC, overHTTP := configured(t, c.model)
		for _, got := range []wire.Traits{overGRPC.Traits(), overHTTP.Traits()} {
			if got.StreamField != c.stream || got.ForceField != c.force || got.AlwaysForces != (c.force != "") ||
				!slices.Equal(got.LimitFields, c.limits) || !got.FramesWhole {
				t.Errorf("got %+v, want %+v", got, c)
			}
		}
	}
}

func TestConfigureExplainsAModelThatWeCannotUse(t *testing.T) {
	const a, b = `{"name":"a","data_type":"TYPE_STRING"}`, `{"name":"b","data_type":"TYPE_STRING"}`
	for model, phrase := range map[string]string{
		"classifier":                      "it has pixels (FP32)",
		`{}`:                              "no inputs",
		`{"input":[` + a + `,` + b + `]}`: "it has a (BYTES), b (BYTES)",
		`{"input":[` + a + `]}`:           "none of its outputs",
	} {
		_, err := GRPC{}.Configure(protoConfig(t, model))
		wantError(t, err, phrase)
		_, err = HTTP{}.Configure(jsonConfig(t, model))
		wantError(t, err, phrase)
	}
	for _, p := range []wire.Configurer{GRPC{}, HTTP{}} {
		_, err := p.Configure([]byte("<html>"))
		wantError(t, err, "not in Triton's form")
	}
}

func TestConfigCall(t *testing.T) {
	call, err := HTTP{}.ConfigCall("m/versions/2")
	if err != nil || call.Route.Path != "/v2/models/m/versions/2/config" || call.Body != nil {
		t.Errorf("over HTTP: got %+v, %v", call, err)
	}
	call, err = GRPC{}.ConfigCall("m/versions/2")
	want := marshal(t, &kserve.ModelConfigRequest{Name: "m", Version: "2"})
	if err != nil || call.Route != (wire.Route{Path: "/inference.GRPCInferenceService/ModelConfig", GRPC: true}) || !slices.Equal(call.Body, want) {
		t.Errorf("over gRPC: got %+v, %v", call, err)
	}
	for _, p := range []wire.Configurer{GRPC{}, HTTP{}} {
		for _, model := range []string{"", "..", "org/m", "m/versions/", "m/versions/new", "/versions/1"} {
			_, err := p.ConfigCall(model)
			wantError(t, err, "NAME/versions/N")
		}
	}
}

func FuzzConfigure(f *testing.F) {
	for _, model := range []string{"vllm_model", "ensemble", "llmapi", "plain", "mirror"} {
		f.Add(jsonConfig(f, model))
		f.Add(protoConfig(f, model))
	}
	f.Fuzz(func(t *testing.T, description []byte) {
		for _, configurer := range []wire.Configurer{GRPC{}, HTTP{}} {
			if p, err := configurer.Configure(description); err == nil {
				checkBuild(t, p, nil)
			}
		}
	})
}
