//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

var tokenEvent = regexp.MustCompile(`"content": ?"[^"]`)

// measureOpenStreams takes the growth of each front's resident size as streams are opened, and
// left waiting for their second token. The kernel's socket buffers are not in it.
func (l *lab) measureOpenStreams(ctx context.Context, fronts []front, streams int) error {
	_, err := l.withSimOn(ctx, clientCore, []string{"--ttft", "1ms", "--itl", "10m"}, func(url string) error {
		for _, f := range fronts {
			if err := l.fill(ctx, f, url, streams); err != nil {
				return fmt.Errorf("open streams through %s: %w", f.name, err)
			}
		}
		return nil
	})
	return err
}

func (l *lab) fill(ctx context.Context, f front, upstream string, streams int) error {
	server, err := f.start(ctx, upstream)
	if err != nil {
		return err
	}
	defer server.Stop()
	ctx, closeStreams := context.WithTimeout(ctx, 2*time.Minute)
	defer closeStreams()

	body := fmt.Sprintf(`{"model":"sim","messages":[{"role":"user","content":%q}],"stream":true}`, strings.Repeat("word ", 248))
	// The first few pay for what is loaded only once.
	steps := [2]int{64, streams}
	var sizes [2]int64
	for i, step := range steps {
		var opening errgroup.Group
		opening.SetLimit(16)
		for range step {
			opening.Go(func() error {
				_, err := holdStream(ctx, server.URL, body)
				return err
			})
		}
		if err := opening.Wait(); err != nil {
			return err
		}
		if sizes[i], err = memoryOf(server.PID(), "VmRSS"); err != nil {
			return err
		}
	}
	l.note("%s: %.0f kB for each open stream; %.0f MB with %d, and %.0f MB with %d", f.name,
		float64(sizes[1]-sizes[0])/1e3/float64(steps[1]), megabytes(sizes[0]), steps[0], megabytes(sizes[1]), steps[0]+steps[1])
	return nil
}

// holdStream returns at a stream's first token, and leaves it open until it is finished or ctx ends.
func holdStream(ctx context.Context, url, body string) (finish func() error, err error) {
	request, err := newChatRequest(ctx, url, body)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if tokenEvent.Match(lines.Bytes()) {
			return func() error {
				_, err := io.Copy(io.Discard, response.Body)
				return err
			}, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("a response (%s) had no token", response.Status), lines.Err())
}

func newChatRequest(ctx context.Context, url, body string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+callerKey)
	request.GetBody = nil // sending it again could hide a failure
	return request, nil
}
