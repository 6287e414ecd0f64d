package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tokenmeter/internal/config"
	"tokenmeter/internal/target"
)

// A Baseline is a server to compare another with. What it leaves out is as for the other, except
// that a key or a header never goes to a second host.
type Baseline struct {
	URL, Model, APIKey string
	Headers            []string
}

// targets returns the server's, and then any baseline's. The caller must close them, even beside an error.
func (s *Spec) targets() ([]*target.Target, error) {
	toServer, toBaseline, err := s.connections()
	if err != nil {
		return nil, err
	}
	server, err := target.New(toServer)
	if err != nil {
		return nil, err
	}
	if s.Against.URL == "" {
		return []*target.Target{server}, nil
	}
	baseline, err := target.New(toBaseline)
	if err != nil {
		return []*target.Target{server}, blameBaseline(err)
	}
	return []*target.Target{server, baseline}, nil
}

// connections says how to reach the server, and the baseline if there is one.
func (s *Spec) connections() (server, baseline target.Config, _ error) {
	server, b := s.Server, s.Against
	server.Secrets = slices.Concat(server.Secrets, target.ExtraSecrets(s.extra))
	ownAccess := b.APIKey != "" || len(b.Headers) > 0
	if b.URL == "" {
		if b.Model != "" || ownAccess {
			return server, baseline, config.Invalid(errors.New("a flag for the baseline needs --against URL, which may be the server's own"), "against")
		}
		return server, baseline, nil
	}
	here, err := target.ParseURL(server.URL)
	if err != nil {
		return server, baseline, err
	}
	there, err := target.ParseURL(b.URL)
	if err != nil {
		return server, baseline, fmt.Errorf("--against: %w", err)
	}
	apart := !here.SameHost(there)
	if apart {
		if server.Untrusted, err = target.Apart(s.extra); err != nil {
			return server, baseline, err
		}
	}
	baseline = server
	baseline.URL, baseline.Model = b.URL, cmp.Or(b.Model, there.Model, server.Model)
	if apart || ownAccess {
		baseline.APIKey, baseline.Headers = b.APIKey, b.Headers
	}
	if there.Protocols != nil || there.GRPC != here.GRPC {
		baseline.Protocol, baseline.Route = "", ""
	}
	return server, baseline, nil
}

// blameBaseline corrects the advice in an error, which names the server's flags.
func blameBaseline(err error) error {
	return fmt.Errorf("--against: %w\nFor the baseline, use --against-api-key, --against-header and --against-model in place of --api-key, -H and -m", err)
}
