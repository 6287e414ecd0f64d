package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"strconv"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
)

// JSONL writes an object for each measured request, with null for what is undefined,
// and the prompt and answer where they were stored. If records yields an error, the
// rows before it are written and the error is returned.
func JSONL(w io.Writer, records iter.Seq2[*meter.Record, error]) error {
	out, columns := bufio.NewWriter(w), columns()
	var line []byte
	err := eachMeasured(records, func(r *request) error {
		encoded, err := r.object(columns).MarshalJSON()
		if err != nil {
			return fmt.Errorf("encoding request %d of stage %d: %w", r.Index, r.Stage, err)
		}
		line = append(appendEscaped(line[:0], encoded), '\n')
		_, err = out.Write(line)
		return err
	})
	return cmp.Or(err, out.Flush())
}

func (r *request) object(columns []column) object {
	fields := make(object, len(columns))
	for i, c := range columns {
		fields[i] = field{c.name, c.value(r)}
	}
	if r.Prompt != "" {
		fields = append(fields, field{"prompt", r.Prompt})
	}
	if r.Answer != "" {
		fields = append(fields, field{"answer", r.Answer})
	}
	return fields
}

// CSV writes a header and the rows of JSONL, without prompts and answers. A cell is
// empty where its value is undefined, and is never a formula.
func CSV(w io.Writer, records iter.Seq2[*meter.Record, error]) error {
	out, columns := csv.NewWriter(w), columns()
	cells := make([]string, len(columns))
	for i, c := range columns {
		cells[i] = c.name
	}
	if err := out.Write(cells); err != nil {
		return err
	}
	err := eachMeasured(records, func(r *request) error {
		for i, c := range columns {
			cells[i] = csvCell(c.value(r))
		}
		return out.Write(cells)
	})
	out.Flush()
	return cmp.Or(err, out.Error())
}

func csvCell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return scrub.Cell(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func eachMeasured(records iter.Seq2[*meter.Record, error], write func(*request) error) error {
	for record, err := range records {
		if err != nil {
			return err
		}
		if record.Warmup {
			continue
		}
		if err := write(&request{record, meter.NewSample(record)}); err != nil {
			return err
		}
	}
	return nil
}
