// Package ui serves the web page, and the JSON that it runs on. The page only draws: every
// figure is worked out on this side.
package ui

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"tokenmeter/benchmark"
	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/ui/playground"
)

// Options are what the page is served with.
type Options struct {
	Version string
	// Token, if set, is demanded of every request. Without one, only requests that name
	// this machine are served.
	Token     string
	Endpoints *playground.Endpoints
	// Resolve makes a target of what was typed into the page.
	Resolve func(url, apiKey string) (playground.Server, error)
	// Ledgers are the proxy's files, if any.
	Ledgers []string
	// Prices is nil unless cost was asked for.
	Prices map[string]ledger.Price
	// MetricNames is the table by which engines' metrics are read.
	MetricNames *enginemetrics.Table
	// Runs is the folder of run folders, and Spec what every new one starts from.
	Runs string
	Spec benchmark.Spec
}

// A Server serves the page.
type Server struct {
	options Options
	chats   chats
	engines *engines
	runner  *runner
	ledgers *ledgers
}

// New returns a Server that is not yet serving.
func New(options Options) *Server {
	return &Server{
		options: options, engines: newEngines(options.MetricNames, engineInterval),
		runner: &runner{folders: &runFolders{dir: options.Runs}}, ledgers: newLedgers(options.Ledgers, options.Prices),
	}
}

// Serve serves until ctx ends, which also ends every request under way. It stops any
// run, and returns once the results are stored.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.engines.close()
	defer s.runner.close()
	server := &http.Server{
		Handler:           newGuard(s.options.Token, listener.Addr(), s.routes()),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	// A browser keeps spare connections open, which Shutdown would wait for.
	const lastWords = time.Second
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	if err := server.Shutdown(parting); errors.Is(err, context.DeadlineExceeded) {
		_ = server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
