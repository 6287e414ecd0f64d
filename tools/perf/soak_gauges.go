//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A metricsPage has the value of each series, by its name and labels.
type metricsPage map[string]float64

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity") // a compressor would show in the server's heap
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s: %.200s", url, response.Status, body)
	}
	return body, err
}

func fetchMetrics(ctx context.Context, root string) (metricsPage, error) {
	text, err := fetch(ctx, root+"/metrics")
	if err != nil {
		return nil, err
	}
	page := metricsPage{}
	for line := range strings.Lines(string(text)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			if page[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, fmt.Errorf("read the proxy's metrics: %w", err)
			}
		}
	}
	// Read as zero, a missing gauge would pass for one that is back at its baseline.
	for _, name := range []string{goroutineGauge, fileGauge, heapGauge, inFlightGauge, collectionCounter} {
		if _, ok := page[name]; !ok {
			return nil, fmt.Errorf("the proxy's metrics lack %s", name)
		}
	}
	return page, nil
}

const (
	goroutineGauge    = "go_goroutines"
	fileGauge         = "process_open_fds"
	heapGauge         = "go_memstats_heap_alloc_bytes"
	inFlightGauge     = "tokenmeter_requests_in_flight"
	collectionCounter = "go_gc_duration_seconds_count"
)

// sum adds up the series of a name that have a label, which may be empty.
func (m metricsPage) sum(name, label string) (total int) {
	for series, value := range m {
		if rest, ok := strings.CutPrefix(series, name+"{"); ok && strings.Contains(rest, label) {
			total += int(value)
		}
	}
	return total
}

// idleMetrics waits, within reason, until the proxy has no more than so many goroutines. It returns
// a page whose gauges are the lowest over several collections, so that the heap is the live one.
func idleMetrics(ctx context.Context, root string, goroutines float64) (metricsPage, error) {
	lowest, err := fetchMetrics(ctx, root)
	for began := time.Now(); err == nil && lowest[goroutineGauge] > goroutines && time.Since(began) < soakPatience; {
		time.Sleep(100 * time.Millisecond)
		lowest, err = fetchMetrics(ctx, root)
	}
	if err != nil {
		return nil, err
	}
	// The garbage of our own scrapes brings the collections on. A pool lasts for two.
	const collections = 5
	for page := lowest; page[collectionCounter] < lowest[collectionCounter]+collections; {
		if page, err = fetchMetrics(ctx, root); err != nil {
			return nil, err
		}
		for _, gauge := range []string{goroutineGauge, fileGauge, heapGauge} {
			lowest[gauge] = math.Min(lowest[gauge], page[gauge])
		}
	}
	return lowest, nil
}
