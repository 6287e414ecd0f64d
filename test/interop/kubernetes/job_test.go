//go:build interop

package kubernetes

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"tokenmeter/internal/fleet/kube"
	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed/cluster"
)

const secretValue = "s3cret-for-the-pods"

// spec runs sim, which answers any client, in place of a worker.
func (n namespace) spec(workers int) kube.Spec {
	return kube.Spec{
		Workers: workers, Kubeconfig: n.kubeconfig, Image: cluster.Image,
		Args: []string{"sim", "--listen", "127.0.0.1:7790"}, Port: 7790,
		Secrets: map[string]string{"TOKENMETER_WORKER_TOKEN": secretValue}, StartTimeout: patience,
	}
}

// start returns once every pod answers.
func (n namespace) start(spec kube.Spec) *kube.Job {
	n.t.Helper()
	job, err := kube.Start(n.t.Context(), spec, nil)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { job.Close() })
	for index := range spec.Workers {
		n.await("the pod answers", func() bool { return askModels(n.t.Context(), job, index) == nil })
	}
	return job
}

func askModels(ctx context.Context, job *kube.Job, index int) error {
	client := http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return job.Dial(ctx, index) },
	}}
	response, err := client.Get("http://pod.invalid/v1/models")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(body), `"data"`) {
		err = fmt.Errorf("sim answered %s", body)
	}
	return err
}

func TestPodsAreSpreadReachedAndRemoved(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	job := n.start(n.spec(3))

	var streams errgroup.Group
	for i := range 24 {
		streams.Go(func() error { return askModels(t.Context(), job, i%3) })
	}
	if err := streams.Wait(); err != nil {
		t.Error(err)
	}
	nodes := map[string]bool{}
	for index := range 3 {
		pod := n.do(http.MethodGet, "pods/"+job.Name(index), nil)
		nodes[pod.Get("spec.nodeName").Str] = true
		if got := pod.Get(`metadata.annotations.batch\.kubernetes\.io/job-completion-index`).Int(); got != int64(index) {
			t.Errorf("pod %d has the index %d", index, got)
		}
	}
	if len(nodes) != 3 {
		t.Errorf("three pods ran on the nodes %v", nodes)
	}
	if deadline := n.only("jobs").Get("spec.activeDeadlineSeconds"); deadline.Exists() {
		t.Errorf("the run would be ended after %v s", deadline)
	}
	if err := job.Close(); err != nil {
		t.Error(err)
	}
	n.wantCleanedUp()
}

func TestSelectorAndTolerationPlaceThePods(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	spec := n.spec(1)
	spec.NodeSelector, spec.Tolerations = map[string]string{"pool": "load"}, []string{"dedicated=load:NoSchedule"}
	n.start(spec)
	if node := n.only("pods").Get("spec.nodeName").Str; node != cluster.ReservedNode {
		t.Errorf("the pod ran on %s", node)
	}
}

func TestClosedPortIsNamed(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	spec := n.spec(1)
	spec.Port++
	job, err := kube.Start(t.Context(), spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer job.Close()
	conn, err := job.Dial(t.Context(), 0)
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	harness.WantText(t, fmt.Sprint(err), "connection refused")
}

func TestLostPodsAreNotReplacedAndTakeNoOtherWithThem(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	job := n.start(n.spec(4))

	n.do(http.MethodDelete, "pods/"+job.Name(0), nil)
	n.do(http.MethodDelete, "pods/"+job.Name(1)+"?gracePeriodSeconds=0", nil)
	n.do(http.MethodPost, "pods/"+job.Name(2)+"/eviction", cluster.Object{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": cluster.Object{"name": job.Name(2)},
	})
	// An evicted pod that has been removed can no longer be told from a deleted one.
	if fate := job.Fate(t.Context(), 2); !strings.HasPrefix(fate, "its pod was evicted") && fate != "its pod was deleted" {
		t.Errorf("the evicted pod %q", fate)
	}
	n.await("the controller has counted all three", func() bool {
		status := n.only("jobs").Get("status")
		return status.Get("failed").Int()+status.Get("succeeded").Int() == 3
	})
	for index, want := range map[int]string{0: "its pod was deleted", 1: "its pod was deleted", 3: ""} {
		if fate := job.Fate(t.Context(), index); fate != want {
			t.Errorf("the fate of pod %d is %q, want %q", index, fate, want)
		}
	}
	if err := askModels(t.Context(), job, 3); err != nil {
		t.Errorf("the last pod: %v", err)
	}
	harness.WantText(t, fmt.Sprint(askModels(t.Context(), job, 1)), job.Name(1), "not found")

	// A replacement would come after a back-off, but the Job could not end without it.
	n.do(http.MethodDelete, "pods/"+job.Name(3), nil)
	n.await("the Job has ended", func() bool {
		return n.only("jobs").Get(`status.conditions.#(type=="Failed")`).Exists() || n.only("jobs").Get("status.completionTime").Exists()
	})
	if created := n.podsCreated(); created != 4 {
		t.Errorf("%d pods were created for 4 workers", created)
	}
}

// The audit log shows that the Role holds nothing to spare.
func TestEveryPermissionOfTheRoleIsUsed(t *testing.T) {
	t.Parallel()
	used := map[string]bool{}
	record := func(n namespace) []string {
		requests, err := started.Requests(n.name)
		if err != nil {
			t.Fatal(err)
		}
		for _, request := range requests {
			used[request] = true
		}
		return requests
	}

	n := newNamespace(t)
	n.start(n.spec(1)).Close()
	if requests := record(n); slices.Contains(requests, "create pods/portforward") {
		t.Errorf("SPDY was used where a WebSocket would do: %q", requests)
	}
	n = newNamespace(t, "get pods/portforward")
	n.start(n.spec(1)).Close()
	record(n)
	n = newNamespace(t)
	n.refusePods()
	n.wantStartError(n.impatient(n.spec(1)), "refuses to create the pods", "exceeded quota: small", "--worker-cpu")
	record(n)

	if diff := cmp.Diff(slices.Sorted(maps.Keys(exampleRole(t))), slices.Sorted(maps.Keys(used))); diff != "" {
		t.Errorf("permissions (-in the Role +used):\n%s", diff)
	}
}
