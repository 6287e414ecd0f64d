//go:build unix

package cli_test

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startHeld starts a run of ten requests, and returns once the sixth has reached the
// server, which holds it until release is called.
func startHeld(t *testing.T) (p *process, release func()) {
	t.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	m := (&mock{measured: func(c *call) {
		if c.number == 6 {
			close(reached)
			select {
			case <-released:
			case <-c.Context().Done():
				return
			}
		}
		c.ok()
	}}).start(t)
	p = benchProcess(t, m.url, "-n", "10").start()
	select {
	case <-reached:
	case <-time.After(patience):
		t.Fatalf("the sixth request never came:\n%s", p.wait().stderr)
	}
	return p, func() { close(released) }
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

func TestASignalKeepsTheResults(t *testing.T) {
	// Under nohup, a child would inherit that SIGHUP is ignored.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		p, _ := startHeld(t)
		p.signal(signal)
		live := p.wait().exits(130, "interrupted", "Saved in")
		for _, r := range []result{live, live.report("json")} {
			r.has("requests.ok", "5", "requests.cut_off", "1", "requests.failed", "0").finds("incomplete", "invalid", "interrupted")
		}
	}
}

func TestAKilledRunKeepsEveryWrittenRecord(t *testing.T) {
	p, _ := startHeld(t)
	lines := func(name string) int {
		data, _ := os.ReadFile(filepath.Join(p.dir, name)) // a file that is not there yet has none
		return strings.Count(string(data), "\n")
	}
	for deadline := time.Now().Add(patience); lines("records.jsonl") < 5 || lines("stages.jsonl") < 1; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the finished requests were not written while the run went on")
		}
	}
	p.signal(syscall.SIGKILL)
	r := p.wait()
	r.report("json").has("requests.sent", "5", "requests.ok", "5", "verdict.trustworthy", "false").finds("incomplete", "invalid", "killed")
	contains(t, r.report("text").stdout, "incomplete")
	if rows := r.rows(); len(rows) != 5 {
		t.Errorf("report has %d rows, want 5", len(rows))
	}
}

func TestASuspendedProcessAdmitsItsLag(t *testing.T) {
	t.Parallel()
	p, release := startHeld(t)
	p.signal(syscall.SIGSTOP)
	// The half second counts from when the process has really stopped.
	var status syscall.WaitStatus
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.Process.Pid, &status, syscall.WUNTRACED, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	release()
	time.Sleep(500 * time.Millisecond)
	p.signal(syscall.SIGCONT)
	p.wait().exits(0).has("requests.ok", "10", "verdict.trustworthy", "false").finds("client_lag", "invalid", "did not run")
}

// Raising a hard limit takes privilege, so either ending is right.
func TestALowFileLimitIsRaisedOrRefused(t *testing.T) {
	m := new(mock).start(t)
	p := benchProcess(t, m.url, "-c", "500", "-n", "500")
	p.Path, p.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "sh"}, p.Args...)
	r := p.start().wait()
	if r.code == 0 {
		r.healthy().has("requests.ok", "500")
		return
	}
	r.exits(2, "500 streams", "ulimit -n").leavesNoFolder()
	m.sawNothing(t)
}
