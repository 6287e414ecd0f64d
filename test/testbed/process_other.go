//go:build !linux

package testbed

import "os/exec"

// dieWithParent does nothing: the parent-death signal is Linux's.
func dieWithParent(*exec.Cmd) {}

// leadGroup does nothing: the servers that need it are installed only on Linux.
func leadGroup(*exec.Cmd) error { return nil }
