package ledger

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"time"
)

// A cursor stands on one request of one file. It reads a chunk at a time, each in a short
// transaction of its own, so that no report holds up a writer, however slowly it is consumed.
type cursor struct {
	file      *snapshot
	selected  selection
	chunkRows int
	// The requests that arrived from next, and before until, are yet to be read.
	next, until int64
	chunk       []request
	at          int

	// The columns are scanned into targets, which are fields of scanned.
	columns string
	targets []any
	scanned request
}

func newCursor(file *snapshot, selected selection, files int) *cursor {
	const mostRows, leastRows = 4096, 128
	c := &cursor{file: file, selected: selected, chunkRows: max(mostRows/files, leastRows)}
	if selected.prefixes {
		c.chunkRows = leastRows
	}
	c.next, c.until = selected.bounds()
	c.chooseColumns()
	return c
}

func (c *cursor) current() *request { return &c.chunk[c.at] }

func (c *cursor) advance(ctx context.Context) (ok bool, err error) {
	c.at++
	for c.at >= len(c.chunk) {
		if c.next >= c.until {
			return false, nil
		}
		if err := c.readChunk(ctx); err != nil {
			return false, err
		}
	}
	return true, nil
}

// readChunk finds the chunk's end first, so that a filter which matches little still reads little.
func (c *cursor) readChunk(ctx context.Context) error {
	end := c.until
	err := c.file.query(ctx, "SELECT time_us + 1 FROM requests WHERE time_us >= ? AND time_us < ? ORDER BY time_us LIMIT 1 OFFSET ?",
		[]any{c.next, c.until, c.chunkRows}, func(rows *sql.Rows) error { return rows.Scan(&end) })
	if err != nil {
		return err
	}
	part := c.selected.Filter
	part.Since, part.Until = time.UnixMicro(c.next), time.UnixMicro(end)
	where, arguments := part.where()
	limit := int64(-1) // none
	if c.selected.oneIn > 1 {
		limit = max(int64(c.chunkRows)/c.selected.oneIn, 1)
	}
	if c.selected.leastWait != nil {
		where, arguments = where+" AND (ttft_ms IS NULL OR ttft_ms >= ?)", append(arguments, *c.selected.leastWait)
	}
	c.next, c.chunk, c.at = end, c.chunk[:0], 0
	// The plus keeps SQLite on the index of times.
	query := "SELECT " + c.columns + " FROM requests WHERE " + where + " AND +rowid <= ? ORDER BY time_us, id LIMIT ?"
	return c.file.query(ctx, query, append(arguments, c.file.lastRow, limit), c.scan)
}

// chooseColumns reads no more than the selection needs, since each column takes its time.
func (c *cursor) chooseColumns() {
	r := &c.scanned
	var names []string
	read := func(into any, expression string) {
		names, c.targets = append(names, expression), append(c.targets, into)
	}
	*r = request{cacheWrite: unknown, cacheWriteHour: unknown, reasoning: unknown, duration: unknown}
	read((*keyColumn)(&r.time), "time_us")
	read((*keyColumn)(&r.id), "id")
	read((*textColumn)(&r.model), "model")
	read((*textColumn)(&r.outcome), "outcome")
	read(&r.stream, "stream")
	read((*countColumn)(&r.input), "input_tokens")
	read((*countColumn)(&r.cached), "cached_tokens")
	read((*countColumn)(&r.output), "output_tokens")
	read((*timeColumn)(&r.ttft), "ttft_ms")
	read((*timeColumn)(&r.tpot), "tpot_ms")
	read((*timeColumn)(&r.e2e), "e2e_ms")
	if c.file.version >= 2 {
		read((*timeColumn)(&r.duration), "duration_ms")
	}
	if !c.selected.lean {
		read((*textColumn)(&r.protocol), "protocol")
		read((*textColumn)(&r.caller), "caller")
		read((*countColumn)(&r.reasoning), "reasoning_tokens")
		read(&r.inputGuessed, "input_tokens_source IS 'estimate'")
		read(&r.outputGuessed, "output_tokens_source IS 'estimate'")
	}
	if !c.selected.lean && c.file.version >= 2 {
		read((*countColumn)(&r.cacheWrite), "cache_write_tokens")
		read((*countColumn)(&r.cacheWriteHour), "cache_write_1h_tokens")
	}
	if c.selected.prefixes {
		read(&r.promptBytes, "ifnull(prompt_bytes, 0)")
		read(&r.prefixes, "prefixes")
	}
	if c.selected.leastWait != nil {
		read((*textColumn)(&r.responseID), "response_id")
	}
	c.columns = strings.Join(names, ", ")
}

func (c *cursor) scan(rows *sql.Rows) error {
	err := rows.Scan(c.targets...)
	c.chunk = append(c.chunk, c.scanned)
	return err
}

// Columns scan themselves, which is quicker than reflection. NULL is unknown, or empty.
type (
	keyColumn   int64
	textColumn  string
	countColumn int64
	timeColumn  float64
)

func (c *keyColumn) Scan(value any) error {
	key, ok := value.(int64)
	if !ok {
		return errors.New("it is not a whole number")
	}
	*c = keyColumn(key)
	return nil
}

func (c *textColumn) Scan(value any) error {
	text, _ := value.(string)
	*c = textColumn(text)
	return nil
}

// A server may claim any count, and one that no request can have must not overflow a total.
func (c *countColumn) Scan(value any) error {
	*c = unknown
	if count, ok := value.(int64); ok && count >= 0 && count <= math.MaxInt32 {
		*c = countColumn(count)
	}
	return nil
}

func (c *timeColumn) Scan(value any) error {
	*c = unknown
	if ms, ok := value.(float64); ok {
		*c = timeColumn(ms)
	}
	return nil
}
