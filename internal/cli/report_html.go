package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"

	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
)

const htmlReportFile = "report.html"

// writeHTMLReport adds the report to a run folder that has been closed. A file of that
// name may be the user's own, so it is never replaced.
func writeHTMLReport(dir string, result run.Result) error {
	folder, err := run.Open(dir)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := report.HTML(&page, folder, result, 0); err != nil {
		return err
	}
	path := filepath.Join(dir, htmlReportFile)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = page.WriteTo(file)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // half a page would pass for a whole one
	}
	return err
}

// saveHTMLReport says where the report is, or why there is none. A run is whole without it.
func (c console) saveHTMLReport(dir string, result run.Result) {
	stop := c.noteAfter(2*time.Second, "Writing the report.")
	err := writeHTMLReport(dir, result)
	stop()
	if err != nil {
		c.note("No report was written: %s. Make one with tokenmeter report --format html.", err)
		return
	}
	c.note("Report: %s", filepath.Join(dir, htmlReportFile))
}
