//go:build !linux

package testbed

import "os/exec"

// dieWithParent does nothing: the parent-death signal is Linux's.
func dieWithParent(*exec.Cmd) {}
