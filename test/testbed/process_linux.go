package testbed

import (
	"os/exec"
	"syscall"
)

func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// watchGroup leaves behind a subshell that kills the process group once standard input is closed.
const watchGroup = `exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&-`

// leadGroup makes cmd start a process group, which is killed once cmd ends or this process dies.
// The parent-death signal alone reaches only cmd, and vLLM's engine core would outlive it.
func leadGroup(cmd *exec.Cmd) error {
	cmd.Args = append([]string{"/bin/sh", "-c", watchGroup, "sh", cmd.Path}, cmd.Args[1:]...)
	cmd.Path = cmd.Args[0]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe() // Wait closes it
	return err
}
