package triton

import (
	"encoding/json"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/proto"

	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

const (
	// Without this parameter, Triton keeps back a last response that has no outputs.
	emptyFinalParameter = "triton_enable_empty_final_response"
	finalParameter      = "triton_final_response"
)

// GRPC is ModelStreamInfer, the one call that suits every model, with one request
// in each call. It must be configured before it can encode.
type GRPC struct {
	model *model
}

func inferRoute() wire.Route {
	return wire.Route{Path: kserve.GRPCInferenceService_ModelStreamInfer_FullMethodName, GRPC: true}
}

// Traits implements wire.Protocol.
func (p GRPC) Traits() wire.Traits {
	return p.model.traits(wire.Traits{Name: "triton-grpc", Routes: []wire.Route{inferRoute()}, Framing: wire.GRPCMessages})
}

// ConfigCall implements wire.Configurer.
func (GRPC) ConfigCall(model string) (wire.Call, error) {
	name, version, err := splitModel(model)
	if err != nil {
		return wire.Call{}, err
	}
	body, err := proto.Marshal(&kserve.ModelConfigRequest{Name: name, Version: version})
	return wire.Call{Route: wire.Route{Path: kserve.GRPCInferenceService_ModelConfig_FullMethodName, GRPC: true}, Body: body}, err
}

// Configure implements wire.Configurer. The description is one message, unframed.
func (GRPC) Configure(description []byte) (wire.Protocol, error) {
	var response kserve.ModelConfigResponse
	if err := proto.Unmarshal(description, &response); err != nil {
		return nil, fmt.Errorf("its configuration is not in Triton's form: %w", err)
	}
	m, err := newModel(response.GetConfig())
	if err != nil {
		return nil, err
	}
	return GRPC{m}, nil
}

// Encode implements wire.Protocol.
func (p GRPC) Encode(req wire.Request) (wire.Call, error) {
	body, err := p.model.encode(req)
	return wire.Call{Route: inferRoute(), Body: body}, err
}

// Pack implements wire.Packer.
func (p GRPC) Pack(req wire.Request, body []byte) ([]byte, error) {
	name, version, err := splitModel(req.Model)
	if err != nil {
		return nil, err
	}
	tensors, err := p.model.tensors(body)
	if err != nil {
		return nil, err
	}
	request := &kserve.ModelInferRequest{
		ModelName: name, ModelVersion: version,
		Parameters: map[string]*kserve.InferParameter{
			emptyFinalParameter: {ParameterChoice: &kserve.InferParameter_BoolParam{BoolParam: true}},
		},
	}
	for _, t := range tensors {
		request.Inputs = append(request.Inputs, &kserve.InferTensor{Name: t.name, Datatype: t.datatype.name, Shape: t.shape})
		request.RawInputContents = append(request.RawInputContents, t.raw)
	}
	return proto.Marshal(request)
}

// Unpack implements wire.Unpacker, for a body from Pack. It uses the field names
// of KServe's JSON requests.
func (GRPC) Unpack(body []byte) ([]byte, error) {
	type shownTensor struct {
		Name     string  `json:"name"`
		Datatype string  `json:"datatype"`
		Shape    []int64 `json:"shape"`
		Data     []any   `json:"data"`
	}
	var request kserve.ModelInferRequest
	if err := proto.Unmarshal(body, &request); err != nil {
		return nil, fmt.Errorf("read a request to Triton: %w", err)
	}
	if len(request.Inputs) != len(request.RawInputContents) {
		return nil, fmt.Errorf("a request to Triton has %d inputs and %d contents", len(request.Inputs), len(request.RawInputContents))
	}
	shown := struct {
		Model      string          `json:"model_name"`
		Version    string          `json:"model_version,omitempty"`
		Parameters map[string]bool `json:"parameters"`
		Inputs     []shownTensor   `json:"inputs"`
	}{Model: request.ModelName, Version: request.ModelVersion, Parameters: map[string]bool{}}
	for name, parameter := range request.Parameters {
		shown.Parameters[name] = parameter.GetBoolParam()
	}
	for i, in := range request.Inputs {
		t, datatype := shownTensor{Name: in.Name, Datatype: in.Datatype, Shape: in.Shape}, datatypeNamed(in.Datatype)
		for raw := request.RawInputContents[i]; len(raw) > 0; {
			element, rest, ok := datatype.cut(raw)
			if !ok {
				return nil, fmt.Errorf("the input %s %s", in.Name, wrongSize)
			}
			t.Data, raw = append(t.Data, datatype.valueOf(element)), rest
		}
		shown.Inputs = append(shown.Inputs, t)
	}
	return json.Marshal(shown)
}

// NewParser implements wire.Protocol.
func (p GRPC) NewParser(_ http.Header, reply *wire.Reply) wire.Parser {
	return &messageParser{answer: newAnswer(p.model, reply)}
}
