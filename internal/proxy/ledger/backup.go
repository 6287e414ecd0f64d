package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Backup writes one state of the ledger at path to a new file, and holds up no writer.
func Backup(ctx context.Context, path, target string) error {
	r, err := OpenReader(path)
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is in the way of the backup: name a new file", target)
	}
	// A backup that is cut short must not pass for a whole one.
	partial, err := os.CreateTemp(filepath.Dir(target), ".tokenmeter-backup-*")
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	absolute, err := filepath.Abs(partial.Name()) // so that no name passes for a URI
	if err != nil {
		return err
	}
	source := r.snapshots[0]
	_, err = source.db.ExecContext(ctx, "VACUUM INTO ?", absolute)
	if err = errors.Join(source.verify(), err, partial.Sync(), partial.Close()); err != nil {
		return fileError(path, fmt.Errorf("cannot back it up: %w", err))
	}
	return os.Rename(partial.Name(), target)
}
