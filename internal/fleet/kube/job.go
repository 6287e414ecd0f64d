package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"tokenmeter/internal/scrub"
)

const (
	namePrefix   = "tokenmeter-"
	closeTimeout = 10 * time.Second
	// statusLag is how long Fate gives a kubelet to report an end that a stream showed first.
	statusLag    = 2 * time.Second
	pollInterval = 200 * time.Millisecond
)

// A Job is a set of running pods, numbered from 0. It is safe for concurrent use, and the
// caller must Close it.
type Job struct {
	api  *api
	spec Spec
	name string // of the Secret too
	uid  string
	pods []string

	// open ends with Close, and takes every stream with it.
	open       context.Context
	endStreams context.CancelFunc
	closeOnce  sync.Once
	closeErr   error
}

// Start creates the Job and returns once all its pods run. Meanwhile it tells progress, which
// may be nil, what it waits for. On any error it has deleted what it made.
func Start(ctx context.Context, s Spec, progress func(string)) (*Job, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if progress == nil {
		progress = func(string) {}
	}
	a, err := connect(s)
	if err != nil {
		return nil, err
	}
	if err := a.checkPermissions(ctx); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}

	// We choose the name, so that we can delete a Job whose creation was never confirmed.
	j := &Job{api: a, spec: s.withDefaults(), name: namePrefix + strings.ToLower(rand.Text()[:8])}
	j.open, j.endStreams = context.WithCancel(context.Background())
	// An abandoned request could still create its object after we had deleted it.
	steady := context.WithoutCancel(ctx)
	if err = j.createJob(steady); isFinal(err) {
		j.endStreams()
		return nil, err
	}
	if err == nil {
		err = j.createSecret(steady)
	}
	if err == nil {
		progress(fmt.Sprintf("created the Job %s in the namespace %s", j.name, a.secrets.Quote(a.namespace)))
		j.pods, err = j.awaitPods(ctx, progress)
	}
	if err == nil {
		err = j.liftDeadline(ctx)
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(ctx.Err(), err), j.Close())
	}
	return j, nil
}

func (j *Job) createJob(ctx context.Context) error {
	var created struct {
		Metadata struct{ UID string }
		Spec     struct{ BackoffLimitPerIndex *int }
	}
	err := j.api.call(ctx, http.MethodPost, j.api.jobs(), j.spec.job(j.name), &created)
	switch {
	case statusOf(err) == http.StatusNotFound:
		return fmt.Errorf("create the Job: %w; choose a namespace that exists with --namespace", err)
	case isFinal(err):
		return fmt.Errorf("create the Job: %w; --dry-run prints what was sent", err)
	case err != nil:
		return fmt.Errorf("create the Job: %w", err)
	case created.Spec.BackoffLimitPerIndex == nil:
		return errors.New("the cluster ignores a Job's backoffLimitPerIndex, and would replace lost pods; use Kubernetes 1.29 or later, or start the workers yourself and pass --workers")
	}
	j.uid = created.Metadata.UID
	return nil
}

// createSecret comes second because it must name its owner. A pod that is quicker waits for it.
func (j *Job) createSecret(ctx context.Context) error {
	if err := j.api.call(ctx, http.MethodPost, j.api.core("secrets"), j.spec.secret(j.name, j.uid), nil); err != nil {
		return fmt.Errorf("create the Secret: %w", err)
	}
	return nil
}

// liftDeadline lets a run take as long as it needs. Pods that run end by themselves.
func (j *Job) liftDeadline(ctx context.Context) error {
	patch := object{"spec": object{"activeDeadlineSeconds": nil}}
	if err := j.api.call(ctx, http.MethodPatch, j.api.jobs(j.name), patch, nil); err != nil {
		return fmt.Errorf("lift the Job's deadline: %w", err)
	}
	return nil
}

// Name returns the name of a pod.
func (j *Job) Name(index int) string { return j.pods[index] }

// Fate says why a pod ended or is gone, as in "its pod was deleted". It is empty if that is
// unknown, or if the pod still runs two seconds later.
func (j *Job) Fate(ctx context.Context, index int) string {
	query := url.Values{"fieldSelector": {"metadata.name=" + j.pods[index]}}
	for deadline := time.Now().Add(statusLag); ; {
		pods, err := j.api.listPods(ctx, query, 1)
		if err != nil {
			return ""
		}
		if len(pods) == 0 {
			return "its pod was deleted"
		}
		if fate := pods[0].fate(j.api.secrets); fate != "" {
			return "its pod " + fate
		}
		if time.Now().After(deadline) || !pause(ctx, pollInterval) {
			return ""
		}
	}
}

// Close ends all streams and deletes the Secret and the Job, whose pods Kubernetes then
// removes. It may be called again.
func (j *Job) Close() error {
	j.closeOnce.Do(func() {
		j.endStreams()
		ctx, cancel := context.WithTimeoutCause(context.Background(), closeTimeout, fmt.Errorf("no answer in %s", closeTimeout))
		defer cancel()
		var secretErr error
		var secret sync.WaitGroup
		secret.Go(func() { secretErr = j.api.remove(ctx, j.api.core("secrets", j.name)) })
		jobErr := j.api.remove(ctx, j.api.jobs(j.name))
		secret.Wait()
		if err := cmp.Or(jobErr, secretErr); err != nil {
			j.closeErr = fmt.Errorf("the Job or its Secret may be left: %w. Remove them with `%s`",
				err, j.kubectl("delete --ignore-not-found job,secret "+j.name))
		}
	})
	return j.closeErr
}

func (a *api) remove(ctx context.Context, target *url.URL) error {
	// By default a Job's pods are left running.
	options := object{"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
	for {
		err := a.call(ctx, http.MethodDelete, target, options, nil)
		if err == nil || statusOf(err) == http.StatusNotFound {
			return nil
		}
		if isFinal(err) || !pause(ctx, time.Second) {
			return err
		}
	}
}

// kubectl returns a command line that acts on the same cluster and namespace as we do.
func (j *Job) kubectl(command string) string {
	line := "kubectl"
	if j.spec.Kubeconfig != "" {
		line += " --kubeconfig " + scrub.ShellWord(j.spec.Kubeconfig)
	}
	if j.spec.Context != "" {
		line += " --context " + scrub.ShellWord(j.spec.Context)
	}
	return line + " -n " + scrub.ShellWord(j.api.namespace) + " " + command
}
