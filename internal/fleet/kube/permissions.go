package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// loginTimeout leaves time for a credential plugin that opens a browser.
const loginTimeout = 3 * time.Minute

type permission struct{ verb, group, resource, subresource string }

func (p permission) String() string {
	return strings.TrimSuffix(p.verb+" "+p.resource+"/"+p.subresource, "/")
}

// neededPermissions leaves out "get pods/portforward": without it, Dial falls back to SPDY.
func neededPermissions() []permission {
	return []permission{
		{"create", "batch", "jobs", ""},
		{"patch", "batch", "jobs", ""},
		{"delete", "batch", "jobs", ""},
		{"create", "", "secrets", ""},
		{"delete", "", "secrets", ""},
		{"list", "", "pods", ""},
		{"create", "", "pods", "portforward"},
		{"list", "", "events", ""},
	}
}

// checkPermissions asks up front, so that nothing is made that could not be used or deleted.
func (a *api) checkPermissions(ctx context.Context) error {
	var missing []string
	for _, needed := range neededPermissions() {
		allowed, err := a.allows(ctx, needed)
		switch status := statusOf(err); {
		case status == http.StatusForbidden:
			return nil // we may not ask, so the real requests will have to tell
		case status == http.StatusUnauthorized:
			return fmt.Errorf("the cluster at %s does not accept the kubeconfig's credentials; log in again, and check with `kubectl auth whoami`", a.host())
		case status != 0:
			return fmt.Errorf("ask %s for our permissions: %w; check the kubeconfig's server", a.host(), err)
		case err != nil:
			return err
		case !allowed:
			missing = append(missing, needed.String())
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("in the namespace %q you lack the permission to %s; choose another with --namespace, or ask for the Role in examples/kubernetes/rbac.yaml",
			a.namespace, strings.Join(missing, ", "))
	}
	return nil
}

func (a *api) allows(ctx context.Context, p permission) (bool, error) {
	question := object{
		"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": object{"resourceAttributes": object{
			"namespace": a.namespace, "verb": p.verb, "group": p.group, "resource": p.resource, "subresource": p.subresource,
		}},
	}
	limit := requestTimeout
	if a.config.ExecProvider != nil {
		limit = loginTimeout
	}
	var review struct{ Status struct{ Allowed bool } }
	err := a.callWithin(ctx, limit, http.MethodPost, a.server.JoinPath("apis/authorization.k8s.io/v1/selfsubjectaccessreviews"), question, &review)
	return review.Status.Allowed, err
}
