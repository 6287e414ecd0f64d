package fleet

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"tokenmeter/internal/workload"
	"tokenmeter/internal/workload/dataset"
)

// writeRows writes a dataset as the run will send it: filtered, in order, and with its images.
// So a worker needs no format, flag or path of the coordinator's.
func writeRows(w io.Writer, rows workload.Rows) error {
	var frames frames
	for i := range rows.Len() {
		row, err := rows.Row(i)
		if err == nil {
			err = frames.write(w, storedRow{rows.Outline(i), row})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type storedRow struct {
	Outline dataset.Outline
	Row     dataset.Row
}

// A rowFile is what writeRows wrote, as workload.Rows. Memory holds only the outlines.
type rowFile struct {
	file     *os.File
	outlines []dataset.Outline
	ends     []int64
}

func indexRows(file *os.File) (*rowFile, error) {
	f := &rowFile{file: file}
	in := bufio.NewReaderSize(file, bufferBytes)
	var frames frames
	for end := int64(0); ; {
		var row struct{ Outline dataset.Outline }
		size, err := frames.read(in, &row)
		if errors.Is(err, io.EOF) && f.Len() > 0 {
			return f, nil
		} else if err != nil {
			return nil, fmt.Errorf("row %d of the dataset: %w", f.Len()+1, err)
		}
		end += int64(size)
		f.outlines, f.ends = append(f.outlines, row.Outline), append(f.ends, end)
	}
}

func (f *rowFile) Len() int { return len(f.outlines) }

func (f *rowFile) Outline(i int) dataset.Outline { return f.outlines[i] }

func (f *rowFile) Row(i int) (dataset.Row, error) {
	var begins int64
	if i > 0 {
		begins = f.ends[i-1]
	}
	var stored storedRow
	_, err := new(frames).read(io.NewSectionReader(f.file, begins, f.ends[i]-begins), &stored)
	return stored.Row, err
}
