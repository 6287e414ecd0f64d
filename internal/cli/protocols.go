package cli

import (
	"fmt"
	"strings"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/tgi"
)

const (
	autoProtocol    = "auto"
	defaultProtocol = "openai-chat"
)

// protocols lists every protocol. A new one needs only its line here.
func protocols() []wire.Protocol {
	return []wire.Protocol{
		openai.Chat{},
		openai.Completions{},
		tgi.Protocol{},
	}
}

func protocolNames() string {
	names := []string{autoProtocol}
	for _, p := range protocols() {
		names = append(names, p.Traits().Name)
	}
	return strings.Join(names, ", ")
}

// protocolOfRoute returns the protocol whose route a path ends in, if any.
func protocolOfRoute(path string) (found wire.Protocol) {
	longest := 0
	for _, p := range protocols() {
		for _, route := range p.Traits().Routes {
			if strings.HasSuffix(path, route.Path) && len(route.Path) > longest {
				found, longest = p, len(route.Path)
			}
		}
	}
	return found
}

func protocolNamed(name string) (wire.Protocol, error) {
	for _, p := range protocols() {
		if p.Traits().Name == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("unknown --protocol %q: use one of %s", name, protocolNames())
}
