package telemetry

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"strings"

	"tokenmeter/internal/scrub"
)

const (
	httpProtocol = "http/protobuf"
	grpcProtocol = "grpc"
	metricsPath  = "/v1/metrics"

	// Each of OTLP's variables comes in two forms, and the one for metrics wins.
	generalPrefix = "OTEL_EXPORTER_OTLP_"
	metricsPrefix = generalPrefix + "METRICS_"
)

// A collector is where metrics are pushed.
type collector struct {
	url      *url.URL
	protocol string
}

// findCollector returns nil if no endpoint is set. The exporters could read the endpoint
// themselves, but they take a missing or malformed one for localhost.
func findCollector(option string) (*collector, error) {
	origin, endpoint := "the OTLP endpoint", option
	if endpoint == "" {
		origin, endpoint = setting("ENDPOINT")
	}
	if endpoint == "" {
		return nil, nil
	}
	// No error quotes the endpoint, which may hold a secret.
	target, err := url.Parse(endpoint)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an http or https URL: write it as http://collector:4318", origin)
	}
	if target.User != nil || target.RawQuery != "" {
		return nil, fmt.Errorf("%s has a user or a query, which OTLP does not send: put credentials in %sHEADERS", origin, generalPrefix)
	}
	if origin != metricsPrefix+"ENDPOINT" && !strings.HasSuffix(target.Path, metricsPath) {
		target = target.JoinPath(metricsPath)
	}

	variable, protocol := setting("PROTOCOL")
	protocol = cmp.Or(strings.ToLower(protocol), httpProtocol)
	if protocol != httpProtocol && protocol != grpcProtocol {
		return nil, fmt.Errorf("%s is %q: use %s or %s", variable, protocol, httpProtocol, grpcProtocol)
	}
	return &collector{url: target, protocol: protocol}, nil
}

// setting returns the name and value of the variable that decides an OTLP setting.
func setting(suffix string) (variable, value string) {
	for _, variable = range []string{metricsPrefix + suffix, generalPrefix + suffix} {
		if value = strings.TrimSpace(os.Getenv(variable)); value != "" {
			break
		}
	}
	return variable, value
}

// secrets covers what an error might echo: the headers' values, and the URL's own path,
// where some vendors put a token.
func (c *collector) secrets() scrub.Secrets {
	secrets := []string{strings.Trim(strings.TrimSuffix(c.url.Path, metricsPath), "/")}
	_, headers := setting("HEADERS")
	for header := range strings.SplitSeq(headers, ",") {
		_, value, _ := strings.Cut(header, "=")
		if decoded, err := url.PathUnescape(value); err == nil {
			value = decoded
		}
		value = strings.TrimSpace(value)
		_, credentials, _ := strings.Cut(value, " ") // as after "Bearer"
		secrets = append(secrets, value, credentials)
	}
	return scrub.NewSecrets(secrets...)
}
