//go:build !linux

package testbed

import (
	"errors"
	"os/exec"
)

var errNoNamespaces = errors.New("network namespaces need Linux")

// RunWithoutNetwork fails: network namespaces are Linux's.
func RunWithoutNetwork(*exec.Cmd) error { return errNoNamespaces }

// RaiseLoopback fails likewise.
func RaiseLoopback() error { return errNoNamespaces }
