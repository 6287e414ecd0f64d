//go:build interop

package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/fleet/kube"
	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed/cluster"
)

// shortWait is long enough for a busy control plane to say what is wrong.
const shortWait = 8 * time.Second

func (n namespace) impatient(spec kube.Spec) kube.Spec {
	spec.StartTimeout = shortWait
	return spec
}

func (n namespace) refusePods() {
	n.t.Helper()
	n.do(http.MethodPost, "resourcequotas", cluster.Object{
		"metadata": cluster.Object{"name": "small"}, "spec": cluster.Object{"hard": cluster.Object{"requests.cpu": "500m"}},
	})
	n.await("the quota holds", func() bool { return n.only("resourcequotas").Get("status.used").Exists() })
}

func (n namespace) wantStartError(spec kube.Spec, phrases ...string) {
	n.t.Helper()
	job, err := kube.Start(n.t.Context(), spec, nil)
	if err == nil {
		job.Close()
		n.t.Fatal("the pods started")
	}
	n.t.Log(err)
	harness.WantText(n.t, err.Error(), phrases...)
	n.wantCleanedUp()
}

func TestEachMissingPermissionIsNamedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	for permission := range exampleRole(t) {
		if permission == "get pods/portforward" {
			continue // SPDY does without it
		}
		n := newNamespace(t, permission)
		n.wantStartError(n.spec(1), "the permission to "+permission+";", n.name, "kubernetes/rbac.yaml")
		if requests, err := started.Requests(n.name); err != nil || len(requests) > 0 {
			t.Errorf("without %s, it went on to %q (%v)", permission, requests, err)
		}
	}
}

func TestCrashingContainerIsQuoted(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	spec := n.spec(1)
	spec.Args = []string{"no-such-command"}
	// It may be seen running first, as on a real node.
	job, err := kube.Start(t.Context(), spec, nil)
	if err != nil {
		harness.WantText(t, err.Error(), "exited with code 2", "no-such-command", "--image")
	} else {
		n.await("the pod has ended", func() bool { return job.Fate(t.Context(), 0) != "" })
		harness.WantText(t, job.Fate(t.Context(), 0), "exited with code 2", "no-such-command")
		job.Close()
	}
	n.wantCleanedUp()
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	spec := n.spec(2)
	spec.CPU = "1000"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := kube.Start(ctx, spec, func(line string) {
		if strings.Contains(line, "Insufficient cpu") {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	n.wantCleanedUp()
}
