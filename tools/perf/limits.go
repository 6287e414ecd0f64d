//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"tokenmeter/test/testbed"
)

const (
	// farPast is the multiple of each limit that is tried, after one more than the limit.
	farPast = 16
	// The caps on the whole process that refuses an input.
	refusalSeconds, refusalMegabytes = 5, 500
)

// A limit is one row of docs/limits.md, and a way to pass it.
type limit struct {
	name    string
	most    int
	content content
	via     route
	// want matches what the route returns.
	want string
	// megabytes replaces refusalMegabytes.
	megabytes float64
}

// A route gets an input to tokenmeter. It returns the exit code or the HTTP status, and all that was said.
type route func(context.Context, *trial) (string, error)

// A trial is one input given to one process.
type trial struct {
	usage
	tokenmeter, dir string
	write           func(io.Writer) error
	// server stands in for an engine. flood answers those of its requests that are the trial's.
	server *httptest.Server
	flood  func(http.ResponseWriter, *http.Request) bool
}

func measureLimits(ctx context.Context, l *lab) error {
	var slowest time.Duration
	var largest int64
	for _, lim := range limits() {
		var worst usage
		result := "ok"
		for _, n := range []int{lim.most + 1, farPast * lim.most} {
			used, said, err := l.try(ctx, lim, n)
			if err != nil {
				return fmt.Errorf("%s at %d: %w", lim.name, n, err)
			}
			if !regexp.MustCompile("(?s)^" + lim.want).MatchString(said) {
				result = "MISSED"
				l.note("at %d, want %q, got %.600q", n, lim.want, said)
			}
			worst = usage{max(worst.cpu, used.cpu), max(worst.peakBytes, used.peakBytes)}
		}
		allowed := cmp.Or(lim.megabytes, refusalMegabytes)
		if result != "ok" || worst.cpu.Seconds() > refusalSeconds || megabytes(worst.peakBytes) > allowed {
			result = "MISSED"
			l.missed++
		}
		fmt.Printf("  %-6s %s: %.2f s of CPU, %.0f MB (at most %d and %g)\n", result, lim.name, worst.cpu.Seconds(), megabytes(worst.peakBytes), refusalSeconds, allowed)
		slowest, largest = max(slowest, worst.cpu), max(largest, worst.peakBytes)
	}
	own, err := memoryOf(os.Getpid(), "VmHWM")
	l.note("%d limits, the slowest in %.2f s and the largest in %.0f MB; a child's peak starts from this process's, up to %.0f MB",
		len(limits()), slowest.Seconds(), megabytes(largest), megabytes(own))
	return err
}

func (l *lab) try(ctx context.Context, lim limit, n int) (usage, string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	t := &trial{tokenmeter: l.tokenmeter, dir: l.newPath(), write: func(w io.Writer) error { return lim.content(w, n) }}
	if err := os.Mkdir(t.dir, 0o777); err != nil {
		return usage{}, "", err
	}
	defer os.RemoveAll(t.dir)
	t.server = httptest.NewServer(t)
	defer t.server.Close()
	said, err := lim.via(ctx, t)
	return t.usage, said, err
}

func (t *trial) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case t.flood != nil && t.flood(w, r):
	case r.URL.Path == "/v1/chat/completions":
		size, _ := io.Copy(io.Discard, r.Body) // a failure shows in the size
		fmt.Fprintf(w, `{"choices":[{"message":{"content":"%d bytes"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":2}}`, size)
	default:
		http.NotFound(w, r)
	}
}

// command runs in the trial's folder, with URL standing for the trial's server.
func (t *trial) command(ctx context.Context, args string) *exec.Cmd {
	// One that is far too slow is killed by its CPU time, which a busy machine does not stretch.
	script := fmt.Sprintf(`ulimit -t %d && exec "$0" %s`, 2*refusalSeconds, strings.ReplaceAll(args, "URL", t.server.URL))
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script, t.tokenmeter)
	cmd.Dir, cmd.Env = t.dir, []string{"HOME=" + t.dir, "TMPDIR=" + t.dir, "HF_HUB_OFFLINE=1", "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func (t *trial) run(cmd *exec.Cmd) (string, error) {
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	if err := testbed.Run(cmd); cmd.ProcessState == nil {
		return "", err
	}
	t.charge(cmd.ProcessState)
	return fmt.Sprintf("exit %d: %s", cmd.ProcessState.ExitCode(), strings.Join(strings.Fields(said.String()), " ")), nil
}

func (t *trial) charge(state *os.ProcessState) {
	t.usage = usage{state.UserTime() + state.SystemTime(), int64(state.SysUsage().(*syscall.Rusage).Maxrss) << 10} //nolint:unconvert // it is int32 on some systems
}

// stream makes the input as it is read, so that only the part before the refusal costs time.
func (t *trial) stream() io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(t.write(w)) }()
	return r
}

func viaStdin(args string) route {
	return func(ctx context.Context, t *trial) (string, error) {
		input := t.stream()
		defer input.Close()
		cmd := t.command(ctx, args)
		cmd.Stdin = input
		return t.run(cmd)
	}
}

// viaFile writes the input under a name, among sound files that a command may need beside it.
func viaFile(name, args string) route {
	return func(ctx context.Context, t *trial) (string, error) {
		for name, text := range soundFiles() {
			if err := os.WriteFile(filepath.Join(t.dir, name), []byte(text), 0o666); err != nil {
				return "", err
			}
		}
		file, err := os.Create(filepath.Join(t.dir, name))
		if err != nil {
			return "", err
		}
		if err := errors.Join(t.write(file), file.Close()); err != nil {
			return "", err
		}
		return t.run(t.command(ctx, args))
	}
}

// viaResponse sends the input as the whole HTTP response to each request that holds mark.
func viaResponse(mark, args string) route {
	return func(ctx context.Context, t *trial) (string, error) {
		t.flood = func(w http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body) // what is cut short has no mark
			if !strings.Contains(r.URL.Path+string(body), mark) {
				return false
			}
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				_ = t.write(conn) // tokenmeter is meant to hang up
			}
			return true
		}
		return t.run(t.command(ctx, args))
	}
}

// viaRequest starts one of tokenmeter's servers, and posts the input to it.
func viaRequest(args, path string) route {
	return func(ctx context.Context, t *trial) (string, error) {
		cmd := t.command(ctx, args+" --listen 127.0.0.1:0")
		server, err := testbed.Start(ctx, cmd, regexp.MustCompile(`(?m)^(http://127\.0\.0\.1:\d+)\S*\n`))
		if err != nil {
			return "", err
		}
		defer func() {
			server.Stop()
			t.charge(cmd.ProcessState)
		}()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, t.stream())
		if err != nil {
			return "", err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		said, _ := io.ReadAll(response.Body) // a server that refuses may hang up
		return fmt.Sprintf("status %d: %s", response.StatusCode, said), nil
	}
}
