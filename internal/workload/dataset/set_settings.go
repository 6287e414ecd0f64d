package dataset

import (
	"encoding/json"
	"fmt"
)

// Settings returns a row's Tools and Fields, without the cost of reading its images.
func (s *Set) Settings(i int) (tools, fields json.RawMessage, err error) {
	for j, part := range s.parts(s.rows[i]) {
		d := decoder{make([]byte, part.size)}
		if _, err := s.spool.file.ReadAt(d.in, part.offset); err != nil {
			return nil, nil, fmt.Errorf("cannot read a row back from its temporary file: %w", err)
		}
		row := d.row()
		if j == 0 {
			fields = row.Fields
		}
		if row.Tools != nil {
			return row.Tools, fields, nil
		}
	}
	return nil, fields, nil
}
