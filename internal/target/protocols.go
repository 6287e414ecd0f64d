package target

import (
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/config"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/anthropic"
	"tokenmeter/internal/wire/llamacpp"
	"tokenmeter/internal/wire/llmengine"
	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/sglang"
	"tokenmeter/internal/wire/tgi"
	"tokenmeter/internal/wire/triton"
)

// The names of protocols that need one. AutoProtocol leaves the choice to the URL, and then to detection.
const (
	AutoProtocol    = "auto"
	DefaultProtocol = "openai-chat"
	GRPCProtocol    = "triton-grpc"
)

// Protocols lists every protocol. A new one needs only its line here. Of two that share
// a route, the first is taken unless the engine is known to speak the other.
func Protocols() []wire.Protocol {
	return []wire.Protocol{
		openai.Chat{},
		openai.Completions{},
		openai.Responses{},
		openai.Embeddings{},
		anthropic.Messages{},
		tgi.Protocol{},
		sglang.Protocol{},
		llamacpp.Protocol{},
		ollama.Chat{},
		ollama.Generate{},
		triton.GRPC{},
		triton.HTTP{},
		llmengine.Protocol{},
	}
}

// ProtocolNames lists the names for a person to choose from.
func ProtocolNames() string {
	names := []string{AutoProtocol}
	for _, p := range Protocols() {
		names = append(names, p.Traits().Name)
	}
	return strings.Join(names, ", ")
}

func indexOfProtocol(among []wire.Protocol, name string) int {
	return slices.IndexFunc(among, func(p wire.Protocol) bool { return p.Traits().Name == name })
}

// ProtocolNamed finds a protocol.
func ProtocolNamed(name string) (wire.Protocol, error) {
	all := Protocols()
	if i := indexOfProtocol(all, name); i >= 0 {
		return all[i], nil
	}
	return nil, config.Invalid(fmt.Errorf("unknown --protocol %q: use one of %s", name, ProtocolNames()), "protocol")
}

// IsGRPC reports whether a protocol is carried by gRPC.
func IsGRPC(p wire.Protocol) bool { return p.Traits().Framing == wire.GRPCMessages }
