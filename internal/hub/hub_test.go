package hub

import (
	"bytes"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const lookUp = "HEAD /a/b/resolve/main/tokenizer.json"

func get(commit, name string) string { return "GET /a/b/resolve/" + commit + "/" + name }

func TestHubFilesComeFromOneCommitAndOnlyOnce(t *testing.T) {
	hub := newMock()
	variables := env{"HF_ENDPOINT": serve(t, hub) + "/", "TOKENMETER_CACHE_DIR": t.TempDir()}
	last := map[string]Progress{}
	s := newStore(t, variables, Options{Progress: func(p Progress) { last[p.File] = p }})
	wantRendering(t, mustLoad(t, s, "a/b@refs/pr/1", originRemote), "from the config")
	hub.wantRequests(t, "HEAD /a/b/resolve/refs%2Fpr%2F1/tokenizer.json",
		get(firstCommit, tokenizerFile), get(firstCommit, configFile), get(firstCommit, templateFile))
	size := int64(len(tinyTokenizer))
	if got := last[tokenizerFile]; got != (Progress{Source: "a/b@refs/pr/1", File: tokenizerFile, Done: size, Total: size}) {
		t.Errorf("the last progress is %+v", got)
	}

	wantRendering(t, mustLoad(t, newStore(t, variables, Options{}), "a/b@refs/pr/1", originDisk), "from the config")
	hub.wantRequests(t)
}

func TestAMirrorThatNamesNoUsableCommit(t *testing.T) {
	hub := newMock()
	hub.commit = "../../elsewhere"
	mustLoad(t, storeOver(t, hub, nil, Options{}), "a/b", originRemote)
	hub.wantRequests(t, lookUp, get("main", tokenizerFile), get("main", configFile), get("main", templateFile))
}

func TestHubFailuresAreNamedAndPoisonNothing(t *testing.T) {
	for _, c := range []struct {
		want, file string
		fault      http.HandlerFunc
	}{
		{"gated; accept its terms at https://huggingface.co/a/b", "*", answer(403, "", "X-Error-Code", "GatedRepo")},
		{"does not exist, or access", "*", answer(401, "", "X-Error-Code", "RepoNotFound")},
		{`no revision "main"`, "*", answer(404, "", "X-Error-Code", "RevisionNotFound")},
		{"has no tokenizer.json; name one", "*", answer(404, "", "X-Error-Code", "EntryNotFound")},
		{"more than 10 redirects", tokenizerFile, answer(302, "", "Location", "/"+tokenizerFile)},
		{"bad ***", tokenizerFile, answer(400, "bad "+canary+"\x1b[2J")},
		{"Git LFS pointer", tokenizerFile, answer(200, lfsPointer)},
		{"HTML page", tokenizerFile, answer(200, loginPage)},
		{"cut short, corrupt", tokenizerFile, answer(200, tinyTokenizer[:90])},
		{"cut short after 1 bytes", tokenizerFile, answer(200, "{", "Content-Length", "99")},
		{"limit of 128 MiB", tokenizerFile, answer(200, "{", "Content-Length", "999999999999")},
		{"limit of 16 MiB", configFile, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxSideFileBytes+1)) }},
		{"HTTP 503 for tokenizer_config.json", configFile, answer(503, "")},
		{"chat_template.jinja is an HTML page", templateFile, answer(200, loginPage)},
		{"download chat_template.jinja", templateFile, answer(200, "{{", "Content-Length", "99")},
	} {
		t.Run(c.want, func(t *testing.T) {
			hub, dir := newMock(), t.TempDir()
			variables := env{"HF_ENDPOINT": serve(t, hub), "HF_TOKEN": canary, "TOKENMETER_CACHE_DIR": dir}
			hub.fail(c.file, c.fault)
			mustFail(t, newStore(t, variables, Options{}), "a/b", "load a/b", c.want)
			if left := cacheFiles(dir); len(left) > 0 {
				t.Errorf("the cache holds %v", left)
			}
			hub.fail(c.file, nil)
			mustLoad(t, newStore(t, variables, Options{}), "a/b", originRemote)
		})
	}
}

func TestACorruptConfigIsReportedAndNotKept(t *testing.T) {
	hub, dir := newMock(), t.TempDir()
	hub.files[configFile] = `{"cut`
	wantError(t, mustLoad(t, storeOver(t, hub, nil, Options{cacheDir: dir}), "a/b", originRemote).TemplateErr, configFile)
	if left := cacheFiles(dir); len(left) > 0 {
		t.Errorf("the cache holds %v", left)
	}
}

func TestTheTokenGoesOnlyToTheEndpoint(t *testing.T) {
	storage := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another port")
		}
		answer(200, tinyTokenizer)(w, r)
	}))
	hub, dir := newMock(), t.TempDir()
	hub.fail(tokenizerFile, answer(302, "", "Location", storage))
	hub.fail(configFile, answer(307, "", "Location", "/moved"))
	endpoint := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+canary {
			t.Errorf("no token for %s", r.URL)
		}
		hub.ServeHTTP(w, r)
	}))
	home := writeFiles(t, t.TempDir(), map[string]string{".cache/huggingface/token": canary + "\n"})
	mustLoad(t, newStore(t, env{"HF_ENDPOINT": endpoint, "HOME": home}, Options{cacheDir: dir}), "a/b", originRemote)
	if kept, err := os.ReadFile(cacheFiles(dir)[0]); err != nil || bytes.Contains(kept, []byte(canary)) {
		t.Errorf("the cache holds the token, or cannot be read: %v", err)
	}
}

func TestTheTokenIsNotSentOverPlainHTTP(t *testing.T) {
	hub := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Scheme == "https" {
			answer(307, "", "Location", "http://hub.invalid/")(w, r)
			return
		}
		if r.Header.Get("Authorization") != "" {
			t.Error("the token was sent")
		}
		answer(401, "")(w, r)
	})
	mustFail(t, storeOver(t, hub, env{"HF_ENDPOINT": "http://hub.invalid", "HF_TOKEN": canary}, Options{}), "a/b", "plain HTTP")
	mustFail(t, storeOver(t, hub, env{"HF_ENDPOINT": "https://hub.invalid", "HF_TOKEN": canary}, Options{}), "a/b", "401")
}

func TestProxyVariables(t *testing.T) {
	var proxied atomic.Int32
	hub := newMock()
	proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host == "hub.invalid" {
			proxied.Add(1)
		}
		hub.ServeHTTP(w, r)
	}))
	mustLoad(t, newStore(t, env{"HF_ENDPOINT": "http://hub.invalid", "http_proxy": proxy}, Options{}), "a/b", originRemote)
	if proxied.Load() == 0 {
		t.Error("the proxy was not used")
	}
}

// standardCache returns an HF_HOME whose main branch of a/b has the given files.
func standardCache(t *testing.T, snapshot map[string]string, absent ...string) string {
	t.Helper()
	const repository = "hub/models--a--b/"
	contents := map[string]string{repository + "refs/main": firstCommit}
	for name, content := range snapshot {
		contents[repository+"snapshots/"+firstCommit+"/"+name] = content
	}
	for _, name := range absent {
		contents[repository+".no_exist/"+firstCommit+"/"+name] = ""
	}
	return writeFiles(t, t.TempDir(), contents)
}

func TestAWholeStandardCacheNeedsNoDownload(t *testing.T) {
	hub, dir := newMock(), t.TempDir()
	home := standardCache(t, hub.files, templateFile)
	mustLoad(t, storeOver(t, hub, env{"HF_HOME": home}, Options{cacheDir: dir}), "a/b", originHubCache)
	hub.wantRequests(t, lookUp)
	mustLoad(t, storeOver(t, hub, env{"HF_HUB_CACHE": home + "/hub"}, Options{}), "a/b@"+firstCommit, originHubCache)
	offline := storeOver(t, hub, env{"HF_HOME": home, "HF_HUB_OFFLINE": "True"}, Options{})
	wantRendering(t, mustLoad(t, offline, "a/b", originHubCache), "from the config")
	mustFail(t, offline, "a/other", "HF_HUB_OFFLINE")
	hub.wantRequests(t)
	if copies := cacheFiles(dir); len(copies) > 0 {
		t.Errorf("the files were copied to %v", copies)
	}

	hub.commit = secondCommit
	mustLoad(t, storeOver(t, hub, env{"HF_HOME": home}, Options{}), "a/b", originRemote)
	hub.fail("*", answer(401, "", "X-Error-Code", "GatedRepo"))
	mustLoad(t, storeOver(t, hub, env{"HF_HOME": home}, Options{}), "a/b", originHubCache+originStale)
}

func TestAPartOfTheStandardCacheIsCompleted(t *testing.T) {
	hub := newMock()
	home := standardCache(t, map[string]string{tokenizerFile: tinyTokenizer}, templateFile)
	wantRendering(t, mustLoad(t, storeOver(t, hub, env{"HF_HOME": home}, Options{}), "a/b", originRemote), "from the config")
	hub.wantRequests(t, lookUp, get(firstCommit, configFile))
	offline := storeOver(t, hub, env{"HF_HOME": home, "HF_HUB_OFFLINE": "1"}, Options{})
	wantError(t, mustLoad(t, offline, "a/b", originHubCache).TemplateErr, "lacks "+configFile)
}

func TestADamagedStandardCacheIsPassedOver(t *testing.T) {
	for _, content := range []string{lfsPointer, strings.TrimSuffix(tinyTokenizer, "}")} {
		home := standardCache(t, map[string]string{tokenizerFile: content})
		mustLoad(t, storeOver(t, newMock(), env{"HF_HOME": home}, Options{}), "a/b", originRemote)
	}
}

func TestTheTokenCanBeForbidden(t *testing.T) {
	hub := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token was sent")
		}
		answer(401, "")(w, r)
	})
	s := storeOver(t, hub, env{"HF_TOKEN": canary, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes"}, Options{})
	mustFail(t, s, "a/b", "unset HF_HUB_DISABLE_IMPLICIT_TOKEN")
}

func TestOfflineVariables(t *testing.T) {
	hub := newMock()
	mustFail(t, storeOver(t, hub, env{"TRANSFORMERS_OFFLINE": "1"}, Options{}), "a/b", "TRANSFORMERS_OFFLINE forbids")
	for _, name := range []string{"TRANSFORMERS_OFFLINE", "HF_DATASETS_OFFLINE"} {
		_, err := storeOver(t, hub, env{name: "ON"}, Options{}).FetchDataset(t.Context(), "hf://datasets/a/b/rows.csv")
		wantError(t, err, name+" forbids")
	}
	hub.wantRequests(t)
	overridden := env{"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
	mustLoad(t, storeOver(t, hub, overridden, Options{}), "a/b", originRemote)
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name          string
		refusals      int
		header        []string
		cached        bool
		waits         []time.Duration
		origin, fault string
	}{
		{name: "RateLimit", refusals: 1, header: []string{"RateLimit", `"resolvers";r=0;t=55`, "Retry-After", "2"}, waits: []time.Duration{56 * s}, origin: originRemote},
		{name: "Retry-After", refusals: 2, header: []string{"RateLimit", `"api";r=9;t=55`, "Retry-After", "20"}, waits: []time.Duration{21 * s, 21 * s}, origin: originRemote},
		{name: "no end", refusals: 99, waits: []time.Duration{s, 2 * s, 4 * s, 8 * s, 8 * s}, fault: "try again later, or set HF_TOKEN"},
		{name: "too long", refusals: 1, header: []string{"Retry-After", "3599"}, fault: "try again in 1h"},
		{name: "a copy serves at once", refusals: 1, cached: true, origin: originHubCache + originStale},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				files, variables := newMock(), env{}
				hub := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if c.refusals--; c.refusals >= 0 {
						answer(429, "", c.header...)(w, r)
						return
					}
					files.ServeHTTP(w, r)
				})
				if c.cached {
					variables["HF_HOME"] = standardCache(t, files.files, templateFile)
				}
				var waits []time.Duration
				store := storeOver(t, hub, variables, Options{Progress: func(p Progress) {
					if p.Wait > 0 {
						waits = append(waits, p.Wait)
					}
				}})
				if c.fault != "" {
					mustFail(t, store, "a/b", "HTTP 429", c.fault)
				} else {
					mustLoad(t, store, "a/b", c.origin)
				}
				if !slices.Equal(waits, c.waits) {
					t.Errorf("it waited %v, want %v", waits, c.waits)
				}
			})
		})
	}
}
