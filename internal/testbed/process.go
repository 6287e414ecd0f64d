package testbed

import (
	"bytes"
	"fmt"
	"os/exec"
	"runtime"
)

// Run runs cmd to its end. Output that cmd does not direct elsewhere goes into
// the error. On Linux the child is killed if this process dies.
func Run(cmd *exec.Cmd) error {
	var output bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &output
	}
	ended, err := spawn(cmd)
	if err == nil {
		err = <-ended
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &output)
	}
	return nil
}

// spawn starts cmd. The channel gives the result of Wait, then is closed.
func spawn(cmd *exec.Cmd) (<-chan error, error) {
	dieWithParent(cmd)
	started, ended := make(chan error), make(chan error, 1)
	go func() {
		// To Linux the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		err := cmd.Start()
		started <- err
		if err == nil {
			ended <- cmd.Wait()
		}
	}()
	return ended, <-started
}
