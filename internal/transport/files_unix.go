//go:build unix

package transport

import "syscall"

// reservedFiles is room for the run folder, the pollers and name look-ups.
const reservedFiles = 64

// RaiseFileLimit tries to make the process's limit on open files fit n connections.
func RaiseFileLimit(n int) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	// The runtime has already raised the soft limit as far as the hard one, which
	// takes privilege to raise.
	raised := limit
	grow(&raised.Cur, n+reservedFiles)
	grow(&raised.Max, n+reservedFiles)
	if raised != limit {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &raised) // RoomForConnections tells what came of it
	}
}

// RoomForConnections returns how many connections fit the limit on open files.
func RoomForConnections() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return maxConnections
	}
	return max(0, int(min(limit.Cur, maxConnections+reservedFiles))-reservedFiles)
}

// grow is generic because systems disagree on the type of a limit.
func grow[T int64 | uint64](limit *T, atLeast int) { *limit = max(*limit, T(atLeast)) }
