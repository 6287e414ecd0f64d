package testbed

import (
	"bytes"
	"fmt"
	"os"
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
	child, err := spawn(cmd)
	if err == nil {
		<-child.ended
		err = child.err
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &output)
	}
	return nil
}

// child is a process that has started.
type child struct {
	process *os.Process
	ended   chan struct{}
	err     error // from Wait; valid once ended is closed
}

func spawn(cmd *exec.Cmd) (*child, error) {
	dieWithParent(cmd)
	c := &child{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(c.ended)
		err := cmd.Start()
		started <- err
		if err == nil {
			c.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	c.process = cmd.Process
	return c, nil
}
