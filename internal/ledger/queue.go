package ledger

import "sync"

// Stats accounts for every entry that was added: each is written, dropped or queued.
type Stats struct {
	Written, Dropped int64
	Queued           int
	// Failing says that the last write failed. Its rows are still queued.
	Failing bool
}

// A queue holds rows until they are committed, in a bounded number of bytes.
type queue struct {
	mu    sync.Mutex
	rows  []*row
	room  int // in bytes
	stats Stats
	shut  bool
}

func (q *queue) push(r *row) {
	size := r.size()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.shut || size > q.room {
		q.stats.Dropped++
		return
	}
	q.rows, q.room = append(q.rows, r), q.room-size
}

// peek returns up to limit of the oldest rows. They stay queued.
func (q *queue) peek(limit int) []*row {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.rows[:min(limit, len(q.rows))]
}

// settle takes the result of writing the rows that peek returned.
func (q *queue) settle(rows []*row, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stats.Failing = err != nil
	if err != nil {
		return
	}
	for _, r := range rows {
		q.room += r.size()
	}
	clear(rows)
	q.stats.Written += int64(len(rows))
	if q.rows = q.rows[len(rows):]; len(q.rows) == 0 {
		q.rows = nil // a burst's array is let go
	}
}

// refuse drops every row that is pushed from now on.
func (q *queue) refuse() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shut = true
}

// abandon drops the rows that are left, and returns their number.
func (q *queue) abandon() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	left := len(q.rows)
	q.rows = nil
	q.stats.Dropped += int64(left)
	return left
}

func (q *queue) snapshot() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := q.stats
	stats.Queued = len(q.rows)
	return stats
}
