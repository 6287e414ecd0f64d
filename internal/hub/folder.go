package hub

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// abandonedAfter is the age at which a temporary file's writer must have died.
const abandonedAfter = 10 * time.Minute

// Only files of this form are ever used or removed, whatever else is in the folder.
var cacheFilePattern = regexp.MustCompile(`^[0-9a-f]{32}(\.zip)?(\.\d+\.tmp)?$`)

// A cacheFolder holds files that appear whole or not at all, so processes share it without locks.
type cacheFolder string

// files returns those that are whole, and the size of those that are being written. It removes
// abandoned ones.
func (f cacheFolder) files() (whole []fs.FileInfo, claimed int64) {
	listing, _ := os.ReadDir(string(f)) // there is no folder before the first download
	for _, item := range listing {
		info, err := item.Info()
		switch {
		case err != nil || !info.Mode().IsRegular() || !cacheFilePattern.MatchString(item.Name()):
		case filepath.Ext(item.Name()) != ".tmp":
			whole = append(whole, info)
		case time.Since(info.ModTime()) <= abandonedAfter || !f.remove(item.Name()):
			claimed += info.Size()
		}
	}
	return whole, claimed
}

func (f cacheFolder) path(name string) string { return filepath.Join(string(f), name) }

// remove reports whether the file is gone, even if another process got there first.
func (f cacheFolder) remove(name string) bool {
	err := os.Remove(f.path(name))
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

var errUnwritable = errors.New("the folder cannot be written to")

// put stores what write produces. If the error is errUnwritable, write was not called.
func (f cacheFolder) put(name string, write func(*os.File) error) error {
	// Private, because the file may come from a private repository.
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return errors.Join(errUnwritable, err)
	}
	temporary, err := os.CreateTemp(string(f), name+".*.tmp")
	if err != nil {
		return errors.Join(errUnwritable, err)
	}
	defer os.Remove(temporary.Name())
	if err := cmp.Or(write(temporary), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), f.path(name))
}
