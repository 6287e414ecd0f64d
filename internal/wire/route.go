package wire

import "strings"

// A Match is the route that a path ends in.
type Match struct {
	// Protocols is empty if there is none, and has several where engines share the route.
	Protocols []Protocol
	Route     Route
	Prefix    string // the rest of the path
	Model     string // where the route names it
}

// MatchRoute finds the longest of the protocols' routes that ends the path.
func MatchRoute(path string, protocols []Protocol) Match {
	best := Match{Prefix: path}
	for _, protocol := range protocols {
		for _, route := range protocol.Traits().Routes {
			prefix, model, ok := route.cut(path)
			switch {
			case ok && route == best.Route:
				best.Protocols = append(best.Protocols, protocol)
			case ok && len(prefix) < len(best.Prefix):
				best = Match{[]Protocol{protocol}, route, prefix, model}
			}
		}
	}
	return best
}

// cut takes the route off the end of a path.
func (r Route) cut(path string) (prefix, model string, ok bool) {
	before, after, namesModel := strings.Cut(r.Path, ModelSegment)
	if !namesModel {
		prefix, ok = strings.CutSuffix(path, r.Path)
		return prefix, "", ok
	}
	rest, ends := strings.CutSuffix(path, after)
	prefix, model, _ = strings.Cut(rest, before)
	return prefix, model, ends && model != ""
}

// ProbeBody is a body that no engine accepts. It tries a route and a key, and uses no tokens.
const ProbeBody = "[]"
