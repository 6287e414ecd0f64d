package engine

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// rankSuffix ends the URL under which a router lists one data-parallel rank of a worker.
var rankSuffix = regexp.MustCompile(`@\d+$`)

// pointToWorkers says where a router's metrics are. They are not fetched from there unasked,
// since no host is touched that the user did not name.
func (d *detector) pointToWorkers(list gjson.Result) string {
	const shown = 4
	var workers []string
	for _, worker := range list.Array() {
		address, err := url.Parse(rankSuffix.ReplaceAllString(worker.Get("url").Str, ""))
		if err != nil || !strings.HasPrefix(address.Scheme, "http") {
			continue
		}
		text := d.server.Secrets.Quote(address.Scheme + "://" + address.Host)
		if role := strings.ToLower(worker.Get("worker_type").Str); role == "prefill" || role == "decode" {
			text += " for " + role
		}
		workers = append(workers, text)
	}
	slices.Sort(workers)
	workers = slices.Compact(workers)
	if more := len(workers) - shown; more > 0 {
		workers = append(workers[:shown], fmt.Sprintf("and %d more", more))
	}
	const hint = "each of the router's workers has its own"
	if len(workers) == 0 {
		return hint
	}
	return hint + ", at " + strings.Join(workers, ", ")
}
