package ledger

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// writing waits a second for a lock. A commit survives the death of the process; only
// checkpoints wait for the disk. The log shrinks again after a reader has held it up.
const writing = "mode=rw&_txlock=immediate&_pragma=busy_timeout(1000)&_pragma=synchronous(normal)&_pragma=journal_size_limit(8388608)"

const private = 0o600

// A store is a ledger open for writing. One goroutine at a time may use it.
type store struct {
	path   string
	file   fs.FileInfo
	db     *sql.DB
	insert *sql.Stmt
}

func openStore(path string) (*store, error) {
	if err := claim(path); err != nil {
		return nil, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	db, err := connect(path, writing)
	if err != nil {
		return nil, err
	}
	s := &store{path: path, file: file, db: db}
	// SQLite does not wait for the lock that it needs to turn the log on.
	const patience, pause = 5 * time.Second, 20 * time.Millisecond
	deadline := time.Now().Add(patience)
	for err = s.prepare(); isBusy(err) && time.Now().Before(deadline); err = s.prepare() {
		time.Sleep(pause)
	}
	if err != nil {
		db.Close()
		if isReadOnly(err) {
			err = fmt.Errorf("%w: both the file and its folder must be writable", err)
		}
		return nil, err
	}
	return s, nil
}

// claim creates the file, or else makes sure that it is ours, before anything that could
// write has opened it. It never opens an existing file itself: closing that descriptor
// would release the locks that SQLite holds in this process.
func claim(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
	switch {
	case err == nil:
		return file.Close()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the folder %s does not exist: create it, or name another file", filepath.Dir(path))
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	s, err := openSnapshot(path)
	if err != nil {
		return err
	}
	s.close()
	if s.version > 0 {
		return nil // its owner may have shared it on purpose
	}
	return os.Chmod(path, private)
}

func (s *store) prepare() (err error) {
	var mode string
	if err := s.db.QueryRow("PRAGMA journal_mode = wal").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system cannot hold a write-ahead log: put it on a local disk")
	}
	if err := migrate(s.db, migrations()); err != nil {
		return err
	}
	s.insert, err = s.db.Prepare(insertRow)
	return err
}

// write stores all the rows, or none.
func (s *store) write(rows []*row) error {
	return transact(s.db, func(tx *sql.Tx) error {
		insert := tx.Stmt(s.insert)
		var values []any
		for _, r := range rows {
			values = r.appendValues(values[:0])
			var err error
			if r.unmetered {
				_, err = tx.Exec(insertUnmetered, values...)
			} else {
				_, err = insert.Exec(values...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// deleteBefore deletes up to limit of the oldest rows, and reports whether more may be left.
func (s *store) deleteBefore(cutoff time.Time, limit int64) (more bool, err error) {
	result, err := s.db.Exec(`DELETE FROM requests WHERE rowid IN
		(SELECT rowid FROM requests WHERE time_us < ? ORDER BY time_us LIMIT ?)`, cutoff.UnixMicro(), limit)
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	return deleted == limit, err
}

// moved reports whether the file was deleted or renamed. SQLite would write on
// regardless, where no one will look.
func (s *store) moved() bool {
	now, err := os.Stat(s.path)
	return errors.Is(err, fs.ErrNotExist) || (err == nil && !os.SameFile(now, s.file))
}

func (s *store) close() error {
	if s.moved() {
		// SQLite would not fold the log into a file that has moved.
		_, err := s.db.Exec("PRAGMA wal_checkpoint(truncate)")
		return errors.Join(err, s.db.Close())
	}
	return s.db.Close()
}
