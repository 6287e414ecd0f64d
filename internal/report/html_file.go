package report

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"tokenmeter/internal/runfolder"
)

// SaveHTML adds the report to a run folder that has been closed, and returns its path. A file of that
// name may be the user's own, so it is never replaced.
func SaveHTML(dir string, result runfolder.Result) (string, error) {
	folder, err := runfolder.Open(dir)
	if err != nil {
		return "", err
	}
	var page bytes.Buffer
	if err := HTML(&page, folder, result, 0); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "report.html")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	_, err = page.WriteTo(file)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // half a page would pass for a whole one
	}
	return path, err
}
