package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/client"
	"tokenmeter/internal/wire"
)

// requestFlags say what each request asks for.
type requestFlags struct {
	protocol      string
	model         string
	route         string
	noStream      bool
	noForceLength bool
	dryRun        bool
	extra         []string
	timeout       time.Duration
}

func (f *requestFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.protocol, "protocol", autoProtocol, "the `NAME` of the protocol: "+protocolNames())
	flags.StringVarP(&f.model, "model", "m", "", "the model's `NAME` (default the server's only one)")
	flags.BoolVar(&f.noStream, "no-stream", false, "ask for whole answers, which have no TTFT or TPOT")
	flags.BoolVar(&f.noForceLength, "no-force-length", false, "never send ignore_eos or min_tokens, so that answers may end early")
	flags.StringArrayVar(&f.extra, "extra", nil, "add `KEY=VALUE` to the body, or as a tensor; dots nest, and the value may be JSON; repeatable")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the first request, secrets masked, and send no load")
	flags.StringVar(&f.route, "route", "", "post to this `PATH` instead of the protocol's own")
	durationFlag(flags, &f.timeout, "timeout", "", 10*time.Minute, "the longest that one request may take")
}

// resolve returns the extra fields.
func (f *requestFlags) resolve() (wire.Extra, error) {
	if f.timeout == 0 {
		return nil, errors.New("--timeout must be above zero, as in --timeout 2m")
	}
	if f.route != "" && (!strings.HasPrefix(f.route, "/") || strings.ContainsAny(f.route, "?#")) {
		return nil, errors.New("--route must be a path that starts with /; put a query in the URL")
	}
	if err := client.CheckRoute(f.route); err != nil {
		return nil, fmt.Errorf("--route: %w", err)
	}
	var extra wire.Extra
	for i, text := range f.extra {
		field, err := wire.ParseField(text)
		if err != nil {
			return nil, fmt.Errorf("--extra number %d: %w", i+1, err)
		}
		extra = append(extra, field)
	}
	return extra, nil
}

// aim returns the protocols and the model that the URL and the flags point to, if any.
// It marks the endpoint as one for gRPC where only the flag says so.
func (f *requestFlags) aim(endpoint *client.Endpoint) (candidates []wire.Protocol, model string, err error) {
	ofRoute := wire.MatchRoute(f.route, protocols())
	ofURL := cmp.Or(ofRoute.Model, endpoint.Model)
	if f.model != "" && ofURL != "" && ofURL != f.model && !strings.HasPrefix(ofURL, f.model+"/") {
		return nil, "", errors.New("the route names one model and -m another: drop one of them")
	}
	model = cmp.Or(ofURL, f.model)

	name := f.protocol
	switch {
	case name == autoProtocol && endpoint.GRPC:
		name = grpcProtocol
	case name == autoProtocol && endpoint.Protocols != nil:
		return endpoint.Protocols, model, nil
	case name == autoProtocol:
		return ofRoute.Protocols, model, nil
	}
	protocol, err := protocolNamed(name)
	switch {
	case err != nil:
		return nil, "", err
	case endpoint.GRPC && !isGRPC(protocol):
		return nil, "", fmt.Errorf("the URL's scheme is for gRPC, but --protocol is %s: use http or https, or drop the flag", name)
	case endpoint.Protocols != nil && indexOfProtocol(endpoint.Protocols, name) < 0:
		return nil, "", fmt.Errorf("the URL names a route of %s, but the protocol is %s: drop the route, or choose the other",
			endpoint.Protocols[0].Traits().Name, name)
	}
	endpoint.GRPC = isGRPC(protocol)
	return []wire.Protocol{protocol}, model, nil
}
