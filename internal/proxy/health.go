package proxy

import (
	"io"
	"net/http"
)

// ownPrefix holds the proxy's own routes on the port that it shares with the upstream's.
const ownPrefix = "/_tokenmeter"

// Health serves /healthz, which says that the proxy runs, and /readyz, which says that it is
// not draining and that the upstream takes connections.
func (p *Proxy) Health(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path != "/healthz" && r.URL.Path != "/readyz":
		http.NotFound(w, r)
	case r.URL.Path == "/readyz" && p.draining.Load():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case r.URL.Path == "/readyz" && !p.upstream.reachable(r.Context()):
		http.Error(w, "the upstream cannot be reached", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n") // a prober that has left needs no answer
	}
}
