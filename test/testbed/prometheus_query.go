package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// A Series is one element of a query's result.
type Series struct {
	Labels map[string]string
	Value  float64
}

// Query evaluates a PromQL expression, which must give an instant vector, as of a time.
func (p *Prometheus) Query(ctx context.Context, expression string, at time.Time) ([]Series, error) {
	var data struct {
		Result []struct {
			Metric map[string]string
			Value  [2]any // the time, and the value as text, since it may be NaN
		}
	}
	parameters := url.Values{"query": {expression}, "time": {at.Format(time.RFC3339Nano)}}
	if err := p.get(ctx, "query?"+parameters.Encode(), &data); err != nil {
		return nil, fmt.Errorf("query %s: %w", expression, err)
	}
	series := make([]Series, len(data.Result))
	for i, result := range data.Result {
		series[i].Labels = result.Metric
		if _, err := fmt.Sscan(fmt.Sprint(result.Value[1]), &series[i].Value); err != nil {
			return nil, fmt.Errorf("query %s: %w", expression, err)
		}
	}
	return series, nil
}

// AwaitScrape waits until Prometheus has stored a page of the job's that it asked for
// after this call began, and returns the time of that page's samples. If none comes, the
// error has Prometheus's own reason, such as a line that it cannot parse.
func (p *Prometheus) AwaitScrape(ctx context.Context, job string) (time.Time, error) {
	const patience = 30 * time.Second
	began := time.Now()
	for {
		var data struct {
			ActiveTargets []struct {
				ScrapePool, Health, LastError string
				LastScrape                    time.Time
			}
		}
		if err := p.get(ctx, "targets?state=active", &data); err != nil {
			return time.Time{}, err
		}
		problem := "it was not scraped"
		for _, target := range data.ActiveTargets {
			if target.ScrapePool != job {
				continue
			}
			problem = target.Health + " " + target.LastError
			if target.Health == "up" && target.LastScrape.After(began) {
				// A target's health changes a moment before its samples can be queried.
				stored, err := p.Query(ctx, fmt.Sprintf("count_over_time(up{job=%q}[1ms])", job), target.LastScrape)
				if err != nil || len(stored) > 0 {
					return target.LastScrape.Truncate(time.Millisecond), err
				}
			}
		}
		if time.Since(began) > patience {
			return time.Time{}, fmt.Errorf("wait for Prometheus to scrape %s: %s", job, problem)
		}
		time.Sleep(pollInterval)
	}
}

func (p *Prometheus) get(ctx context.Context, route string, data any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+"/api/v1/"+route, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return fmt.Errorf("read Prometheus's answer (%s): %w", response.Status, err)
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	return nil
}
