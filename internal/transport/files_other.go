//go:build !unix

package transport

// RoomForConnections returns how many connections fit. This system has no limit
// on open files to raise.
func RoomForConnections(int) int { return maxConnections }
