package testbed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCachedFillsOncePerSpec(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	var fills atomic.Int32
	var callers sync.WaitGroup
	for _, spec := range [][]string{{"a", "b"}, {"a", "b"}, {"a b"}, {"a b"}} {
		callers.Go(func() {
			_, err := Cached("tool", spec, func(string) error {
				fills.Add(1)
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if got := fills.Load(); got != 2 {
		t.Errorf("two specs were filled %d times", got)
	}
}

func TestCachedDiscardsAnUnfinishedInstall(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	errCut := errors.New("download cut")
	_, err := Cached("tool", nil, func(dir string) error {
		return errors.Join(errCut, os.WriteFile(filepath.Join(dir, "half"), nil, 0o644))
	})
	if !errors.Is(err, errCut) {
		t.Fatalf("got %v, want the install's error", err)
	}

	dir, err := Cached("tool", nil, func(string) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(dir, "half")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the unfinished install's file was kept: %v", err)
	}
}
