package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"tokenmeter/internal/scrub"
)

const podsPerPage = 100

// pod is the part of a Pod that we read.
type pod struct {
	Metadata struct {
		Name              string
		DeletionTimestamp string
		Annotations       struct {
			Index string `json:"batch.kubernetes.io/job-completion-index"`
		}
	}
	Spec   struct{ NodeName string }
	Status struct {
		Phase, Reason, Message string
		Conditions             []condition
		ContainerStatuses      []struct {
			Name  string
			State containerState
		}
	}
}

type condition struct{ Type, Status, Reason, Message string }

type containerState struct {
	Running    *struct{}
	Waiting    struct{ Reason, Message string }
	Terminated *struct {
		ExitCode        int
		Reason, Message string
	}
}

// listPods reads pages until there are enough for the pods expected, and one more.
func (a *api) listPods(ctx context.Context, selector url.Values, expected int) ([]pod, error) {
	var pods []pod
	query := maps.Clone(selector)
	query.Set("limit", strconv.Itoa(podsPerPage))
	for range expected/podsPerPage + 2 {
		var page struct {
			Metadata struct{ Continue string }
			Items    []pod
		}
		target := a.core("pods")
		target.RawQuery = query.Encode()
		if err := a.call(ctx, http.MethodGet, target, nil, &page); err != nil {
			return nil, fmt.Errorf("list the pods: %w", err)
		}
		pods = append(pods, page.Items...)
		if page.Metadata.Continue == "" {
			return pods, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
	return nil, fmt.Errorf("the API server lists far more pods than the %d expected", expected)
}

// worker goes by name, since a service mesh may add containers of its own.
func (p pod) worker() containerState {
	for _, container := range p.Status.ContainerStatuses {
		if container.Name == containerName {
			return container.State
		}
	}
	return containerState{}
}

func (p pod) condition(kind string) condition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

// fate puts causes before their effects: an evicted pod is also deleted, and also exits.
func (p pod) fate(secrets scrub.Secrets) string {
	saying := func(fate, words string) string {
		return strings.TrimSuffix(fate+": "+secrets.Quote(words), ": ")
	}
	ended, disruption := p.worker().Terminated, p.condition("DisruptionTarget")
	switch {
	case p.Status.Reason == "Evicted":
		return saying("was evicted", p.Status.Message)
	case disruption.Status == "True":
		return saying("was evicted", cmp.Or(disruption.Message, disruption.Reason))
	case ended != nil && ended.Reason == "OOMKilled":
		return "ran out of memory (OOMKilled); raise --worker-memory"
	case p.Metadata.DeletionTimestamp != "":
		return "was deleted"
	case ended != nil:
		return saying(fmt.Sprintf("exited with code %d", ended.ExitCode), lastWords(secrets.Hide(ended.Message)))
	case p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded":
		return saying("was ended by its node", cmp.Or(p.Status.Message, p.Status.Reason))
	}
	return ""
}

// lastWords keeps the end of a log, where the error is.
func lastWords(log string) string {
	const keep = 300
	if len(log) <= keep {
		return log
	}
	return "..." + strings.ToValidUTF8(log[len(log)-keep:], "")
}
