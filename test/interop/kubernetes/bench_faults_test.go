//go:build interop

package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
	"tokenmeter/test/testbed/cluster"
)

// A coordinator is a bench that goes on until something stops it.
type coordinator struct {
	*testbed.Server
	t   *testing.T
	dir string
}

// launch returns once the output matches ready.
func (n namespace) launch(ready string, workers int, url string, flags ...string) coordinator {
	n.t.Helper()
	cmd := exec.Command(harness.Binary(), append([]string{"bench", url, "-d", "10m", "--warmup", "0", "--rate", "30", "--output-tokens", "8"}, n.onPods(workers, flags...)...)...)
	cmd.Dir = n.t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "AWS_EC2_METADATA_DISABLED=true"}
	process, err := testbed.Start(n.t.Context(), cmd, regexp.MustCompile("("+ready+")"))
	harness.Serve(n.t, process, err)
	return coordinator{process, n.t, cmd.Dir}
}

// startBench returns once records of every worker are on disk.
func (n namespace) startBench(workers int, url string, flags ...string) coordinator {
	n.t.Helper()
	c := n.launch("created the Job", workers, url, flags...)
	n.await("every worker has sent", func() bool { return c.folder() != "" && len(sentByWorker(n.t, c.folder())) >= workers })
	return c
}

// folder is empty until the run has begun.
func (c coordinator) folder() string {
	found, _ := filepath.Glob(filepath.Join(c.dir, "tokenmeter-runs", "*", "records.jsonl"))
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[0])
}

func (c coordinator) stage() harness.Stage {
	c.t.Helper()
	return harness.OnlyStage(c.t, harness.Tokenmeter(c.t, "report", c.folder(), "--format", "json").Stdout)
}

func (c coordinator) signal(signal os.Signal) {
	c.t.Helper()
	if err := c.Signal(signal); err != nil {
		c.t.Fatal(err)
	}
}

func (c coordinator) wantExit(code int) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	err := c.Wait(ctx)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() == code || err == nil && code == 0 {
		return
	}
	c.t.Fatalf("want exit code %d, got: %v", code, err)
}

func TestCtrlCDeletesTheJobAndTheSecret(t *testing.T) {
	t.Parallel()
	t.Run("under load", func(t *testing.T) {
		n := newNamespace(t)
		run := n.startBench(2, harness.StartSim(t))
		run.signal(os.Interrupt)
		run.wantExit(130)
		n.wantCleanedUp()
		run.stage().WantFinding(t, "incomplete", "invalid")
	})
	t.Run("while pods wait", func(t *testing.T) {
		n := newNamespace(t)
		run := n.launch("cannot be scheduled", 2, harness.StartSim(t), "--worker-cpu", "1000")
		run.signal(os.Interrupt)
		run.wantExit(130)
		n.wantCleanedUp()
	})
}

func TestKilledCoordinatorLeavesNothingForLong(t *testing.T) {
	t.Parallel()
	// hasten shortens delays that must be there, and leaves the rest to the controllers.
	hasten := func(n namespace, delays cluster.Object) {
		job := n.only("jobs")
		for field := range delays {
			if seconds := job.Get("spec." + field).Int(); seconds < 1 || seconds > 300 {
				n.t.Errorf("%s is %d", field, seconds)
			}
		}
		n.do(http.MethodPatch, "jobs/"+job.Get("metadata.name").Str, cluster.Object{"spec": delays})
		n.await("all is gone", func() bool { return len(n.list("jobs"))+len(n.list("secrets"))+len(n.list("pods")) == 0 })
	}
	t.Run("under load", func(t *testing.T) {
		n := newNamespace(t)
		n.startBench(2, harness.StartSim(t)).signal(os.Kill)
		hasten(n, cluster.Object{"ttlSecondsAfterFinished": 0})
	})
	t.Run("while pods wait", func(t *testing.T) {
		n := newNamespace(t)
		n.launch("cannot be scheduled", 2, harness.StartSim(t), "--worker-cpu", "1000").signal(os.Kill)
		hasten(n, cluster.Object{"ttlSecondsAfterFinished": 0, "activeDeadlineSeconds": 1})
	})
}

func TestDeletedPodMakesTheRunIncomplete(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	run := n.startBench(3, harness.StartSim(t))
	before := sentByWorker(t, run.folder())
	victim := n.list("pods")[1].Get("metadata.name").Str
	n.do(http.MethodDelete, "pods/"+victim, nil)

	run.wantExit(1)
	run.stage().WantFinding(t, "incomplete", "invalid", victim, "its pod was deleted")
	after := sentByWorker(t, run.folder())
	for worker, count := range before {
		if after[worker] < count {
			t.Errorf("worker %d had %d records, and now has %d", worker, count, after[worker])
		}
	}
	if created := n.podsCreated(); created != 3 {
		t.Errorf("%d pods were created for 3 workers", created)
	}
	n.wantCleanedUp()
}

func TestFaultsOfTheStartAreNamed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ withheld, flags, want []string }{
		"no such node": {
			flags: []string{"--node-selector", "pool=load"},
			want:  []string{"cannot be scheduled", "0/4 nodes are available", "untolerated taint", "--toleration"},
		},
		"no such image": {
			flags: []string{"--image", "registry.invalid/other:1"},
			want:  []string{"the image registry.invalid/other:1 cannot be pulled", "not found", "--image-pull-secret"},
		},
		"no permission": {
			withheld: []string{"create pods/portforward", "delete secrets"},
			want:     []string{"permission to delete secrets, create pods/portforward", "kubernetes/rbac.yaml"},
		},
		"no such context": {flags: []string{"--kube-context", "other"}, want: []string{`"other"`, "--kube-context"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t, test.withheld...)
			args := append([]string{"bench", harness.StartSim(t), "--start-timeout", shortWait.String()}, n.onPods(2, test.flags...)...)
			result := harness.Tokenmeter(t, args...).WantExit(t, 1)
			t.Log(result.Stderr)
			harness.WantText(t, result.Stderr, test.want...)
			if folders := result.RunFolders(t); len(folders) > 0 {
				t.Errorf("a run that never began left %q", folders)
			}
			n.wantCleanedUp()
		})
	}
}
