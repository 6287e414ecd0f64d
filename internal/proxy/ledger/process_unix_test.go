//go:build unix

package ledger

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// A child is a writer in another process.
type child struct {
	*exec.Cmd
	stop     io.Closer
	progress *bufio.Reader
}

func startChild(t *testing.T, path string) child {
	t.Helper()
	c := child{Cmd: exec.CommandContext(t.Context(), must(os.Executable()))}
	c.Env, c.Stderr = append(os.Environ(), childVariable+"="+path, "GORACE=atexit_sleep_ms=0"), os.Stderr
	c.stop, c.progress = must(c.StdinPipe()), bufio.NewReader(must(c.StdoutPipe()))
	check(t, c.Start())
	return c
}

// await returns the rows that the child has written, once they are enough or it has ended.
func (c child) await(enough int64) (written int64) {
	for written < enough {
		if _, err := fmt.Fscanln(c.progress, &written); err != nil {
			break
		}
	}
	return written
}

func wantIntact(t *testing.T, path string) {
	t.Helper()
	if got := ask(t, path, "PRAGMA integrity_check"); got != "ok" {
		t.Error(got)
	}
}

func TestAKilledWriterLosesNothingThatItCommitted(t *testing.T) {
	path := newPath(t)
	c := startChild(t, path)
	written := c.await(500)
	check(t, c.Process.Kill())
	wantError(t, c.Wait(), "killed")

	rows := usageOf(t, Query{}, path).Total.Requests
	if written < 500 || rows < written {
		t.Fatalf("%d rows of the %d that were written", rows, written)
	}
	// A backup may hold the log without its index, in a folder where none can be made.
	backup := copyFile(t, path, newPath(t))
	copyFile(t, path+"-wal", backup+"-wal")
	s := must(beginSnapshot(backup, unindexed, nil))
	r := Reader{[]*snapshot{s}}
	got := must(r.Usage(t.Context(), Query{})).Total.Requests
	r.Close()
	if got != rows || exists(backup+"-shm") {
		t.Errorf("the backup has %d rows of %d, or gained an index", got, rows)
	}
	wantRows(t, rows, backup, path)

	wantRows(t, rows+1, write(t, path, entry(time.Now())))
	wantIntact(t, path)
}

func TestProcessesShareAFile(t *testing.T) {
	path := newPath(t)
	children := []child{startChild(t, path), startChild(t, path), startChild(t, path)}
	for _, c := range children {
		c.await(500)
	}
	if rows := usageOf(t, Query{}, path).Total.Requests; rows < 1500 {
		t.Errorf("a reader beside them saw %d rows", rows)
	}
	var written int64
	for _, c := range children {
		c.stop.Close()
		written += c.await(1 << 62)
		check(t, c.Wait())
	}
	wantRows(t, written, path)
	wantIntact(t, path)
}

func TestTheFilesArePrivate(t *testing.T) {
	for _, touched := range []bool{false, true} {
		dir := t.TempDir()
		path := filepath.Join(dir, "a?mode=ro#%41 b.db")
		if touched {
			check(t, os.WriteFile(path, nil, 0o644))
		}
		w := must(Open(path, Options{}))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if mode := must(os.Stat(path + suffix)).Mode(); mode != 0o600 {
				t.Errorf("the mode of %s is %v", path+suffix, mode)
			}
		}
		check(t, w.Close())
	}
}

func TestReadingLeavesAFolderAsItWas(t *testing.T) {
	path := write(t, newPath(t), entry(epoch()))
	dir := filepath.Dir(path)
	check(t, os.Chmod(dir, 0o500))
	defer func() { check(t, os.Chmod(dir, 0o700)) }()
	wantRows(t, 1, path)
	if files := must(os.ReadDir(dir)); len(files) != 1 { // root is not bound by the mode
		t.Errorf("the folder holds %v", files)
	}
}
