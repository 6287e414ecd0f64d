//go:build unix

package transport

import "syscall"

// reservedFiles is room for the run folder, the pollers and name look-ups.
const reservedFiles = 64

// RoomForConnections tries to raise the limit on open files to fit n connections,
// and returns how many fit.
func RoomForConnections(n int) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return maxConnections
	}
	// The runtime has already raised the soft limit as far as the hard one, which
	// takes privilege to raise.
	raised := limit
	grow(&raised.Cur, n+reservedFiles)
	grow(&raised.Max, n+reservedFiles)
	if raised != limit && syscall.Setrlimit(syscall.RLIMIT_NOFILE, &raised) == nil {
		limit = raised
	}
	return max(0, int(min(limit.Cur, maxConnections+reservedFiles))-reservedFiles)
}

// grow is generic because systems disagree on the type of a limit.
func grow[T int64 | uint64](limit *T, atLeast int) { *limit = max(*limit, T(atLeast)) }
