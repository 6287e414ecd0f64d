//go:build !windows

package cli

import (
	"os/signal"
	"syscall"
)

func enableEscapes(int) bool { return true }

// writeInBackground keeps a terminal from stopping a background job that writes to it.
func writeInBackground() { signal.Ignore(syscall.SIGTTOU) }
