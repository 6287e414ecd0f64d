package scrape

import "tokenmeter/internal/enginemetrics"

// quietPages is how many pages in a row must follow on from each other before a server whose
// counters began again is taken for one server once more.
const quietPages = 30

// turns tells a restart from a URL that several replicas answer by turns, whose counters fall
// again and again, and leap in between.
type turns struct {
	watch int // pages left in which another fall would be suspect
	taken bool
}

// see takes in a scrape, and reports whether it is a page that cannot be trusted.
func (t *turns) see(s *enginemetrics.Scrape) bool {
	switch {
	case s.State == enginemetrics.Down && !t.taken:
		t.watch = 0 // an outage explains the next fall
		return false
	case s.State != enginemetrics.Up:
		return false
	case s.Restarted:
		t.taken, t.watch = t.watch > 0, quietPages
	case t.watch > 0:
		t.watch--
		t.taken = t.taken && t.watch > 0
	}
	return t.taken
}
