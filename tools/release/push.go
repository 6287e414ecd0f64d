package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const checkTimeout = 30 * time.Second

// parseDestination has no default registry, or a bare name would publish the image on a public one.
func parseDestination(text, defaultTag string) (name.Tag, error) {
	tag, err := name.NewTag(text, name.WithDefaultRegistry(""), name.WithDefaultTag(defaultTag))
	if err != nil {
		return tag, fmt.Errorf("--push %q: want REGISTRY/NAME[:TAG]: %w", text, err)
	}
	if tag.RegistryStr() == "" {
		return tag, fmt.Errorf("--push %q names no registry: begin with its host, as in localhost:5000/%s", text, program)
	}
	return tag, nil
}

// checkPush starts an upload and cancels it.
func checkPush(ctx context.Context, destination string) error {
	tag, err := parseDestination(destination, "unused")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, boundTransport{ctx}); err != nil {
		return fmt.Errorf("cannot push to %s: check the address, and log in with docker, podman or skopeo: %w", tag.Context(), err)
	}
	return nil
}

// boundTransport gives a context to a call that takes none.
type boundTransport struct{ ctx context.Context }

func (t boundTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return remote.DefaultTransport.RoundTrip(r.WithContext(t.ctx))
}

// push returns the image's full name, with its digest.
func push(ctx context.Context, destination, defaultTag string, index v1.ImageIndex) (string, error) {
	tag, err := parseDestination(destination, defaultTag)
	if err != nil {
		return "", err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("push to %s: %w", tag.Name(), err)
	}
	digest, err := index.Digest()
	return tag.Name() + "@" + digest.String(), err
}
