package ledger

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The ways to read a file. None can change it.
const (
	// alongside shares the write-ahead log, and its index, with any writer.
	alongside = "mode=ro&_pragma=busy_timeout(5000)"
	// atRest is for a file with no log. It creates nothing, so the folder may be read-only.
	atRest = "mode=ro&immutable=1"
	// unindexed is for a log whose index is lost and cannot be made, and builds one in memory.
	unindexed = "mode=ro&vfs=unix-none&_pragma=locking_mode(exclusive)"
)

// A snapshot is a ledger as it was when it was opened.
type snapshot struct {
	path    string
	db      *sql.DB
	tx      *sql.Tx
	version int
	// unlocked is set where no lock keeps a writer from changing the file under us.
	unlocked fs.FileInfo
}

func openSnapshot(path string) (*snapshot, error) {
	const smallestPage = 512 // SQLite would take a file of one byte for an empty one
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || (info.Size() > 0 && info.Size() < smallestPage) {
		return nil, errNotLedger
	}
	target, err := filepath.EvalSymlinks(path) // the log is beside the file itself
	if err != nil {
		return nil, err
	}
	if !exists(target + "-wal") {
		return beginSnapshot(path, atRest, info)
	}
	s, err := beginSnapshot(path, alongside, nil)
	if isReadOnly(err) && !exists(target+"-shm") {
		return beginSnapshot(path, unindexed, info)
	}
	return s, err
}

func beginSnapshot(path, parameters string, unlocked fs.FileInfo) (*snapshot, error) {
	db, err := connect(path, parameters)
	if err != nil {
		return nil, err
	}
	s := &snapshot{path: path, db: db, unlocked: unlocked}
	if s.tx, err = db.Begin(); err == nil {
		s.version, err = schemaVersion(s.tx, len(migrations()))
	}
	if err != nil {
		s.close()
		if isNotDatabase(err) {
			err = errNotLedger
		} else if isReadOnly(err) {
			err = fmt.Errorf("%w: a ledger is private, so run as its owner, or allow reading it and its -wal and -shm files", err)
		}
		return nil, err
	}
	return s, nil
}

// verify fails if what was read may be a mix of two states of the file.
func (s *snapshot) verify() error {
	if s.unlocked == nil {
		return nil
	}
	now, err := os.Stat(s.path)
	if err == nil && (now.Size() != s.unlocked.Size() || !now.ModTime().Equal(s.unlocked.ModTime())) {
		return errors.New("a writer started while it was being read: try again")
	}
	return err
}

func (s *snapshot) close() {
	if s.tx != nil {
		_ = s.tx.Rollback() // nothing was written
	}
	s.db.Close()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
