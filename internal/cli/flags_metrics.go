package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/vitals"
)

// leastInterval keeps scraping from being load of its own.
const leastInterval = 50 * time.Millisecond

// metricsFlags say which engines' metrics a run follows.
type metricsFlags struct {
	urls     []string
	off      bool
	interval time.Duration
	gpus     []string
}

func (f *metricsFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.urls, "metrics-url", nil, "also scrape this `URL`, such as a replica's or the DCGM exporter's; repeatable")
	flags.BoolVar(&f.off, "no-metrics", false, "do not scrape the server's own metrics")
	durationFlag(flags, &f.interval, "metrics-interval", "", time.Second, "the mean time between scrapes")
	flags.StringSliceVar(&f.gpus, "gpus", nil, "count only these GPUs, by a `LIST` of indexes or UUIDs (default all that are exposed)")
}

func (f *metricsFlags) resolve() ([]client.Endpoint, error) {
	if f.interval < leastInterval {
		return nil, fmt.Errorf("--metrics-interval must be at least %s", leastInterval)
	}
	if len(f.urls) >= meter.MaxSources {
		return nil, fmt.Errorf("--metrics-url is given %d times, and the limit is %d", len(f.urls), meter.MaxSources-1)
	}
	return metricsEndpoints("--metrics-url", f.urls)
}

// metricsEndpoints names a faulty URL by its place, since it may hold a secret.
func metricsEndpoints(what string, urls []string) ([]client.Endpoint, error) {
	var endpoints []client.Endpoint
	for i, url := range urls {
		endpoint, err := client.ParseEndpoint(url, protocols())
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

// metricNames returns the table of engines, with the names that a config file adds.
func metricNames(file config.File) (*vitals.Table, error) {
	added := map[string]vitals.Names{}
	for engine, quantities := range file.Engines {
		added[engine] = vitals.Names{}
		for quantity, sources := range quantities {
			added[engine][vitals.Quantity(quantity)] = sources
		}
	}
	table, err := vitals.NewTable(added)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	return table, nil
}
