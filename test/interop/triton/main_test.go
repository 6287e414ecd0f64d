//go:build interop

// Package triton tests the built command against a real Triton server, and the
// simulated engine against Triton's official client.
package triton

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/testbed"
)

// These are set once, by TestMain.
var (
	binary string
	server *testbed.Triton
)

func TestMain(m *testing.M) {
	if err := setUpAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func setUpAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tokenmeter-interop-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = testbed.BuildTokenmeter(context.Background(), dir); err != nil {
		return err
	}
	if server, err = testbed.StartTriton(context.Background()); err != nil {
		return err
	}
	defer server.Stop()
	m.Run()
	return nil
}

// A port is one way in to the server.
type port struct {
	protocol, url string
}

func onEachPort(t *testing.T, test func(*testing.T, port)) {
	t.Helper()
	for _, p := range []port{{"triton-grpc", "grpc://" + server.GRPCAddress}, {"triton-http", server.URL}} {
		t.Run(p.protocol, func(t *testing.T) { test(t, p) })
	}
}

// run runs a program in an empty home, and returns its two outputs once it has
// ended with the given code.
func run(t *testing.T, code int, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	// The limit only turns a hang into a failure.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var out, errs strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &out, &errs
	cmd.Env = []string{"HOME=" + cmd.Dir, "AWS_EC2_METADATA_DISABLED=true", "HF_HUB_OFFLINE=1"}
	var exit *exec.ExitError
	if err := testbed.Run(cmd); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("%s exited with %d, want %d\nstdout:\n%s\nstderr:\n%s", cmd, got, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// bench runs tokenmeter bench. The flags are split at spaces, and more is not.
func (p port) bench(t *testing.T, code int, flags string, more ...string) (stdout, stderr string) {
	t.Helper()
	return run(t, code, binary, append(strings.Fields("bench "+p.url+" "+flags), more...)...)
}

// A stage is the part of the JSON summary that these tests read.
type stage struct {
	Protocol string
	Requests struct{ Sent, OK int }
	TTFT     figure `json:"ttft_ms"`
	ITL      figure `json:"itl_ms"`
	Input    figure `json:"input_tokens"`
	Output   figure `json:"output_tokens"`
	Decode   figure `json:"decode_tokens_per_s"`
	Verdict  struct{ Findings []finding }
}

type finding struct{ Code, Severity, Message string }

// A figure is the zero value for a metric that is null.
type figure struct {
	Count    int
	Min, Max float64
	Source   string
}

// measure runs a benchmark in which each of n requests must succeed.
func (p port) measure(t *testing.T, n int, flags string, more ...string) stage {
	t.Helper()
	stdout, _ := p.bench(t, 0, flags, append(more, "--json", "-n", strconv.Itoa(n))...)
	var summary struct{ Stages []stage }
	if err := json.Unmarshal([]byte(stdout), &summary); err != nil || len(summary.Stages) != 1 {
		t.Fatalf("want one stage (%v) in:\n%s", err, stdout)
	}
	s := summary.Stages[0]
	if s.Protocol != p.protocol || s.Requests.Sent != n || s.Requests.OK != n {
		t.Fatalf("want %d requests ok over %s, got %+v", n, p.protocol, s)
	}
	return s
}

func wantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	text = strings.Join(strings.Fields(text), " ") // messages are wrapped
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}
