package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyCallersShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := newMock()
		hub.fail(tokenizerFile, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(5 * time.Second)
			answer(200, tinyTokenizer)(w, r)
		})
		s, source, start := storeOver(t, hub, nil, Options{}), mustParse(t, "a/b"), time.Now()

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.Load(impatient, source); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("the first caller got %v after %s", err, time.Since(start))
		}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := s.Load(t.Context(), source); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		hub.wantRequests(t, lookUp, get(firstCommit, tokenizerFile), get(firstCommit, configFile), get(firstCommit, templateFile))
	})
}

func TestFailuresAreRememberedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := newMock()
		s := storeOver(t, hub, nil, Options{})
		hub.fail("*", answer(503, ""))
		mustFail(t, s, "a/b", "503")
		hub.fail("*", nil)
		time.Sleep(failureLifetime - time.Second)
		mustFail(t, s, "a/b", "503")
		hub.wantRequests(t, lookUp)
		time.Sleep(time.Second)
		mustLoad(t, s, "a/b", originRemote)

		for i := range 2 * maxFailures {
			s.memory.addFailure(fmt.Sprint(i), io.EOF)
		}
		if n := s.memory.failures.Len(); n != maxFailures {
			t.Errorf("%d failures are remembered", n)
		}
	})
}

func TestMemoryKeepsTheRecentlyUsed(t *testing.T) {
	tight := storeOver(t, newMock(), nil, Options{memoryLimit: 1})
	size := mustLoad(t, tight, "a/1", originRemote).Tokenizer.Size()
	mustLoad(t, tight, "a/1", originRemote) // over the limit, but still in memory

	s := storeOver(t, newMock(), nil, Options{memoryLimit: 2*size + size/2})
	for _, name := range []string{"a/1", "a/2", "a/1", "a/3", "a/1"} {
		mustLoad(t, s, name, originRemote)
	}
	mustLoad(t, s, "a/2", originDisk)
}

func TestAMovingRevisionIsCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, options := newMock(), Options{cacheDir: t.TempDir()}
		s := storeOver(t, hub, nil, options)
		mustLoad(t, s, "a/b", originRemote)
		mustLoad(t, s, "a/b@"+firstCommit, originRemote)
		hub.take()

		time.Sleep(freshFor)
		mustLoad(t, storeOver(t, hub, nil, options), "a/b@"+firstCommit, originDisk)
		mustLoad(t, storeOver(t, hub, env{"HF_HUB_OFFLINE": "1"}, options), "a/b", originDisk)
		hub.wantRequests(t)
		mustLoad(t, s, "a/b", originDisk)
		mustLoad(t, storeOver(t, hub, nil, options), "a/b", originDisk)
		hub.wantRequests(t, lookUp)

		time.Sleep(freshFor)
		hub.commit, hub.files[templateFile] = secondCommit, "newer"
		wantRendering(t, mustLoad(t, s, "a/b", originRemote), "newer")

		time.Sleep(freshFor)
		hub.fail("*", neverReply)
		wantRendering(t, mustLoad(t, s, "a/b", originDisk+originStale), "newer")
		hub.fail("*", answer(404, "", "X-Error-Code", "RepoNotFound"))
		mustFail(t, storeOver(t, hub, nil, options), "a/b", "does not exist")
	})
}

func TestWithNoDiskMemoryOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := newMock()
		s := storeOver(t, hub, nil, Options{DiskLimit: -1})
		mustLoad(t, s, "a/b", originRemote)
		time.Sleep(freshFor)
		hub.fail("*", answer(502, ""))
		mustLoad(t, s, "a/b", originRemote)
	})
}

// drip is a body that yields one space at each interval, for ever.
type drip struct {
	ctx      context.Context
	interval time.Duration
}

func (d drip) Read(p []byte) (int, error) {
	select {
	case <-time.After(d.interval):
		return copy(p, " "), nil
	case <-d.ctx.Done():
		return 0, d.ctx.Err()
	}
}

func dripping(interval time.Duration) transportFunc {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(drip{r.Context(), interval})}, nil
	}
}

func TestEveryWaitHasADeadlineAndAName(t *testing.T) {
	silent := inMemory(http.HandlerFunc(neverReply))
	for _, c := range []struct {
		source      string
		variables   env
		transport   transportFunc
		after       time.Duration
		step, cause string
	}{
		{"a/b", nil, silent, 10 * time.Second, "look up", "no reply within 10s"},
		{"a/b", env{"HF_HUB_ETAG_TIMEOUT": "60"}, silent, time.Minute, "look up", "no reply within 1m"},
		{"a/b@" + firstCommit, nil, silent, 10 * time.Second, "download", "no reply within 10s"},
		{"a/b", nil, dripping(time.Hour), 20 * time.Second, "download", "stalled for 20s"},
		{"a/b", nil, dripping(7 * time.Second), 5 * time.Minute, "download", "deadline of 5m"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, start := newStore(t, c.variables, Options{}), time.Now()
			s.hubTransport = c.transport
			mustFail(t, s, c.source, c.step+" "+tokenizerFile, c.cause)
			if took := time.Since(start); took != c.after {
				t.Errorf("%q came after %s, want %s", c.cause, took, c.after)
			}
		})
	}
}

func TestCloseAbandonsADownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storeOver(t, http.HandlerFunc(neverReply), nil, Options{})
		time.AfterFunc(time.Second, s.Close)
		mustFail(t, s, "a/b", "abandoned")
	})
}
