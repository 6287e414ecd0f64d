package cli

import "errors"

// Exit codes. Scripts depend on them.
const (
	exitOK            = 0
	exitFailed        = 1
	exitUsage         = 2
	exitObjective     = 3
	exitUntrustworthy = 4
	exitInterrupted   = 130
)

// An exitError gives an error its exit code.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// usageError marks err as wrong usage or input, found before any load was sent.
func usageError(err error) error {
	return &exitError{exitUsage, err}
}

func exitCode(err error) int {
	if err == nil {
		return exitOK
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	return exitFailed
}
