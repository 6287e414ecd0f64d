package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/wire"
)

const (
	waitPause    = time.Second
	waitReminder = 30 * time.Second
)

// A Waiter waits for servers that are starting.
type Waiter struct {
	// Limit is the longest to wait. With zero, nothing is sent.
	Limit time.Duration
	// Models must each answer. With none, that is the one which the Target names, or else the server's only one.
	Models []string
	// These shape its small requests.
	Timeout   time.Duration
	MaxTokens int
	NoStream  bool
	Extra     func(wire.Traits) wire.Extra
	Note      func(line string)

	// Worked gets the requests on which a server may have worked.
	Worked []meter.Record
}

// Await returns once each server has answered a request, or has refused it in a way that waiting cannot
// mend. That is left for the caller's first request to explain, which may also find a form that is taken.
func (w *Waiter) Await(ctx context.Context, pending ...*Target) error {
	if w.Limit == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, w.Limit)
	defer cancel()
	began, limit := time.Now(), config.FormatTime(w.Limit)
	var noted time.Time
	obstacles := map[*Target]string{}
	// All are tried in each round, so that one which is slow to start does not hide another's bad key.
	for {
		var left []*Target
		for _, server := range pending {
			obstacle, err := w.obstacle(ctx, server.Config)
			switch {
			case ctx.Err() != nil:
				return fmt.Errorf("%s was not ready within %s: %s\nRaise --wait, or see the server's log",
					server.URL(), limit, cmp.Or(obstacles[server], "it has not answered"))
			case err != nil:
				return err
			case obstacle != "":
				left, obstacles[server] = append(left, server), obstacle
			}
		}
		if pending = left; len(pending) == 0 {
			return nil
		}
		if first := pending[0]; time.Since(noted) >= waitReminder {
			noted = time.Now()
			w.Note(fmt.Sprintf("Waiting for %s (%.0f s of at most %s): %s", first.URL(), time.Since(began).Seconds(), limit, obstacles[first]))
		}
		select {
		case <-ctx.Done():
		case <-time.After(waitPause):
		}
	}
}

// obstacle tries one small request for each model. It says what went wrong, if that may pass.
// Its error is for what would surely stop the run.
func (w *Waiter) obstacle(ctx context.Context, connection Config) (string, error) {
	// A connection that was kept would go on reaching whatever stood in for the server.
	server, err := New(connection)
	if err != nil {
		return "", err
	}
	defer server.Close()
	info, err := server.Detect(ctx)
	if unreachable, ok := errors.AsType[*client.UnreachableError](err); ok && !unreachable.Lasting {
		return unreachable.Reason, nil
	} else if err != nil {
		return "", err
	}
	protocol, err := ProtocolNamed(server.BestProtocol(info))
	if err != nil {
		return "", err
	}
	names := w.Models
	if len(names) == 0 {
		names = []string{server.Model}
	}
	for _, name := range names {
		model, err := ChooseModel(info, name, protocol.Traits().NamesModel)
		if err != nil {
			return "", err
		}
		if obstacle, err := w.tryModel(ctx, server, info, protocol, model); obstacle != "" || err != nil {
			return obstacle, err
		}
	}
	return "", nil
}

func (w *Waiter) tryModel(ctx context.Context, server *Target, info engine.Info, protocol wire.Protocol, model string) (string, error) {
	mayAppear := len(info.Models) == 0 || model != "" && !ListsModel(info, model) && !info.ListsAllAtOnce()
	protocol, _, err := server.Configure(ctx, protocol, info, model)
	if err != nil {
		if reason, advice, _ := strings.Cut(err.Error(), "\n"); mayAppear && advice != server.Key.Advice() {
			return reason, nil
		}
		return "", err
	}
	traits, sender := protocol.Traits(), server.NewClient(protocol, info.Engine)
	sender.Extra, sender.Timeout = w.Extra(traits), w.Timeout
	req := wire.Request{Model: model, Prompt: "Hello.", MaxTokens: w.MaxTokens, Stream: !w.NoStream && !traits.Embeds}
	result, _ := sender.Do(ctx, &req, func() bool { return true })
	r := &result.Record
	if !r.TurnedAway() {
		w.Worked = append(w.Worked, *r)
	}
	switch {
	case KeyRefused(r):
		return "", fmt.Errorf("%s refused a request: %s\n%s", server.URL(), r.Error, server.Key.Advice())
	case mayPassWithTime(r, mayAppear):
		return r.Error, nil
	}
	return "", nil
}

// mayPassWithTime reports whether a request failed as it does while a server starts. mayAppear says that
// the server does not list the model yet. An ingress answers 404 until it has a backend.
func mayPassWithTime(r *meter.Record, mayAppear bool) bool {
	switch {
	case !r.Outcome.Failed(), r.Outcome == meter.ClientError, r.Outcome == meter.Malformed:
		return false
	case r.Status/100 == 3, r.Status == http.StatusNotImplemented, r.Mentions("grpc invalidargument", "decoupled"):
		return false
	case r.Status/100 == 4:
		return mayAppear && (r.Status == http.StatusNotFound || r.Mentions("model"))
	}
	return true
}
