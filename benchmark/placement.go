package benchmark

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"tokenmeter/internal/config"
	"tokenmeter/internal/fleet"
	"tokenmeter/internal/fleet/kube"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/version"
)

// A placement is where the load comes from: addresses, pods or, with neither, this process.
type placement struct {
	addresses fleet.Addresses
	patience  time.Duration
	pods      *kube.Spec
}

func (p placement) size() int {
	if p.pods != nil {
		return p.pods.Workers
	}
	return len(p.addresses)
}

func (s *settings) resolvePlacement() error {
	spec, forPods := &s.spec, s.given.setFor("pods")
	switch size := max(len(spec.Workers), spec.Kubernetes); {
	case len(spec.Workers) > 0 && spec.Kubernetes > 0:
		return refuse("workers kubernetes", "--workers and --kubernetes both say where the load comes from: drop one of them")
	case size > meter.MaxWorkers:
		return refuse("workers kubernetes", "a run has at most %d workers", meter.MaxWorkers)
	case spec.Kubernetes > 0:
		return s.resolvePods()
	case len(forPods) > 0:
		return refuse(forPods[0], "--%s is for pods: add --kubernetes N", forPods[0])
	case size == 0 && spec.StartTimeout > 0:
		return refuse("start-timeout", "--start-timeout is for workers: add --workers or --kubernetes")
	}
	p := &s.placement
	p.patience = cmp.Or(spec.StartTimeout, 5*time.Second)
	for i, text := range spec.Workers {
		address, ok := workerAddress(text)
		if !ok {
			return refuse("workers", "--workers: number %d is not HOST or HOST:PORT, as in client-1:%d", i+1, fleet.Port)
		}
		if slices.Contains(p.addresses, address) {
			return refuse("workers", "--workers names %s twice: name each once", address)
		}
		p.addresses = append(p.addresses, address)
	}
	return nil
}

func (s *settings) resolvePods() error {
	spec := &s.spec
	if _, err := os.Stat(spec.Kubeconfig); spec.Kubeconfig != "" && err != nil {
		return refuse("kubeconfig", "--kubeconfig: %w; give the file that kubectl uses", err)
	}
	pods := kube.Spec{
		Workers: spec.Kubernetes, StartTimeout: cmp.Or(spec.StartTimeout, 2*time.Minute), Port: fleet.Port,
		Image: cmp.Or(spec.Image, "tokenmeter:"+strings.ReplaceAll(version.String(), "+", "-")), PullSecret: spec.ImagePullSecret,
		Kubeconfig: spec.Kubeconfig, Context: spec.KubeContext, Namespace: spec.Namespace,
		CPU: spec.WorkerCPU, Memory: spec.WorkerMemory, NodeSelector: map[string]string{}, Tolerations: spec.Tolerations,
	}
	for _, label := range spec.NodeSelector {
		key, value, found := strings.Cut(label, "=")
		if !found {
			return refuse("node-selector", "--node-selector takes labels as KEY=VALUE, as in pool=clients")
		}
		pods.NodeSelector[key] = value
	}
	// A pod that runs listens within moments, and one whose coordinator never comes must end.
	const toListen, toConnect = 30 * time.Second, 2 * time.Minute
	pods.Args = []string{"worker", "--listen", "127.0.0.1:" + strconv.Itoa(fleet.Port), "--once", "--wait", (pods.StartTimeout + toConnect).String()}
	s.placement = placement{pods: &pods, patience: toListen}
	return config.Invalid(pods.Validate(), s.given.setFor("pods")...)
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
	port := cmp.Or(u.Port(), strconv.Itoa(fleet.Port))
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(u.Hostname(), port), err == nil && number > 0
}
