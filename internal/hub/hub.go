package hub

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"
)

const originHubCache = "the Hub cache"

// hubLoader chooses between our cache, the standard cache and the Hub.
type hubLoader struct {
	source Source
	hub    *hubClient
	shared hubCache
	disk   diskCache
}

func (l hubLoader) load(ctx context.Context) (*Model, error) {
	key := l.hub.endpoint.String() + " " + l.source.key()
	held, cached := l.disk.load(key)
	if cached != nil && (held.fresh() || !l.source.moves() || l.hub.offline != "") {
		return cached, nil
	}
	if l.hub.offline != "" {
		model, err := l.shared.load(l.source.revision, originHubCache)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, l.hub.offlineError()
		}
		return model, err
	}

	l.hub.hasCopy = cached != nil || l.shared.locate(l.shared.commit(l.source.revision), tokenizerFile) != ""
	commit, err := l.hub.resolve(ctx)
	if err != nil {
		return l.fallBack(cached, err)
	}
	if cached != nil && commit != "" && commit == held.Commit {
		held.Checked = time.Now()
		l.disk.save(key, held)
		return cached, nil
	}
	found, model, err := l.fetch(ctx, commit)
	if err != nil {
		return l.fallBack(cached, err)
	}
	if model.Origin == originRemote {
		l.disk.save(key, entry{Checked: time.Now(), Commit: commit, files: found})
	}
	return model, nil
}

// fallBack looks for an older copy after the failure err. As in huggingface_hub,
// the standard cache serves even when the Hub refuses: it is how a gated model
// reaches a machine that has no token.
func (l hubLoader) fallBack(cached *Model, err error) (*Model, error) {
	if cached != nil && Unreachable(err) {
		cached.Origin += originStale
		return cached, nil
	}
	if model, sharedErr := l.shared.load(l.source.revision, originHubCache+originStale); sharedErr == nil {
		return model, nil
	}
	return nil, err
}

// fetch downloads those files of a commit that the standard cache lacks, or
// all of them if what it has is damaged. The commit is empty if a mirror named none.
func (l hubLoader) fetch(ctx context.Context, commit string) (files, *Model, error) {
	download := func(name string) ([]byte, error) {
		return l.hub.download(ctx, cmp.Or(commit, l.source.revision), name)
	}
	origin, borrowed := originHubCache, false
	found, err := collect(func(name string) ([]byte, error) {
		data, err := l.shared.read(commit, name)
		switch {
		case err == nil && checkContent(name, data) == nil:
			borrowed = true
			return data, nil
		case name != tokenizerFile && l.shared.knownAbsent(commit, name):
			return nil, fs.ErrNotExist
		}
		if data, err = download(name); err == nil {
			origin = originRemote
		}
		return data, err
	})
	if err != nil {
		return nil, nil, err
	}
	model, err := found.parse(origin)
	if !borrowed || err == nil && found.wellFormed() {
		return found, model, err
	}
	if found, err = collect(download); err != nil {
		return nil, nil, err
	}
	model, err = found.parse(originRemote)
	return found, model, err
}
