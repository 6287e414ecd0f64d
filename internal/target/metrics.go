package target

import (
	"errors"
	"fmt"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/enginemetrics"
)

// LeastInterval keeps scraping from being load of its own.
const LeastInterval = 50 * time.Millisecond

// ParseMetricsURLs names a faulty URL by its place, since it may hold a secret.
func ParseMetricsURLs(what string, urls []string) ([]client.Endpoint, error) {
	var endpoints []client.Endpoint
	for i, url := range urls {
		endpoint, err := client.ParseEndpoint(url, Protocols())
		if err == nil && endpoint.GRPC {
			err = errors.New("metrics are served over HTTP: Triton's are usually at http://HOST:8002")
		}
		if err != nil {
			return nil, fmt.Errorf("%s number %d: %w", what, i+1, err)
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

// MetricNames returns the table of engines, with the names that a config file adds.
func MetricNames(engines config.Engines) (*enginemetrics.Table, error) {
	added := map[string]enginemetrics.Names{}
	for engine, quantities := range engines {
		added[engine] = enginemetrics.Names{}
		for quantity, sources := range quantities {
			added[engine][enginemetrics.Quantity(quantity)] = sources
		}
	}
	table, err := enginemetrics.NewTable(added)
	if err != nil {
		return nil, config.Invalid(fmt.Errorf("--config: %w", err))
	}
	return table, nil
}
