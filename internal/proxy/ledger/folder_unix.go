//go:build unix

package ledger

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lockFolder makes proxies take turns. The lock is on the folder, since the file may be moved or
// missing. Where a folder cannot be locked, SQLite's own locks remain.
func lockFolder(path string) (unlock func(), err error) {
	const patience, pause = time.Second, 2 * time.Millisecond
	folder, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(patience)
	for errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			folder.Close()
			return nil, errFolderLocked
		}
		time.Sleep(pause)
	}
	return func() { folder.Close() }, nil
}
