package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"
)

const (
	// Importing PyTorch and an engine, in each of several processes, takes minutes on a busy machine.
	groupStartTimeout = 5 * time.Minute
	groupPollInterval = 250 * time.Millisecond
)

// startGroup starts a Python server that may have processes of its own, in a process group that
// Stop ends as a whole. It gets home, and of the user's environment nothing.
func startGroup(ctx context.Context, cmd *exec.Cmd, home string, ready readiness) (*Server, error) {
	cmd.Dir = home
	cmd.Env = append(cmd.Env,
		"HOME="+home, "TMPDIR="+home, "PATH=/usr/bin:/bin", "PYTHONUNBUFFERED=1",
		"DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "AWS_EC2_METADATA_DISABLED=true",
	)
	if err := leadGroup(cmd); err != nil {
		return nil, err
	}
	return start(ctx, cmd, ready)
}

// answers waits for a page of the server at url to give 200, with a body that has phrase.
func answers(url, path, phrase string) readiness {
	return readiness{
		what:     "an answer from " + url + path,
		timeout:  groupStartTimeout,
		interval: groupPollInterval,
		check: func(ctx context.Context, _ *Server) (string, bool) {
			page, err := ReadPage(ctx, url+path)
			return url, err == nil && strings.Contains(page, phrase)
		},
	}
}

// ReadPage returns the body of a page that must give 200.
func ReadPage(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	// An idle connection that is left open can hold up the server's shutdown.
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", url, err)
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("get %s: %s: %s", url, response.Status, page)
	}
	return string(page), nil
}
