// Package testbed installs and starts the real programs that the interop
// suite and the benchmarks measure against. The product does not import it.
//
// Whatever is installed is pinned and kept in a cache folder. Servers listen
// on loopback, on a port that the kernel picks.
package testbed

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// cacheVariable names the environment variable that moves the cache folder.
const cacheVariable = "TOKENMETER_TEST_CACHE"

const completeMarker = ".complete"

// Cached returns the cache's folder for name and spec, calling fill on an
// empty folder unless an earlier call finished. The spec must hold everything
// that decides the contents. Several processes may ask at once.
func Cached(name string, spec []string, fill func(dir string) error) (string, error) {
	root, err := cacheRoot()
	if err != nil {
		return "", fmt.Errorf("open the test cache (set %s to move it): %w", cacheVariable, err)
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", spec))
	dir := filepath.Join(root, fmt.Sprintf("%s-%x", name, key[:6]))
	if err := fillOnce(dir, fill); err != nil {
		return "", fmt.Errorf("install %s in %s: %w", name, dir, err)
	}
	return dir, nil
}

// fillOnce marks a finished folder instead of renaming one into place, because
// conda and pip write the folder's path into the files that they install.
func fillOnce(dir string, fill func(dir string) error) error {
	unlock, err := lockedfile.MutexAt(dir + ".lock").Lock()
	if err != nil {
		return err
	}
	defer unlock()

	marker := filepath.Join(dir, completeMarker)
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := fill(dir); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o644)
}

func cacheRoot() (string, error) {
	root := os.Getenv(cacheVariable)
	if root == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		root = filepath.Join(userCache, "tokenmeter-test")
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(root)
}
