package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/wire"
)

const (
	waitPause    = time.Second
	waitReminder = 30 * time.Second
)

// await returns once each server has answered a request, or has refused it in a way that waiting cannot
// mend. That is left for the preflight to explain, which may also find a form that is taken.
func (b *bench) await(ctx context.Context) error {
	if b.spec.Wait == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, b.spec.Wait)
	defer cancel()
	began, limit := time.Now(), config.FormatTime(b.spec.Wait)
	var noted time.Time
	obstacles := map[*target.Target]string{}
	// All are tried in each round, so that one which is slow to start does not hide another's bad key.
	for pending := b.servers(); ; {
		var left []*replica
		for _, server := range pending {
			obstacle, err := b.obstacle(ctx, server.target.Config)
			switch {
			case ctx.Err() != nil:
				return fmt.Errorf("%s was not ready within %s: %s\nRaise --wait, or see the server's log",
					server.target.URL(), limit, cmp.Or(obstacles[server.target], "it has not answered"))
			case err != nil:
				return err
			case obstacle != "":
				left, obstacles[server.target] = append(left, server), obstacle
			}
		}
		if pending = left; len(pending) == 0 {
			return nil
		}
		if first := pending[0].target; time.Since(noted) >= waitReminder {
			noted = time.Now()
			b.note("Waiting for %s (%.0f s of at most %s): %s", first.URL(), time.Since(began).Seconds(), limit, obstacles[first])
		}
		select {
		case <-ctx.Done():
		case <-time.After(waitPause):
		}
	}
}

// obstacle tries one small request for each model. It says what went wrong, if that may pass.
// Its error is for what would surely stop the run.
func (b *bench) obstacle(ctx context.Context, connection target.Config) (string, error) {
	// A connection that was kept would go on reaching whatever stood in for the server.
	server, err := target.New(connection)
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
	protocol, err := target.ProtocolNamed(server.BestProtocol(info))
	if err != nil {
		return "", err
	}
	for _, name := range slices.Compact(b.modelNames()) {
		model, err := target.ChooseModel(info, name, protocol.Traits().NamesModel)
		if err != nil {
			return "", err
		}
		if obstacle, err := b.tryModel(ctx, server, info, protocol, model); obstacle != "" || err != nil {
			return obstacle, err
		}
	}
	return "", nil
}

func (b *bench) tryModel(ctx context.Context, server *target.Target, info engine.Info, protocol wire.Protocol, model string) (string, error) {
	mayAppear := len(info.Models) == 0 || model != "" && !target.ListsModel(info, model) && !info.ListsAllAtOnce()
	protocol, _, err := server.Configure(ctx, protocol, info, model)
	if err != nil {
		if reason, advice, _ := strings.Cut(err.Error(), "\n"); mayAppear && advice != server.Key.Advice() {
			return reason, nil
		}
		return "", err
	}
	traits, sender := protocol.Traits(), server.NewClient(protocol, info.Engine)
	sender.Extra, sender.Timeout = capLimits(traits, b.extra, preflightOutput), b.spec.Timeout
	req := wire.Request{Model: model, Prompt: "Hello.", MaxTokens: preflightOutput, Stream: !b.spec.NoStream && !traits.Embeds}
	result, _ := sender.Do(ctx, &req, func() bool { return true })
	r := &result.Record
	if !r.TurnedAway() {
		b.waited = append(b.waited, *r)
	}
	switch {
	case refusesKey(r):
		return "", fmt.Errorf("%s refused a request: %s\n%s", server.URL(), r.Error, server.Key.Advice())
	case mayPassWithTime(r, mayAppear):
		return r.Error, nil
	}
	return "", nil
}

// waitedTokens takes an answer with no count to be as long as was asked.
func (b *bench) waitedTokens() (tokens int) {
	for i := range b.waited {
		tokens += b.waited[i].Input.N + cmp.Or(b.waited[i].Output.N, preflightOutput)
	}
	return tokens
}

// mayPassWithTime reports whether a request failed as it does while a server starts. mayAppear says that
// the server does not list the model yet. An ingress answers 404 until it has a backend.
func mayPassWithTime(r *meter.Record, mayAppear bool) bool {
	switch {
	case !r.Outcome.Failed(), r.Outcome == meter.ClientError, r.Outcome == meter.Malformed:
		return false
	case r.Status/100 == 3, r.Status == http.StatusNotImplemented, mentions(r, "grpc invalidargument", "decoupled"):
		return false
	case r.Status/100 == 4:
		return mayAppear && (r.Status == http.StatusNotFound || mentions(r, "model"))
	}
	return true
}
