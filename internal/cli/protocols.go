package cli

import (
	"fmt"
	"slices"
	"strings"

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

const (
	autoProtocol    = "auto"
	defaultProtocol = "openai-chat"
	grpcProtocol    = "triton-grpc"
)

// protocols lists every protocol. A new one needs only its line here. Of two that share
// a route, the first is taken unless the engine is known to speak the other.
func protocols() []wire.Protocol {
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

func protocolNames() string {
	names := []string{autoProtocol}
	for _, p := range protocols() {
		names = append(names, p.Traits().Name)
	}
	return strings.Join(names, ", ")
}

func indexOfProtocol(among []wire.Protocol, name string) int {
	return slices.IndexFunc(among, func(p wire.Protocol) bool { return p.Traits().Name == name })
}

func protocolNamed(name string) (wire.Protocol, error) {
	all := protocols()
	if i := indexOfProtocol(all, name); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf("unknown --protocol %q: use one of %s", name, protocolNames())
}

func isGRPC(p wire.Protocol) bool { return p.Traits().Framing == wire.GRPCMessages }
