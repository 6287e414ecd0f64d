// Package tune finds the best settings of a server that it starts itself. space reads the command, search
// decides what to try, and process starts and stops it. This package measures each trial with benchmark
// and check, keeps the journal from which a tuning resumes, and puts the result into words.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"tokenmeter/benchmark"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/target"
	"tokenmeter/internal/tune/process"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/tune/space"
)

// A Spec says what to tune. Its own fields come only from flags, since Serve runs a program.
type Spec struct {
	Serve string
	Sets  []string
	// URL may have {port}. It is that port on loopback if it is empty.
	URL string
	// Workload is what to send, the goal and the budget. Its Out is the tuning's folder.
	Workload benchmark.Spec
	// GPUs and Cost are in the form that [space.Space.ParseAmount] reads.
	GPUs, Cost string
}

// Options say how a tuning fits into the program around it. Any may be left out.
type Options struct {
	// Runs is where its folder is made, if the Spec names none.
	Runs    string
	Environ []string
	// Note is never called between Follow and its stop, which may be nil.
	Note     func(line string)
	Follow   func(progress func() Progress) (stop func())
	Download func(benchmark.Download)
}

// A Tuning is a Spec that has been checked. Nothing has been started or written.
type Tuning struct {
	spec    Spec
	options Options
	space   *space.Space
	plan    search.Plan
	// minimize names the latency to lower, as rank's axes do, and axis is that one.
	minimize string
	axis     rank.Axis
	// gpus and cost are nil where they are not known.
	gpus, cost space.Amount
	// per is what the capacity is divided by, where settings differ in that.
	per      rank.Basis
	identity identity
	dir      string
}

const portHole = "{" + space.Port + "}"

func refuse(key, format string, args ...any) error {
	return config.Invalid(fmt.Errorf(format, args...), key)
}

// New refuses all that can be known to be wrong without a server.
func New(ctx context.Context, spec Spec, options Options) (t *Tuning, err error) {
	if spec.Serve == "" {
		return nil, refuse("serve", "tune needs the command that starts the server, as in --serve 'vllm serve MODEL'")
	}
	if options.Note == nil {
		options.Note = func(string) {}
	}
	t = &Tuning{spec: spec, options: options}
	if t.space, err = space.New(spec.Serve, spec.Sets, options.Environ, spec.URL == ""); err != nil {
		return nil, err
	}
	w := &t.spec.Workload
	t.plan, t.minimize = search.Plan{Dimensions: t.space.Dimensions(), Grid: w.Grid, Budget: w.Budget, Max: w.Max}, w.Minimize
	w.Grid, w.Budget, w.Minimize = false, 0, "" // they are no part of a trial's run
	for _, step := range []func() error{t.resolveURL, t.vetCommand, t.resolveGoal, t.resolvePrice, func() error { return t.inspect(ctx) }, t.identify} {
		if err := step(); err != nil {
			return nil, t.masked(err)
		}
	}
	return t, nil
}

// masked keeps an error's exit code.
func (t *Tuning) masked(err error) error {
	if hidden := t.space.Secrets.Hide(err.Error()); hidden != err.Error() {
		return refuse("serve", "%s", hidden)
	}
	return err
}

func (t *Tuning) resolveURL() error {
	switch hasPort, fixed := t.space.Uses(space.Port), t.space.FixedPort(); {
	case t.spec.URL != "" && hasPort != strings.Contains(t.spec.URL, portHole):
		return refuse("url", "{port} must be in both the URL and --serve, or in neither")
	case t.spec.URL != "":
	case hasPort:
		t.spec.URL = "http://127.0.0.1:" + portHole
	case fixed > 0:
		t.spec.URL = "http://127.0.0.1:" + strconv.Itoa(fixed)
	default:
		return refuse("serve", "--serve does not say where the server listens: write {port} in it, as in --port {port} or -p {port}:8000, "+
			"or give the server's URL as the argument")
	}
	_, _, err := t.endpoint(1)
	return config.Invalid(err, "url")
}

// endpoint returns the server's URL, and the address that must be free before it starts.
func (t *Tuning) endpoint(port int) (full, address string, err error) {
	full = strings.ReplaceAll(t.spec.URL, portHole, strconv.Itoa(port))
	parsed, err := target.ParseURL(full)
	if err != nil {
		return "", "", err
	}
	host := url.URL{Host: parsed.Address()}
	return full, net.JoinHostPort(host.Hostname(), host.Port()), nil
}

func (t *Tuning) vetCommand() error {
	start := t.plan.Start()
	for d, setting := range t.space.Settings {
		for value := range setting.Values {
			point := slices.Clone(start)
			point[d] = value
			err := process.Vet(t.space.Launch(point, 1))
			if _, missing := errors.AsType[*exec.Error](err); missing && t.spec.Workload.DryRun { // the plan may be for another machine
				t.options.Note(t.space.Secrets.Quote("On this machine it could not start: " + err.Error()))
				return nil
			} else if err != nil {
				return refuse("serve", "--serve: %w", err)
			}
		}
	}
	return nil
}

func (t *Tuning) resolveGoal() (err error) {
	w := &t.spec.Workload
	// A run's own config.yaml may serve as the workload, and names the server that it measured.
	w.URL, w.ReplicaURLs = "", nil
	loaded := len(w.Concurrency)+len(w.Rate) > 0
	switch {
	case w.Stages() > 1, len(w.Depth) > 0:
		return refuse("concurrency", "tune compares settings on one workload: give one value to each flag, with no depth and no repeat")
	case w.Against != "":
		return refuse("against", "tune compares the servers that it starts: drop against from the config file")
	case len(w.Workers) > 0, w.Kubernetes > 0:
		return refuse("workers", "tune sends the load from this machine: drop workers and kubernetes from the config file")
	case w.MaxTotalTokens > 0:
		return refuse("max-total-tokens", "a cap on tokens would cut trials short: drop max-total-tokens, and bound the time with --budget")
	case w.Dataset == "-", slices.ContainsFunc(w.Classes, func(c benchmark.Class) bool { return c.Dataset == "-" }):
		return refuse("dataset", "tune reads the dataset once for each trial: give a file in place of -")
	case !loaded && w.SLO == "" && t.minimize == "":
		return refuse("slo", "tune needs a goal: --slo 'ttft<500ms,tpot<50ms' for the most load within those objectives, "+
			"or -c N or --rate R for the lowest latency at that load")
	case !loaded && t.minimize == "":
		w.Mode = benchmark.Capacity
		return nil
	case !loaded && w.Dataset == "":
		return refuse("minimize", "--minimize needs the load at which to lower that latency: add -c N or --rate R, or a trace with --dataset")
	case w.By != "" || w.Max > 0 || w.Precision > 0 || w.MaxProbes > 0 || w.TargetRate > 0:
		return refuse("by", "with -c, --rate or --minimize the goal is the latency at one load: drop those, or the flags of a search for a capacity")
	}
	w.Mode, t.plan.Latency = benchmark.Bench, true
	if t.axis, err = rank.ParseAxis(cmp.Or(t.minimize, "e2e.mean")); err != nil || t.axis.Speed {
		return refuse("minimize", "--minimize takes ttft, tpot or e2e, with .p50, .p90, .p95, .p99 or .mean")
	}
	if t.axis.Metric != meter.E2E && w.NoStream {
		return refuse("minimize", "only e2e can be measured with --no-stream: drop that, or --minimize")
	}
	return nil
}

func (t *Tuning) resolvePrice() (err error) {
	w := &t.spec.Workload
	constant := func(number float64) space.Amount { return func(search.Point) float64 { return number } }
	switch {
	case t.spec.GPUs != "":
		if t.gpus, err = t.space.ParseAmount(t.spec.GPUs); err != nil {
			return refuse("gpu-count", "--gpu-count: %w", err)
		}
	case t.varies(t.space.GPUs), w.GPUCount == 0 && t.space.GPUs(t.plan.Start()) > 0:
		t.gpus = func(point search.Point) float64 { return max(t.space.GPUs(point), 1) }
	case w.GPUCount > 0:
		t.gpus = constant(float64(w.GPUCount))
	}
	if t.gpus != nil && t.anyPoint(func(point search.Point) bool { return t.gpus(point) != math.Trunc(t.gpus(point)) }) {
		return refuse("gpu-count", "--gpu-count must give whole numbers; for a share of a GPU, use --cost-per-hour")
	}
	if t.spec.Cost != "" {
		if t.cost, err = t.space.ParseAmount(t.spec.Cost); err != nil {
			return refuse("cost-per-hour", "--cost-per-hour: %w", err)
		}
	} else if w.CostPerHour > 0 {
		t.cost = constant(w.CostPerHour)
	}
	switch {
	case t.varies(t.cost):
		t.plan.Price, t.per = t.cost, rank.PerCost
	case t.cost != nil && t.varies(t.gpus):
		return refuse("cost-per-hour", "the settings differ in their GPUs, so one cost cannot be that of them all: write it as a product, as in '{tp}*2.5'")
	case t.varies(t.gpus):
		t.plan.Price, t.per = t.gpus, rank.PerGPU
	}
	if t.plan.Latency {
		t.per = ""
	}
	return nil
}

func (t *Tuning) anyPoint(is func(search.Point) bool) bool {
	for point := range t.plan.Points() {
		if is(point) {
			return true
		}
	}
	return false
}

// varies looks along each setting, which is enough for a product.
func (t *Tuning) varies(amount space.Amount) bool {
	for d, setting := range t.space.Settings {
		for value := range setting.Values {
			point := t.plan.Start()
			if point[d] = value; amount != nil && amount(point) != amount(t.plan.Start()) {
				return true
			}
		}
	}
	return false
}

// inspect opens the datasets too, so that a fault in one is not found behind a server that took minutes to start.
func (t *Tuning) inspect(ctx context.Context) error {
	options := benchmark.Options{Download: t.options.Download, Note: func(line string) { t.options.Note(t.space.Secrets.Hide(line)) }}
	unit, precision, err := benchmark.Inspect(ctx, t.workload(t.plan.Start(), 1), options)
	t.plan.Streams, t.plan.Precision = unit == meter.ByConcurrency, precision
	return err
}

// workload is the Spec for the server of a point.
func (t *Tuning) workload(point search.Point, port int) benchmark.Spec {
	const longestLabel = 200 // bytes
	w := t.spec.Workload
	w.URL, _, _ = t.endpoint(port) // resolveURL has parsed it
	w.Out, w.JSON, w.DryRun = "", false, false
	w.APIKey = cmp.Or(w.APIKey, t.space.APIKey(point))
	w.MetricsURLs = slices.Clone(w.MetricsURLs)
	for i, page := range w.MetricsURLs {
		w.MetricsURLs[i] = strings.ReplaceAll(page, portHole, strconv.Itoa(port))
	}
	// A short probe needs enough samples for a diagnosis.
	w.MetricsInterval = cmp.Or(w.MetricsInterval, 500*time.Millisecond)
	if t.gpus != nil {
		w.GPUCount = int(t.gpus(point))
	}
	if t.cost != nil {
		w.CostPerHour = t.cost(point)
	}
	labels := []string{"name=" + t.space.Name(point)}
	for d, setting := range t.space.Settings {
		if setting.Name != "name" {
			labels = append(labels, setting.Name+"="+t.space.Shown(d, point[d]))
		}
	}
	key := func(label string) string { return label[:strings.Index(label+"=", "=")] }
	w.Labels = slices.DeleteFunc(slices.Clone(w.Labels), func(own string) bool {
		return slices.ContainsFunc(labels, func(label string) bool { return key(label) == key(own) })
	})
	for _, label := range labels {
		w.Labels = append(w.Labels, strings.ToValidUTF8(label[:min(len(label), longestLabel)], ""))
	}
	return w
}
