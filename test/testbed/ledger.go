package testbed

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // the driver
)

// A LedgerRow is the part of a row that tests check.
type LedgerRow struct {
	Protocol, Caller, Outcome, ResponseID string
	Stream                                bool
	Input, Output                         Tokens
}

// Tokens is a count and its source. The zero value is unknown.
type Tokens struct {
	N      int
	Source string
}

// ReadLedger checks a ledger's integrity, and returns its rows in order of arrival. It goes by
// the documented schema, so that it shares no mistake with the product's reader.
func ReadLedger(ctx context.Context, path string) ([]LedgerRow, error) {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro"}).String())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var integrity string
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&integrity); err != nil || integrity != "ok" {
		return nil, errors.Join(fmt.Errorf("%s fails its integrity check: %s", path, integrity), err)
	}
	result, err := db.QueryContext(ctx, `SELECT protocol, ifnull(caller, ''), outcome, ifnull(response_id, ''), stream,
		ifnull(input_tokens, 0), ifnull(input_tokens_source, ''), ifnull(output_tokens, 0), ifnull(output_tokens_source, '')
		FROM requests ORDER BY time_us`)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	defer result.Close()
	var rows []LedgerRow
	for result.Next() {
		var r LedgerRow
		err := result.Scan(&r.Protocol, &r.Caller, &r.Outcome, &r.ResponseID, &r.Stream, &r.Input.N, &r.Input.Source, &r.Output.N, &r.Output.Source)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		rows = append(rows, r)
	}
	return rows, result.Err()
}
