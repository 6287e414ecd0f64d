package ledger

import (
	"context"
	"database/sql"
	"math"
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
}

func newCursor(file *snapshot, selected selection, files int) *cursor {
	const mostRows, leastRows = 4096, 128
	c := &cursor{file: file, selected: selected, chunkRows: max(mostRows/files, leastRows)}
	if selected.prefixes {
		c.chunkRows = leastRows
	}
	c.next, c.until = selected.bounds()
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
	c.next, c.chunk, c.at = end, c.chunk[:0], 0
	// The plus keeps SQLite on the index of times.
	query := "SELECT " + c.columns() + " FROM requests WHERE " + where + " AND +rowid <= ? ORDER BY time_us, id"
	return c.file.query(ctx, query, append(arguments, c.file.lastRow), c.scan)
}

func (c *cursor) columns() string {
	prefixes, added := "NULL", "-1, -1"
	if c.selected.prefixes {
		prefixes = "prefixes"
	}
	if c.file.version >= 2 {
		added = "ifnull(cache_write_tokens, -1), ifnull(cache_write_1h_tokens, -1)"
	}
	return `time_us, id, ifnull(protocol, ''), ifnull(model, ''), ifnull(caller, ''), outcome,
		ifnull(input_tokens, -1), ifnull(cached_tokens, -1), ifnull(output_tokens, -1), ifnull(reasoning_tokens, -1),
		input_tokens_source IS 'estimate', output_tokens_source IS 'estimate',
		ifnull(ttft_ms, -1.0), ifnull(tpot_ms, -1.0), ifnull(e2e_ms, -1.0), ifnull(prompt_bytes, 0), ` + prefixes + ", " + added
}

func (c *cursor) scan(rows *sql.Rows) error {
	c.chunk = append(c.chunk, request{})
	r := &c.chunk[len(c.chunk)-1]
	err := rows.Scan(&r.time, &r.id, &r.protocol, &r.model, &r.caller, (*string)(&r.outcome),
		&r.input, &r.cached, &r.output, &r.reasoning, &r.inputGuessed, &r.outputGuessed,
		&r.ttft, &r.tpot, &r.e2e, &r.promptBytes, &r.prefixes, &r.cacheWrite, &r.cacheWriteHour)
	// A server may claim any count, and one that no request can have must not overflow a total.
	for _, count := range [...]*int64{&r.input, &r.cached, &r.output, &r.reasoning, &r.cacheWrite, &r.cacheWriteHour} {
		if *count < 0 || *count > math.MaxInt32 {
			*count = unknown
		}
	}
	return err
}
