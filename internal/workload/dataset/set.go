package dataset

import (
	"fmt"
	"slices"
	"time"

	"tokenmeter/internal/wire"
)

// A Set is the rows that were kept of a file, in the order to send them. It is safe for
// concurrent use.
type Set struct {
	name    string
	info    Info
	spool   *spool
	entries []entry
	rows    []group

	// start is the time that Outline.At counts from.
	start       instant
	speed       float64
	blockTokens int
}

// A group is the adjacent entries that make one row.
type group struct {
	first, count int32
	// delaysFollow is set if each turn's delay is the wait after it, not before it.
	delaysFollow bool
}

func (s *Set) parts(g group) []entry { return s.entries[g.first : g.first+g.count] }

// Len returns the number of rows, which is at least one.
func (s *Set) Len() int { return len(s.rows) }

// Info describes the file and the set.
func (s *Set) Info() Info {
	info := s.info
	info.Skipped, info.Notes = slices.Clone(info.Skipped), slices.Clone(info.Notes)
	return info
}

// Outline describes row i without reading it.
func (s *Set) Outline(i int) Outline {
	parts := s.parts(s.rows[i])
	o := Outline{At: s.due(&parts[0]), InputTokens: int(parts[0].input), OutputTokens: int(parts[0].output), Class: int(parts[0].class)}
	for _, p := range parts {
		o.Turns += int(p.turns)
	}
	return o
}

// Where names the file and the line of row i, as an error does.
func (s *Set) Where(i int) string {
	return fmt.Sprintf("%s, line %d", s.name, s.parts(s.rows[i])[0].line)
}

// Row reads row i, and any image files that it names. The caller owns the result.
func (s *Set) Row(i int) (Row, error) {
	var row Row
	parts := s.parts(s.rows[i])
	for j := range parts {
		p, err := s.readPart(&parts[j])
		if err != nil {
			return Row{}, fmt.Errorf("%s, line %d: %w", s.name, parts[j].line, err)
		}
		if j == 0 {
			row = p
			continue
		}
		row.Turns = append(row.Turns, p.Turns...)
		if row.Tools == nil {
			row.Tools = p.Tools
		}
	}
	for j := len(row.Turns) - 1; j > 0; j-- {
		from := j
		if s.rows[i].delaysFollow {
			from--
		}
		row.Turns[j].Delay = s.scaled(row.Turns[from].Delay)
	}
	row.Turns[0].Delay = 0
	return row, nil
}

func (s *Set) readPart(e *entry) (Row, error) {
	d := decoder{make([]byte, e.size)}
	if _, err := s.spool.file.ReadAt(d.in, e.offset); err != nil {
		return Row{}, fmt.Errorf("cannot read the row back from its temporary file: %w", err)
	}
	row := d.row()
	row.Turns[0].At = s.due(e)
	for i := range row.Turns {
		t := &row.Turns[i]
		t.Segments = fitSegments(t.Segments, s.blockTokens, t.InputTokens)
		for j := range t.Messages {
			whole, err := embedImages(t.Messages[j].Raw)
			if err != nil {
				return Row{}, err
			}
			t.Messages[j] = wire.ParseMessage(whole)
		}
	}
	return row, nil
}

func (s *Set) due(e *entry) time.Duration {
	if !e.traits.has(traitTimed) || !s.info.Timed {
		return 0
	}
	return s.scaled(time.Duration(max(e.at-s.start, 0)))
}

func (s *Set) scaled(d time.Duration) time.Duration {
	if s.speed == 1 {
		return d
	}
	return time.Duration(min(float64(d)/s.speed, maxInstant))
}

// Close frees the set's temporary file. It always returns nil.
func (s *Set) Close() error {
	s.spool.close()
	return nil
}
