package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"tokenmeter/internal/fleet"
	"tokenmeter/internal/kube"
	"tokenmeter/internal/meter"
)

// workerAccess leaves out a key that was found in the environment and withheld.
func (b *benchmark) workerAccess() *fleet.Access {
	return &fleet.Access{URL: b.invoked.url, APIKey: b.access.APIKey, Header: b.access.Header, Extra: b.extra, Secrets: extraSecrets(b.extra)}
}

// podSpec returns the pods with their secrets, among which is a new token.
func (b *benchmark) podSpec() (kube.Spec, error) {
	access, err := json.Marshal(b.workerAccess())
	spec := *b.placement.pods
	spec.Secrets = map[string]string{workerTokenVariable: rand.Text(), workerAccessVariable: string(access)}
	return spec, err
}

func (b *benchmark) printManifests() error {
	spec, err := b.podSpec()
	if err != nil {
		return err
	}
	manifests, err := spec.Manifests()
	if err != nil {
		return err
	}
	b.console.note("Nothing was created or sent. Without --kubernetes, --dry-run prints the first request.")
	_, err = b.console.out.Write(manifests)
	return err
}

// hireWorkers starts any pods and claims the workers. From then on the server is reached through
// them, since this machine may not be able to. Release is never nil.
func (b *benchmark) hireWorkers(ctx context.Context) (release func(), err error) {
	options := fleet.Options{Roster: b.placement.addresses, Size: b.placement.size(), Token: b.placement.token, Version: version(), Patience: b.placement.patience}
	if release = func() {}; options.Size == 0 {
		return release, nil
	}
	if b.placement.pods != nil {
		spec, err := b.podSpec()
		if err != nil {
			return release, err
		}
		job, err := kube.Start(ctx, spec, func(line string) { b.console.note("%s", line) })
		if err != nil {
			return release, err
		}
		options.Roster, options.Token = job, spec.Secrets[workerTokenVariable]
		release = func() {
			if err := job.Close(); err != nil {
				b.console.note("%s", err)
			}
		}
	}
	if b.fleet, err = fleet.Connect(ctx, options); err != nil {
		return release, err
	}
	b.access.Transport.Dial, b.access.Transport.Proxy = b.fleet.Dial, nil
	deletePods := release
	return func() {
		b.fleet.Close()
		deletePods()
	}, nil
}

// equipWorkers hands on all that detection and the preflight have settled.
func (b *benchmark) equipWorkers(ctx context.Context, preflight []meter.Record) error {
	defer b.console.noteAfter(2*time.Second, "Sending the workers their files.")()
	run := fleet.Run{
		Target: fleet.Target{
			CACert: b.server.caPEM, Insecure: b.server.insecure, HTTP2: b.server.http2,
			Protocol: b.stage.Protocol, OwnHeaders: b.access.Protocol != nil, Description: b.description,
			Refusals: slices.DeleteFunc(slices.Clone(preflight), func(r meter.Record) bool { return !r.Outcome.Failed() }),
			Route:    b.client.Route, Request: b.runner.Request, Timeout: b.client.Timeout, KeepText: b.client.KeepText, Engine: b.info.Engine,
		},
		Workload: b.load.Workload, Scale: b.runner.Workload.Scale(), Streams: b.plan.mostStreams(),
		Filler: b.filler, RulerOffset: b.rulerOffset,
	}
	if b.placement.pods == nil {
		run.Target.Access = b.workerAccess()
	}
	if err := b.fleet.Equip(ctx, run); err != nil {
		return err
	}
	b.fleet.Join(&b.runner)
	if size, streams := b.placement.size(), run.Streams; streams > 0 && streams < size && b.search == nil {
		b.console.note("-c %d leaves %d of the %d workers idle.", streams, size-streams, size)
	}
	return nil
}
