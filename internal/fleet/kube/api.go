package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"tokenmeter/internal/scrub"
)

const (
	requestTimeout = 15 * time.Second
	// maxAnswerBytes leaves each pod of a page 160 KiB; a usual one has under 10.
	maxAnswerBytes  = 16 << 20
	maxRefusalBytes = 64 << 10
)

// api is one namespace of one cluster. The text of its errors is masked and printable.
type api struct {
	config              *rest.Config
	server              *url.URL
	namespace           string
	transport, upgrades http.RoundTripper
	secrets             scrub.Secrets
}

// A refusal is an answer whose status is not a success.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the API server answered %d: %s", r.status, r.message)
}

// statusOf is 0 unless err is a refusal.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// isFinal reports whether the request surely had no effect, and would fail again.
func isFinal(err error) bool {
	status := statusOf(err)
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

func (a *api) jobs(name ...string) *url.URL {
	return a.server.JoinPath("apis/batch/v1/namespaces", a.namespace, "jobs").JoinPath(name...)
}

func (a *api) core(path ...string) *url.URL {
	return a.server.JoinPath("api/v1/namespaces", a.namespace).JoinPath(path...)
}

// call sends body, if any, and decodes the response into answer, if any.
func (a *api) call(ctx context.Context, method string, target *url.URL, body object, answer any) error {
	return a.callWithin(ctx, requestTimeout, method, target, body, answer)
}

func (a *api) callWithin(ctx context.Context, limit time.Duration, method string, target *url.URL, body object, answer any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	for {
		err := a.send(ctx, method, target, body, answer)
		// A busy API server sheds requests unread, and expects them again.
		if statusOf(err) != http.StatusTooManyRequests || !pause(ctx, time.Second) {
			return err
		}
	}
}

func (a *api) send(ctx context.Context, method string, target *url.URL, body object, answer any) error {
	request, err := newRequest(ctx, method, target, body)
	if err != nil {
		return a.unreachable(ctx, err)
	}
	// An http.Client would follow a redirect, and the transport would add the credentials to it.
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return a.unreachable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return a.refusalIn(response)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return a.unreachable(ctx, err)
	case len(text) > maxAnswerBytes:
		return fmt.Errorf("the API server's answer is over the limit of %d MiB", maxAnswerBytes>>20)
	case answer != nil && json.Unmarshal(text, answer) != nil:
		return fmt.Errorf("%s does not answer as a Kubernetes API server; check the kubeconfig's server. It said: %s", a.host(), a.secrets.Quote(string(text)))
	}
	return nil
}

func newRequest(ctx context.Context, method string, target *url.URL, body object) (*http.Request, error) {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	} else if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

func (a *api) refusalIn(response *http.Response) error {
	// The status is worth reporting even if the body is cut short, or is a proxy's page.
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	var status struct{ Message string }
	_ = json.Unmarshal(text, &status)
	return &refusal{response.StatusCode, a.secrets.Quote(cmp.Or(status.Message, string(text), http.StatusText(response.StatusCode)))}
}

func (a *api) unreachable(ctx context.Context, err error) error {
	return fmt.Errorf("cannot reach the Kubernetes API server at %s: %s; see whether `kubectl version` can",
		a.host(), a.secrets.Quote(cmp.Or(context.Cause(ctx), err).Error()))
}

func (a *api) host() string { return a.secrets.Quote(a.server.Host) }

// pause reports whether the whole time passed.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
