package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/meter"
)

// A Filter selects requests. Its zero value selects all.
type Filter struct {
	// A request arrived at or after Since, and before Until.
	Since, Until time.Time
	// A request has one of the Models and one of the Callers. The empty string stands for none.
	Models, Callers []string
}

// A Reader reads several ledgers as one, as they were when it was opened. It changes none,
// and holds up no writer.
type Reader struct {
	snapshots []*snapshot
}

// OpenReader opens ledgers for reading. A row that is in several of them counts once.
func OpenReader(paths ...string) (*Reader, error) {
	r := new(Reader)
	for _, path := range paths {
		s, err := openSnapshot(path)
		if err == nil {
			r.snapshots = append(r.snapshots, s)
			if s.version == 0 {
				err = errors.New("it is empty, and no proxy has opened it yet")
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.New("there is no such file: name the one that the proxy's --db names")
		}
		if err != nil {
			r.Close()
			return nil, fileError(path, err)
		}
	}
	return r, nil
}

// Close releases the files.
func (r *Reader) Close() {
	for _, s := range r.snapshots {
		s.close()
	}
}

// unknown stands for a count or a time that is NULL.
const unknown = -1

// A request is what reports need of a row.
type request struct {
	time, id                         int64
	protocol, model, caller          string
	outcome                          meter.Outcome
	input, cached, output, reasoning int64
	cacheWrite, cacheWriteHour       int64
	inputGuessed, outputGuessed      bool
	ttft, tpot, e2e                  float64
	promptBytes                      int64
	prefixes                         []byte
}

func (r *request) estimated() bool { return r.inputGuessed || r.outputGuessed }

func (r *request) compare(other *request) int {
	return cmp.Or(cmp.Compare(r.time, other.time), cmp.Compare(r.id, other.id))
}

// A selection is what one report reads.
type selection struct {
	Filter
	prefixes bool
}

func (s selection) query(version int) (text string, arguments []any) {
	cacheWrites := "ifnull(cache_write_tokens, -1), ifnull(cache_write_1h_tokens, -1)"
	if version < 2 {
		cacheWrites = "-1, -1"
	}
	text = `SELECT time_us, id, ifnull(protocol, ''), ifnull(model, ''), ifnull(caller, ''), outcome,
		ifnull(input_tokens, -1), ifnull(cached_tokens, -1), ifnull(output_tokens, -1), ifnull(reasoning_tokens, -1),
		input_tokens_source IS 'estimate', output_tokens_source IS 'estimate',
		ifnull(ttft_ms, -1.0), ifnull(tpot_ms, -1.0), ifnull(e2e_ms, -1.0), ifnull(prompt_bytes, 0), iif(?, prefixes, NULL),
		` + cacheWrites + " FROM requests WHERE "
	where, arguments := s.where()
	return text + where + " ORDER BY time_us, id", append([]any{s.prefixes}, arguments...)
}

// where returns the filter as a condition on either table of requests.
func (f Filter) where() (text string, arguments []any) {
	text = "true"
	if !f.Since.IsZero() {
		text, arguments = text+" AND time_us >= ?", append(arguments, f.Since.UnixMicro())
	}
	if !f.Until.IsZero() {
		text, arguments = text+" AND time_us < ?", append(arguments, f.Until.UnixMicro())
	}
	oneOf := func(column string, values []string) {
		if len(values) > 0 {
			text += " AND ifnull(" + column + ", '') IN (?" + strings.Repeat(", ?", len(values)-1) + ")"
		}
		for _, value := range values {
			arguments = append(arguments, value)
		}
	}
	oneOf("model", f.Models)
	oneOf("caller", f.Callers)
	return text, arguments
}

// A cursor stands on one row of one file.
type cursor struct {
	file *snapshot
	rows *sql.Rows
	request
}

func (c *cursor) advance() (ok bool, err error) {
	if !c.rows.Next() {
		return false, cmp.Or(c.file.verify(), c.rows.Err()) // a change may look like damage
	}
	err = c.rows.Scan(&c.time, &c.id, &c.protocol, &c.model, &c.caller, (*string)(&c.outcome),
		&c.input, &c.cached, &c.output, &c.reasoning, &c.inputGuessed, &c.outputGuessed,
		&c.ttft, &c.tpot, &c.e2e, &c.promptBytes, &c.prefixes, &c.cacheWrite, &c.cacheWriteHour)
	// A server may claim any count, and one that no request can have must not overflow a total.
	for _, count := range [...]*int64{&c.input, &c.cached, &c.output, &c.reasoning, &c.cacheWrite, &c.cacheWriteHour} {
		if *count < 0 || *count > math.MaxInt32 {
			*count = unknown
		}
	}
	return err == nil, err
}

// each visits the selected requests in order of arrival. A request is valid until the next.
func (r *Reader) each(ctx context.Context, selected selection, visit func(*request) error) error {
	// The cursors are kept sorted, so the copies of a row come one after another.
	var cursors []*cursor
	step := func(c *cursor) error {
		ok, err := c.advance()
		if err != nil {
			return fileError(c.file.path, err)
		}
		if ok {
			at, _ := slices.BinarySearchFunc(cursors, c, func(a, b *cursor) int { return a.compare(&b.request) })
			cursors = slices.Insert(cursors, at, c)
		}
		return nil
	}
	for _, file := range r.snapshots {
		query, arguments := selected.query(file.version)
		rows, err := file.tx.Query(query, arguments...)
		if err != nil {
			return fileError(file.path, cmp.Or(file.verify(), err))
		}
		defer rows.Close()
		if err := step(&cursor{file: file, rows: rows}); err != nil {
			return err
		}
	}
	for len(cursors) > 0 && ctx.Err() == nil {
		first := cursors[0]
		cursors = slices.Delete(cursors, 0, 1)
		if len(cursors) == 0 || first.compare(&cursors[0].request) != 0 {
			if err := visit(&first.request); err != nil {
				return err
			}
		}
		if err := step(first); err != nil {
			return err
		}
	}
	return ctx.Err()
}
