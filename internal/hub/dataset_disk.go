package hub

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"
)

// Only files of this form are ever used or removed.
var shelvedPattern = regexp.MustCompile(`^[0-9a-f]{32}(\.\d+\.tmp)?$`)

// A shelf is the folder for one file of a dataset, and keeps its latest version. A
// file's modification time is when the Hub last had it. Datasets dwarf tokenizers, so
// they are outside the disk cache's limit. The zero value holds nothing.
type shelf struct{ dir string }

func (c diskCache) shelf(key string) shelf {
	if c.dir == "" {
		return shelf{}
	}
	return shelf{filepath.Join(filepath.Dir(c.dir), "datasets", hashName(key))}
}

// files returns what is on the shelf, temporary files included.
func (s shelf) files() []os.FileInfo {
	listing, _ := os.ReadDir(s.dir) // there is no folder before the first download
	var found []os.FileInfo
	for _, item := range listing {
		if info, err := item.Info(); err == nil && info.Mode().IsRegular() && shelvedPattern.MatchString(item.Name()) {
			found = append(found, info)
		}
	}
	return found
}

func isTemporary(info os.FileInfo) bool { return filepath.Ext(info.Name()) == ".tmp" }

// newest returns an empty path if the shelf has no whole file.
func (s shelf) newest() (path string, checked time.Time) {
	for _, info := range s.files() {
		if !isTemporary(info) && (path == "" || info.ModTime().After(checked)) {
			path, checked = filepath.Join(s.dir, info.Name()), info.ModTime()
		}
	}
	return path, checked
}

// confirm returns the path of a version that the Hub has just named, if it is here.
func (s shelf) confirm(version string) string {
	held, _ := s.newest()
	if version == "" || filepath.Base(held) != hashName(version) {
		return ""
	}
	markUsed(held)
	return held
}

// put stores what write produces, whole or not at all. If the cache is off or
// read-only, the file goes to a scratch folder.
func (s shelf) put(version string, scratch *scratchFolders, write func(io.Writer) error) (string, error) {
	s.removeIf(func(info os.FileInfo) bool { return isTemporary(info) && time.Since(info.ModTime()) > abandonedAfter })
	name := hashName(version)
	temporary, err := s.create(name)
	if err != nil {
		if s.dir, err = scratch.create(); err != nil {
			return "", err
		}
		if temporary, err = s.create(name); err != nil {
			return "", err
		}
	}
	defer os.Remove(temporary.Name())
	// Unlike a tokenizer's entry it has no checksum, so it must be on the disk before it has its name.
	if err := cmp.Or(write(temporary), temporary.Sync(), temporary.Close()); err != nil {
		return "", err
	}
	path := filepath.Join(s.dir, name)
	if err := os.Rename(temporary.Name(), path); err != nil {
		return "", err
	}
	s.removeIf(func(info os.FileInfo) bool { return !isTemporary(info) && info.Name() != name })
	return path, nil
}

func (s shelf) create(name string) (*os.File, error) {
	if s.dir == "" {
		return nil, errors.New("the disk cache is off")
	}
	// Private, because the file may come from a private repository.
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(s.dir, name+".*.tmp")
}

func (s shelf) removeIf(unwanted func(os.FileInfo) bool) {
	for _, info := range s.files() {
		if unwanted(info) {
			_ = os.Remove(filepath.Join(s.dir, info.Name())) // the next download tries again
		}
	}
}

// scratchFolders are temporary folders that last as long as a Store.
type scratchFolders struct {
	mu   sync.Mutex
	dirs []string
}

func (f *scratchFolders) create() (string, error) {
	dir, err := os.MkdirTemp("", "tokenmeter-dataset-")
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirs = append(f.dirs, dir)
	return dir, nil
}

func (f *scratchFolders) removeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dir := range f.dirs {
		_ = os.RemoveAll(dir) // the system clears its temporary folder in the end
	}
	f.dirs = nil
}
