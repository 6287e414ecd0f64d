package ledger

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// Omissions are the requests that passed through the proxy and are in no figure.
type Omissions struct {
	// Unmetered requests took one of Routes, whose answers have no usage that we can read.
	Unmetered int64
	Routes    []string
	// Dropped requests could not be stored. Only their times are known, so no other filter applies.
	Dropped int64
}

// Omissions counts those that the filter selects.
func (r *Reader) Omissions(ctx context.Context, filter Filter) (Omissions, error) {
	var o Omissions
	routes := map[string]bool{}
	where, arguments := filter.where()
	err := r.eachOmission(ctx, "SELECT id, 1, ifnull(route, '') FROM unmetered WHERE "+where, arguments, func(requests int64, route string) {
		o.Unmetered += requests
		routes[route] = true
	})
	if err != nil {
		return o, err
	}
	o.Routes = slices.Sorted(maps.Keys(routes))
	since, until := filter.bounds()
	err = r.eachOmission(ctx, "SELECT id, requests, '' FROM dropped WHERE last_us >= ? AND time_us < ?", []any{since, until}, func(requests int64, _ string) {
		o.Dropped += requests
	})
	return o, err
}

// eachOmission visits a row once, however many files have it. The query gives an id, a number of requests and a route.
func (r *Reader) eachOmission(ctx context.Context, query string, arguments []any, visit func(requests int64, route string)) error {
	seen := map[int64]bool{}
	scan := func(rows *sql.Rows) error {
		var id, requests int64
		var route string
		if err := rows.Scan(&id, &requests, &route); err != nil || seen[id] {
			return err
		}
		if len(r.snapshots) > 1 {
			seen[id] = true
		}
		visit(requests, route)
		return nil
	}
	for _, file := range r.snapshots {
		if file.version < 2 {
			continue
		}
		if err := file.query(ctx, query, arguments, scan); err != nil {
			return err
		}
	}
	return nil
}
