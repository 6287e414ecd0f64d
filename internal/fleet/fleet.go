package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tokenmeter/internal/load"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/workload"
)

// helloTimeout bounds the opening of a connection, up to both hellos. A tunnel's includes the
// worker's own wait for the server.
const helloTimeout = 15 * time.Second

// A Roster says where the workers are. A kube.Job is one.
type Roster interface {
	Name(index int) string
	Dial(ctx context.Context, index int) (net.Conn, error)
	// Fate says what became of a worker that was lost, if that is known.
	Fate(ctx context.Context, index int) string
}

// Addresses is a Roster of workers that someone else started, each as HOST:PORT.
type Addresses []string

// Name implements Roster.
func (a Addresses) Name(index int) string { return a[index] }

// Dial implements Roster.
func (a Addresses) Dial(ctx context.Context, index int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", a[index])
}

// Fate implements Roster.
func (Addresses) Fate(context.Context, int) string { return "" }

// Options say how to reach a fleet.
type Options struct {
	Roster  Roster
	Size    int
	Token   string
	Version string
	// Patience is how long a worker may take to start listening.
	Patience time.Duration
}

// A Fleet is a coordinator's hold on its workers. Once it has been assigned its run it is a load.Executor.
type Fleet struct {
	options Options
	tls     *tls.Config
	links   []*link

	epoch  time.Time
	budget *load.Budget
	watch  *transport.Watch
	// ideal sees every worker's prompts in the stage idealStage, as the server does.
	ideal      *workload.IdealCache
	idealStage int
}

// Connect claims every worker, or none. The caller must Close the Fleet.
func Connect(ctx context.Context, options Options) (*Fleet, error) {
	config, err := secure(options.Token)
	if err != nil {
		return nil, err
	}
	f := &Fleet{options: options, tls: config, links: make([]*link, options.Size)}
	claiming, claimCtx := errgroup.WithContext(ctx)
	for i := range f.links {
		claiming.Go(func() error {
			name := options.Roster.Name(i)
			conn, err := f.claim(claimCtx, i)
			if err != nil {
				return fmt.Errorf("cannot use the worker %s: %w", name, err)
			}
			f.links[i] = newLink(conn, name, load.Shard{Index: i, Count: options.Size})
			return nil
		})
	}
	if err := claiming.Wait(); err != nil {
		f.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return f, nil
}

// A refusalError is an answer that trying again would not change.
type refusalError struct{ error }

func (f *Fleet) claim(ctx context.Context, index int) (net.Conn, error) {
	const pause, usualStart = 200 * time.Millisecond, 3 * time.Second
	for began := time.Now(); ; {
		conn, err := f.greet(ctx, index, "")
		if _, refused := errors.AsType[refusalError](err); err == nil || refused {
			return conn, err
		}
		if time.Since(began) > usualStart {
			if fate := f.fate(ctx, index); fate != "" {
				return nil, errors.New(fate)
			}
		}
		if time.Since(began) > f.options.Patience {
			return nil, fmt.Errorf("%w; check that tokenmeter worker runs there, with a --listen that can be reached", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// greet opens a connection to a worker, or with a tunnel's address through it.
func (f *Fleet) greet(ctx context.Context, index int, tunnel string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	plain, err := f.options.Roster.Dial(ctx, index)
	if err != nil {
		return nil, err
	}
	conn := abrupt{tls.Client(plain, f.tls), plain}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })

	var frames frames
	var answer hello
	if err = frames.write(conn, hello{Version: f.options.Version, Tunnel: tunnel}); err == nil {
		_, err = frames.read(conn, &answer)
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case !keep():
		err = fmt.Errorf("no answer within %s", helloTimeout)
	case errors.Is(err, errOtherToken):
		err = refusalError{errors.New("it has another token, or is no worker: give both sides the same TOKENMETER_WORKER_TOKEN")}
	case notTLS:
		err = refusalError{errors.New("what listens there is no worker: check the port")}
	case errors.Is(err, io.EOF):
		err = errHungUp
	case err != nil:
	case answer.Version != f.options.Version:
		err = refusalError{fmt.Errorf("it is tokenmeter %s and this is %s, which could send other prompts: run one version everywhere",
			quote(answer.Version), f.options.Version)}
	case answer.Refusal != "":
		err = refusalError{errors.New(quote(answer.Refusal))}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// An abrupt connection skips TLS's farewell, which could block.
type abrupt struct {
	net.Conn
	plain net.Conn
}

func (c abrupt) Close() error { return c.plain.Close() }

// Dial reaches an address as the first worker does, so that the coordinator can detect, try and
// scrape a server that only the workers can see.
func (f *Fleet) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	first := f.links[0]
	dialing, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(first.open, cancel)()
	conn, err := f.greet(dialing, 0, address)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("from the worker %s: %w", first.name, cmp.Or(context.Cause(first.open), err)))
	}
	// A tunnel has no signs of life of its own.
	return tunnelConn{conn, context.AfterFunc(first.open, func() { _ = conn.Close() })}, nil
}

type tunnelConn struct {
	net.Conn
	unwatch func() bool
}

func (c tunnelConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

// Lost names the first worker that has been, if any.
func (f *Fleet) Lost(ctx context.Context) error {
	for i, l := range f.links {
		if cause := context.Cause(l.open); cause != nil {
			return fmt.Errorf("the worker %s was lost: %s", l.name, cmp.Or(f.fate(ctx, i), cause.Error()))
		}
	}
	return nil
}

func (f *Fleet) fate(ctx context.Context, index int) string {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return f.options.Roster.Fate(ctx, index)
}

// each runs do for every worker at once, and waits for all.
func (f *Fleet) each(do func(*link)) {
	var running sync.WaitGroup
	for _, l := range f.links {
		if l != nil {
			running.Go(func() { do(l) })
		}
	}
	running.Wait()
}

// Close lets the workers go. Any that is sending stops.
func (f *Fleet) Close() {
	f.each(func(l *link) {
		_ = l.drop(net.ErrClosed)
		<-l.written
	})
}
