package ledger

import (
	"context"
	"database/sql"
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
	read(&r.time, "time_us")
	read(&r.id, "id")
	read(&r.model, "ifnull(model, '')")
	read((*string)(&r.outcome), "outcome")
	read(&r.stream, "stream")
	read(&r.input, "ifnull(input_tokens, -1)")
	read(&r.cached, "ifnull(cached_tokens, -1)")
	read(&r.output, "ifnull(output_tokens, -1)")
	read(&r.ttft, "ifnull(ttft_ms, -1.0)")
	read(&r.tpot, "ifnull(tpot_ms, -1.0)")
	read(&r.e2e, "ifnull(e2e_ms, -1.0)")
	if c.file.version >= 2 {
		read(&r.duration, "ifnull(duration_ms, -1.0)")
	}
	if !c.selected.lean {
		read(&r.protocol, "ifnull(protocol, '')")
		read(&r.caller, "ifnull(caller, '')")
		read(&r.reasoning, "ifnull(reasoning_tokens, -1)")
		read(&r.inputGuessed, "input_tokens_source IS 'estimate'")
		read(&r.outputGuessed, "output_tokens_source IS 'estimate'")
	}
	if !c.selected.lean && c.file.version >= 2 {
		read(&r.cacheWrite, "ifnull(cache_write_tokens, -1)")
		read(&r.cacheWriteHour, "ifnull(cache_write_1h_tokens, -1)")
	}
	if c.selected.prefixes {
		read(&r.promptBytes, "ifnull(prompt_bytes, 0)")
		read(&r.prefixes, "prefixes")
	}
	if c.selected.leastWait != nil {
		read(&r.responseID, "ifnull(response_id, '')")
	}
	c.columns = strings.Join(names, ", ")
}

func (c *cursor) scan(rows *sql.Rows) error {
	r := &c.scanned
	err := rows.Scan(c.targets...)
	// A server may claim any count, and one that no request can have must not overflow a total.
	for _, count := range [...]*int64{&r.input, &r.cached, &r.output, &r.reasoning, &r.cacheWrite, &r.cacheWriteHour} {
		if *count < 0 || *count > math.MaxInt32 {
			*count = unknown
		}
	}
	c.chunk = append(c.chunk, *r)
	return err
}
