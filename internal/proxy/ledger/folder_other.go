//go:build !unix

package ledger

// lockFolder has nothing to do on Windows, where a file that is open cannot be moved or deleted.
func lockFolder(string) (unlock func(), err error) { return func() {}, nil }
