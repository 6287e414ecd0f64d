//go:build !unix

package transport

// RaiseFileLimit does nothing, since this system has no limit on open files.
func RaiseFileLimit(int) {}

// RoomForConnections returns how many connections fit.
func RoomForConnections() int { return maxConnections }
