package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SQLite keeps a write-ahead log, and an index of it, beside the file.
const (
	logSuffix   = "-wal"
	indexSuffix = "-shm"
)

// followLinks returns the name of the file itself, even if it has been moved away.
func followLinks(path string) string {
	const mostLinks = 40
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(folder, target)
		}
		path = target
	}
	return path
}

// removeSideFiles leaves those that it cannot remove to SQLite, which reports any trouble with them.
func removeSideFiles(path string) {
	os.Remove(path + logSuffix)
	os.Remove(path + indexSuffix)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func isAt(path string, file fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, file)
}

// sizeOf is zero for a file that is missing.
func sizeOf(path string) int64 {
	file, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return file.Size()
}
