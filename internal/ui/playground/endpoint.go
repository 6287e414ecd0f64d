// Package playground sends one conversation at a time to a server, and gives the answer as
// it comes, with the figures of that single request. They are taken by the same client, and
// worked out by the same metrics, as a benchmark's.
package playground

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tokenmeter/internal/count"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
)

// A Server is a server, with how it came to be listed.
type Server struct {
	*target.Target
	// BuiltIn marks the simulated engine of this process, whose port differs each time.
	BuiltIn bool
	// Added marks one that the page gave, and not the command line.
	Added bool
}

// A State is what the last look at a server showed.
type State string

// The states.
const (
	Connecting State = "connecting"
	Up         State = "up"
	Down       State = "down"
)

// An Endpoint is a server that can be asked. It is safe for concurrent use.
type Endpoint struct {
	// ID is the same for the same address in every process.
	ID string

	target     Server
	tokenizers func(model string) count.Waterfall
	// asking counts the answers under way.
	asking     atomic.Int32
	rechecking atomic.Bool
	// These are set when it is listed.
	sent    *history
	traffic *traffic

	mu       sync.Mutex
	state    State
	problem  string
	info     engine.Info
	listing  string // as of the last detection
	looked   time.Time
	counters map[string]count.Waterfall // by model
}

func newEndpoint(server Server, options Options) *Endpoint {
	e := &Endpoint{
		ID: "sim", target: server, tokenizers: options.Tokenizers,
		state: Connecting,
	}
	if !server.BuiltIn {
		identity := e.URL()
		for _, candidate := range server.Candidates {
			identity += " " + candidate.Traits().Name
		}
		digest := sha256.Sum256([]byte(identity + " " + server.Endpoint.Model))
		e.ID = hex.EncodeToString(digest[:6])
	}
	return e
}

// Target returns what the endpoint was made from, secrets included.
func (e *Endpoint) Target() Server { return e.target }

// URL returns the address, fit to show.
func (e *Endpoint) URL() string { return e.target.URL() }

// hostAndPort is the same for the spellings of one server's address.
func (e *Endpoint) hostAndPort() (host, port string) {
	host, port, _ = net.SplitHostPort(strings.ToLower(e.target.Endpoint.Address())) // it was joined from its parts
	if ip := net.ParseIP(host); ip.IsLoopback() || ip.IsUnspecified() {
		host = "localhost"
	}
	return host, port
}

// Info returns what detection last found.
func (e *Endpoint) Info() engine.Info {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.info
}

// A View is what a page may know of an endpoint. It holds no secret.
type View struct {
	ID     string `json:"id"`
	URL    string `json:"url"`
	Engine string `json:"engine"`
	// Machine is the same for endpoints that, by their addresses, share hardware.
	Machine   string      `json:"machine"`
	Simulated bool        `json:"simulated"`
	State     State       `json:"state"`
	Problem   string      `json:"problem"`
	Models    []ModelView `json:"models"`
	Protocol  string      `json:"protocol"`
	Protocols []string    `json:"protocols"`
	Added     bool        `json:"added"`
	HasKey    bool        `json:"has_key"`
}

// A ModelView is a model that a server lists.
type ModelView struct {
	ID            string `json:"id"`
	Label         string `json:"label"`
	ContextLength int    `json:"context_length"`
}

// View describes the endpoint as it stands.
func (e *Endpoint) View() View {
	e.mu.Lock()
	defer e.mu.Unlock()
	v := View{
		ID: e.ID, URL: e.URL(), Engine: e.info.Title(), Simulated: e.info.Simulated || e.target.BuiltIn,
		State: e.state, Problem: e.problem, Models: []ModelView{}, Protocol: e.target.BestProtocol(e.info),
		Added: e.target.Added, HasKey: e.target.Access.APIKey != "",
	}
	v.Machine, _ = e.hostAndPort()
	if v.Simulated {
		v.Machine = v.URL
	}
	for _, model := range e.info.Models {
		v.Models = append(v.Models, ModelView{e.target.Secrets.Hide(model.ID), model.Label, e.info.ContextOf(model.ID)})
	}
	if named := e.target.Endpoint.Model; named != "" {
		v.Models = []ModelView{{named, named, e.info.ContextOf(named)}}
	}
	for _, protocol := range target.Protocols() {
		if traits := protocol.Traits(); !traits.Embeds {
			v.Protocols = append(v.Protocols, traits.Name)
		}
	}
	return v
}
