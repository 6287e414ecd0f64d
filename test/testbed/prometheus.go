package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

var prometheusReady = regexp.MustCompile(`(Server is ready) to receive web requests`)

// Prometheus is a running Prometheus server. The caller must Stop it.
type Prometheus struct {
	*Server
}

// StartPrometheus starts a Prometheus on loopback, installing it if need be. It scrapes
// each page, given by its URL under the name of its job. The first scrape comes some five
// seconds later; see AwaitScrape.
func StartPrometheus(ctx context.Context, interval time.Duration, pages map[string]string) (*Prometheus, error) {
	program, err := Environment{Name: "prometheus", Conda: []string{"prometheus=2.34.0=ha8f183a_0"}}.Install(ctx, "prometheus")
	if err != nil {
		return nil, err
	}
	config, err := prometheusConfig(interval, pages)
	if err != nil {
		return nil, err
	}
	server, err := withHome(func(home string) (*Server, error) { return startPrometheus(ctx, program, home, config) })
	if err != nil {
		return nil, err
	}
	return &Prometheus{server}, nil
}

func startPrometheus(ctx context.Context, program, dir string, config []byte) (*Server, error) {
	// It looks for this file, and keeps its data, in its working directory.
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), config, 0o600); err != nil {
		return nil, err
	}
	// Given port 0, Prometheus does not say which one it got.
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + ports[0]
	// Else it moves a scrape's timestamp onto its schedule.
	cmd := exec.Command(program, "--web.listen-address="+address, "--no-scrape.adjust-timestamps")
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	server, err := Start(ctx, cmd, prometheusReady)
	if err != nil {
		return nil, err
	}
	server.URL = "http://" + address
	return server, nil
}

// prometheusConfig writes JSON, which is also YAML.
func prometheusConfig(interval time.Duration, pages map[string]string) ([]byte, error) {
	type object = map[string]any
	var jobs []object
	for job, page := range pages {
		target, err := url.Parse(page)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", job, err)
		}
		jobs = append(jobs, object{
			"job_name": job, "metrics_path": target.Path,
			"static_configs": []object{{"targets": []string{target.Host}}},
		})
	}
	return json.Marshal(object{"global": object{"scrape_interval": PromDuration(interval)}, "scrape_configs": jobs})
}

// PromDuration writes a duration as Prometheus reads it, to the millisecond.
func PromDuration(d time.Duration) string { return fmt.Sprintf("%dms", d.Milliseconds()) }
