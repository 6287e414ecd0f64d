package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
	pollInterval = 20 * time.Millisecond
)

// Server is a running child process that serves HTTP. The caller must Stop it.
type Server struct {
	// URL has a scheme, a host and a port, and no path.
	URL string

	child   *child
	logPath string
	home    string  // a temporary folder that Stop removes, if any
	worker  *Server // a server behind this one that Stop stops too, if any
}

// readiness is how to tell that a server has started.
type readiness struct {
	what              string // what is waited for, for an error
	timeout, interval time.Duration
	check             func(context.Context, *Server) (url string, ready bool)
}

// prints waits for output that matches pattern, whose first group is the server's URL.
func prints(pattern *regexp.Regexp) readiness {
	return readiness{
		what:     fmt.Sprintf("output like %q", pattern),
		timeout:  startTimeout,
		interval: pollInterval,
		check: func(_ context.Context, s *Server) (string, bool) {
			if match := pattern.FindStringSubmatch(s.Output()); match != nil {
				return match[1], true
			}
			return "", false
		},
	}
}

// Start runs cmd and waits until its output matches ready, whose first group
// is the server's URL. Reading the port back, instead of choosing one, leaves
// no moment in which another process could take it. The context bounds only
// the wait. On Linux the server is killed if this process dies.
func Start(ctx context.Context, cmd *exec.Cmd, ready *regexp.Regexp) (*Server, error) {
	return start(ctx, cmd, prints(ready))
}

func start(ctx context.Context, cmd *exec.Cmd, ready readiness) (*Server, error) {
	// Unlike a pipe, a file never makes a measured server wait for this process.
	log, err := os.CreateTemp("", "tokenmeter-server-*.log")
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd, err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log

	child, err := spawn(cmd)
	if err != nil {
		_ = os.Remove(log.Name())
		return nil, fmt.Errorf("start %s: %w", cmd, err)
	}
	server := &Server{child: child, logPath: log.Name()}
	if server.URL, err = server.awaitURL(ctx, ready); err != nil {
		defer server.Stop()
		return nil, fmt.Errorf("start %s: %w\n%s", cmd, err, server.Output())
	}
	return server, nil
}

// startInOwnHome is Start for a program that would take settings from the
// user's folders and environment. It gets a temporary home, and only cmd.Env.
func startInOwnHome(ctx context.Context, cmd *exec.Cmd, ready *regexp.Regexp) (*Server, error) {
	return withHome(func(home string) (*Server, error) {
		cmd.Dir, cmd.Env = home, append(cmd.Env, "HOME="+home, "TMPDIR="+home)
		return Start(ctx, cmd, ready)
	})
}

// withHome gives start a temporary folder, which lasts until its server is stopped.
func withHome(start func(home string) (*Server, error)) (*Server, error) {
	home, err := os.MkdirTemp("", "tokenmeter-home-")
	if err != nil {
		return nil, err
	}
	server, err := start(home)
	if err != nil {
		_ = os.RemoveAll(home)
		return nil, err
	}
	server.home = home
	return server, nil
}

func (s *Server) awaitURL(ctx context.Context, ready readiness) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, ready.timeout)
	defer cancel()
	for {
		if url, ok := ready.check(ctx, s); ok {
			return url, nil
		}
		select {
		case <-s.child.ended:
			return "", errors.Join(errors.New("it ended before it was ready"), s.child.err)
		case <-ctx.Done():
			return "", fmt.Errorf("wait for %s: %w", ready.what, ctx.Err())
		case <-time.After(ready.interval):
		}
	}
}

// PID returns the server's process id.
func (s *Server) PID() int { return s.child.process.Pid }

// Output returns what the server has printed, on both streams. Stop discards it.
func (s *Server) Output() string {
	output, err := os.ReadFile(s.logPath)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) error { return s.child.process.Signal(signal) }

// Wait returns once the server has ended, with an error unless it exited with 0.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-s.child.ended:
		return s.child.err
	case <-ctx.Done():
		return fmt.Errorf("wait for the server to end: %w", ctx.Err())
	}
}

// Stop interrupts the server, so that it can flush its files, and kills it if
// it lingers. It returns once the process has ended, and may be called again.
func (s *Server) Stop() {
	// Both signals fail harmlessly on a process that has ended.
	_ = s.child.process.Signal(os.Interrupt)
	kill := time.AfterFunc(stopTimeout, func() { _ = s.child.process.Kill() })
	defer kill.Stop()
	<-s.child.ended
	if s.worker != nil {
		s.worker.Stop()
	}
	_ = os.Remove(s.logPath)
	_ = os.RemoveAll(s.home)
}
