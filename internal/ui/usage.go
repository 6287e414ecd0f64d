package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/proxy/ledger/printer"
	"tokenmeter/internal/view"
)

const (
	mostUsageDays    = 366
	mostHourlyDays   = 31
	mostUsageRows    = 100
	slowestShown     = 10
	usageRefresh     = 3 * time.Second
	usageRestPerWork = 10 // so that polling a large ledger takes a tenth of a core at most
)

// ledgers answers for the proxy's files, one question at a time.
type ledgers struct {
	paths  []string
	prices map[string]ledger.Price
	turn   chan struct{}
}

func newLedgers(paths []string, prices map[string]ledger.Price) *ledgers {
	return &ledgers{paths, prices, make(chan struct{}, 1)}
}

// A usageQuestion is about the periods that lead up to now.
type usageQuestion struct {
	step   ledger.Dimension
	starts []time.Time
	// stack is what the bars are split by.
	stack ledger.Dimension
}

type usageView struct {
	// Ledgers is how many files were given. With none, the rest is empty.
	Ledgers  int   `json:"ledgers"`
	Requests int64 `json:"requests"`
	view.Section
	// Times are the periods' starts, in Unix seconds.
	Times       []int64             `json:"times"`
	Explanation printer.Explanation `json:"explanation"`
	RefreshMs   int64               `json:"refresh_ms"`
}

func (s *Server) showUsage(r *http.Request) (usageView, error) {
	question, err := parseUsageQuestion(r.URL.Query(), time.Now())
	if err != nil {
		return usageView{}, err
	}
	reply, err := s.ledgers.answer(r.Context(), question)
	if err != nil {
		return usageView{}, failure(http.StatusServiceUnavailable, "cannot read the usage: %w", err)
	}
	return reply, nil
}

func parseUsageQuestion(query url.Values, now time.Time) (q usageQuestion, err error) {
	q.step = ledger.Dimension(cmp.Or(query.Get("step"), string(ledger.ByHour)))
	q.stack = ledger.Dimension(cmp.Or(query.Get("by"), string(ledger.ByModel)))
	zone, zoneErr := time.LoadLocation(query.Get("zone"))
	days, err := strconv.Atoi(cmp.Or(query.Get("days"), "1"))
	switch {
	case zoneErr != nil:
		return q, errors.New("zone is not known: use a name such as Europe/Paris")
	case err != nil || days < 1 || days > mostUsageDays:
		return q, fmt.Errorf("days must be a whole number from 1 to %d", mostUsageDays)
	case !slices.Contains([]ledger.Dimension{ledger.ByMinute, ledger.ByHour, ledger.ByDay}, q.step):
		return q, errors.New("step must be minute, hour or day")
	case q.step == ledger.ByMinute && days > 1:
		return q, errors.New("minutes are given for the last hour: drop days")
	case q.step == ledger.ByHour && days > mostHourlyDays:
		return q, fmt.Errorf("hours are given for up to %d days: use step=day", mostHourlyDays)
	case q.stack != ledger.ByModel && q.stack != ledger.ByKey:
		return q, errors.New("by must be model or key")
	}
	q.starts = periodStarts(q.step, days, now.In(zone))
	return q, nil
}

// periodStarts returns those of the hours or days that fill a range, or of an hour's minutes. The last is now's.
func periodStarts(step ledger.Dimension, days int, now time.Time) (starts []time.Time) {
	if step == ledger.ByMinute {
		for back := 59; back >= 0; back-- {
			starts = append(starts, now.Truncate(time.Minute).Add(-time.Duration(back)*time.Minute))
		}
		return starts
	}
	if step == ledger.ByHour {
		// Truncate would miss the hour in a zone that is a half hour off UTC.
		thisHour := now.Truncate(time.Minute).Add(-time.Duration(now.Minute()) * time.Minute)
		for back := 24*days - 1; back >= 0; back-- {
			starts = append(starts, thisHour.Add(-time.Duration(back)*time.Hour))
		}
		return starts
	}
	for back := days - 1; back >= 0; back-- {
		noon := time.Date(now.Year(), now.Month(), now.Day()-back, 12, 0, 0, 0, now.Location())
		start := time.Date(noon.Year(), noon.Month(), noon.Day(), 0, 0, 0, 0, now.Location())
		if start.Day() != noon.Day() {
			_, start = start.ZoneBounds() // the clocks skipped that midnight
		}
		starts = append(starts, start)
	}
	return starts
}

func (l *ledgers) answer(ctx context.Context, q usageQuestion) (usageView, error) {
	if len(l.paths) == 0 {
		return usageView{}, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return usageView{}, ctx.Err()
	}
	began := time.Now()
	reader, err := ledger.OpenReader(l.paths...)
	if err != nil {
		return usageView{}, err
	}
	defer reader.Close()
	query := ledger.Query{Filter: ledger.Filter{Since: q.starts[0]}, Zone: q.starts[0].Location(), Prices: l.prices, Frugal: true}
	usages, err := reader.Usages(ctx, query,
		[]ledger.Dimension{ledger.ByModel}, []ledger.Dimension{ledger.ByKey}, []ledger.Dimension{q.step}, []ledger.Dimension{q.step, q.stack},
		[]ledger.Dimension{ledger.ByPromptSize})
	if err != nil {
		return usageView{}, err
	}
	explanation, err := reader.Explain(ctx, query.Filter, query.Zone)
	if err != nil {
		return usageView{}, err
	}
	slowest, err := reader.Slowest(ctx, query.Filter, query.Zone, slowestShown)
	if err != nil {
		return usageView{}, err
	}
	models, callers, periods, stacked := busiestFirst(usages[0]), busiestFirst(usages[1]), usages[2], usages[3]
	ranking := models
	if q.stack == ledger.ByKey {
		ranking = callers
	}
	reply := usageView{
		Ledgers: len(l.paths), Requests: models.Total.Requests, Section: printer.Totals(models),
		Explanation: printer.Explain(explanation, l.paths),
		RefreshMs:   max(usageRefresh, usageRestPerWork*time.Since(began)).Milliseconds(),
	}
	slowTable := printer.SlowestTable(slowest)
	slowTable.Title = "Slowest requests"
	reply.Charts = newUsageCharts(q, ranking).all(periods, stacked)
	reply.Tables = []view.Table{
		usageTable(models, "Model", "By model"), usageTable(callers, "Caller", "By caller"), usageTable(usages[4], "Input tokens", "By prompt size"), slowTable,
	}
	for _, start := range q.starts {
		reply.Times = append(reply.Times, start.Unix())
	}
	return reply, nil
}

func busiestFirst(usage ledger.Usage) ledger.Usage {
	slices.SortStableFunc(usage.Groups, func(a, b ledger.Group) int { return cmp.Compare(b.Requests, a.Requests) })
	return usage
}

func usageTable(usage ledger.Usage, column, title string) view.Table {
	all := len(usage.Groups)
	usage.Groups = usage.Groups[:min(all, mostUsageRows)]
	table := printer.Groups(usage, column)
	table.Title = title
	if all > mostUsageRows {
		table.Note = fmt.Sprintf("The busiest %d of %d. tokenmeter usage lists them all.", mostUsageRows, all)
	}
	return table
}
