package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/fleet"
	"tokenmeter/internal/kube"
	"tokenmeter/internal/meter"
)

// fleetFlags say which machines send the load.
type fleetFlags struct {
	workers []string
	pods    kube.Spec
	labels  []string
}

func (f *fleetFlags) add(flags *pflag.FlagSet) {
	p := &f.pods
	flags.StringSliceVar(&f.workers, "workers", nil, "send the load from this `LIST` of HOST[:PORT], where tokenmeter worker runs")
	flags.Var((*countValue)(&p.Workers), "kubernetes", "or from this many pods, which are made for the run")
	durationFlag(flags, &p.StartTimeout, "start-timeout", "", 0, "how long the workers may take to start (default 5s, and 2m for pods)")
	flags.StringVar(&p.Image, "image", "", "the pods' `IMAGE`, of this version (default tokenmeter:VERSION)")
	flags.StringVar(&p.PullSecret, "image-pull-secret", "", "the `NAME` of the Secret to pull it with")
	flags.StringVar(&p.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default as kubectl finds it)")
	flags.StringVar(&p.Context, "kube-context", "", "the `NAME` of the context in it (default the current one)")
	flags.StringVar(&p.Namespace, "namespace", "", "the pods' `NAMESPACE` (default the context's)")
	flags.StringVar(&p.CPU, "worker-cpu", "", "the `CORES` that each pod requests")
	flags.StringVar(&p.Memory, "worker-memory", "", "the `MEMORY` of each pod, as in 2Gi")
	flags.StringSliceVar(&f.labels, "node-selector", nil, "run only on nodes with these labels, as `KEY=VALUE,...`")
	flags.StringArrayVar(&p.Tolerations, "toleration", nil, "tolerate a taint, as `KEY[=VALUE][:EFFECT]`; repeatable")
}

// choosesMachines reports whether a flag says where the user's keys and credentials go, which a
// config file, being perhaps someone else's, may not.
func choosesMachines(flag string) bool {
	return slices.Contains([]string{"workers", "kubernetes", "image", "kubeconfig", "kube-context", "namespace"}, flag)
}

// A placement is where the load comes from: addresses, pods or, with neither, this process.
type placement struct {
	addresses fleet.Addresses
	token     string // of the addresses
	patience  time.Duration
	pods      *kube.Spec
}

func (p placement) size() int {
	if p.pods != nil {
		return p.pods.Workers
	}
	return len(p.addresses)
}

func (f *fleetFlags) resolve(flags *pflag.FlagSet, dryRun bool) (p placement, err error) {
	forPods := firstGiven(flags, "image", "image-pull-secret", "kubeconfig", "kube-context", "namespace",
		"worker-cpu", "worker-memory", "node-selector", "toleration")
	switch size := max(len(f.workers), f.pods.Workers); {
	case flags.Changed("workers") && flags.Changed("kubernetes"):
		return p, errors.New("--workers and --kubernetes both say where the load comes from: drop one of them")
	case size > meter.MaxWorkers:
		return p, fmt.Errorf("a run has at most %d workers", meter.MaxWorkers)
	case f.pods.Workers > 0:
		return f.resolvePods()
	case forPods != "":
		return p, fmt.Errorf("%s is for pods: add --kubernetes N", forPods)
	case size == 0 && (flags.Changed("workers") || flags.Changed("kubernetes")):
		return p, errors.New("there is no worker to send the load: name at least one, or drop the flag")
	case size == 0 && flags.Changed("start-timeout"):
		return p, errors.New("--start-timeout is for workers: add --workers or --kubernetes")
	case size == 0:
		return p, nil
	}

	for i, text := range f.workers {
		address, ok := workerAddress(text)
		if !ok {
			return p, fmt.Errorf("--workers: number %d is not HOST or HOST:PORT, as in client-1:%d", i+1, workerPort)
		}
		if slices.Contains(p.addresses, address) {
			return p, fmt.Errorf("--workers names %s twice: name each once", address)
		}
		p.addresses = append(p.addresses, address)
	}
	if p.patience = cmp.Or(f.pods.StartTimeout, 5*time.Second); dryRun {
		return placement{}, nil // the request is the same from anywhere
	}
	p.token, err = workerToken()
	return p, err
}

func (f *fleetFlags) resolvePods() (placement, error) {
	pods := f.pods
	if _, err := os.Stat(pods.Kubeconfig); pods.Kubeconfig != "" && err != nil {
		return placement{}, fmt.Errorf("--kubeconfig: %w; give the file that kubectl uses", err)
	}
	pods.NodeSelector = map[string]string{}
	for _, label := range f.labels {
		key, value, found := strings.Cut(label, "=")
		if pods.NodeSelector[key] = value; !found {
			return placement{}, errors.New("--node-selector takes labels as KEY=VALUE, as in pool=clients")
		}
	}
	pods.Image = cmp.Or(pods.Image, "tokenmeter:"+strings.ReplaceAll(version(), "+", "-"))
	pods.StartTimeout, pods.Port = cmp.Or(pods.StartTimeout, 2*time.Minute), workerPort
	// A pod that runs listens within moments, and one whose coordinator never comes must end.
	const toListen, toConnect = 30 * time.Second, 2 * time.Minute
	pods.Args = []string{"worker", "--listen", "127.0.0.1:" + strconv.Itoa(workerPort), "--once", "--wait", (pods.StartTimeout + toConnect).String()}
	return placement{pods: &pods, patience: toListen}, pods.Validate()
}

// workerAddress takes a host, a host and port, or the URL that a worker prints.
func workerAddress(text string) (address string, ok bool) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Hostname() == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		return "", false
	}
	port := cmp.Or(u.Port(), strconv.Itoa(workerPort))
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(u.Hostname(), port), err == nil && number > 0
}
