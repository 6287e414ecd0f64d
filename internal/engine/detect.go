// Package engine finds out what is serving a URL, by harmless requests only.
package engine

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	probeTimeout = 3 * time.Second
	maxModels    = 1000
)

// Info is what a server revealed. Any part may be missing.
type Info struct {
	Engine
	Version       string
	Models        []Model
	ContextLength int
}

// A Model is one that a server lists.
type Model struct {
	ID      string // as the server spells it
	Label   string // fit to print and store
	Aliases []string
}

// Title returns the engine's name and version, as far as they are known.
func (info *Info) Title() string { return strings.TrimSpace(info.Name + " " + info.Version) }

// Detect probes a server. It fails only if the server cannot be reached: any
// other trouble is left for a real request to meet.
func Detect(ctx context.Context, server *client.Server) (Info, error) {
	p := prober{server: server}
	// The first probe has time to connect, so that an unreachable server is told
	// from a slow one.
	listing, err := p.get(ctx, wire.Route{Path: "/models", Versioned: true}, transport.ConnectTimeout+time.Second)
	if unreachable, ok := errors.AsType[*client.UnreachableError](err); ok {
		return Info{}, unreachable
	}

	var info Info
	models := listing.doc.Get("data")
	models.ForEach(func(_, model gjson.Result) bool {
		info.addModel(model.Get("id").Str, model.Get("aliases"), server.Secrets)
		return len(info.Models) < maxModels
	})
	info.ContextLength = int(max(models.Get("0.max_model_len").Int(), models.Get("0.meta.n_ctx").Int()))

	owner := models.Get("0.owned_by").Str
	for _, candidate := range candidates(owner, listing.header.Get("Server")) {
		var about gjson.Result
		if candidate.page != "" && !errors.Is(err, context.DeadlineExceeded) {
			var page probed
			page, err = p.get(ctx, wire.Route{Path: candidate.page}, probeTimeout)
			about = page.doc
		}
		if candidate.proof != "" && about.Get(candidate.proof).Type != gjson.String {
			continue
		}
		info.Engine = candidate.Engine
		info.Version = scrub.Clip(server.Secrets.Quote(about.Get(candidate.version).Str), 40)
		if len(info.Models) == 0 {
			info.addModel(about.Get("model_id").Str, gjson.Result{}, server.Secrets)
		}
		break
	}
	return info, ctx.Err()
}

func (info *Info) addModel(id string, aliases gjson.Result, secrets scrub.Secrets) {
	if id == "" {
		return
	}
	model := Model{ID: id, Label: secrets.Quote(id)}
	aliases.ForEach(func(_, alias gjson.Result) bool {
		if alias.Str != "" {
			model.Aliases = append(model.Aliases, alias.Str)
		}
		return len(model.Aliases) < maxModels
	})
	info.Models = append(info.Models, model)
}

type prober struct {
	server *client.Server
}

// probed is a page whose doc is empty unless it was JSON under status 200.
type probed struct {
	header http.Header
	doc    gjson.Result
}

func (p prober) get(ctx context.Context, route wire.Route, timeout time.Duration) (probed, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	page, err := p.server.Get(ctx, route)
	result := probed{header: page.Header}
	if err == nil && page.Status == http.StatusOK {
		result.doc, _ = wire.ParseJSON(page.Body) // a page that is not JSON reveals nothing
	}
	return result, err
}
