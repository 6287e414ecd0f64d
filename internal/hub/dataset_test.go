package hub

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	datasetURL    = "hf://datasets/a/b/data/train.jsonl"
	datasetRows   = `{"prompt": "one"}` + "\n"
	datasetLookUp = "HEAD /datasets/a/b/resolve/main/data/train.jsonl"
	datasetGet    = "GET /datasets/a/b/resolve/" + firstCommit + "/data/train.jsonl"
)

func datasetHub() *mock {
	hub := newMock()
	hub.files["train.jsonl"] = datasetRows
	return hub
}

func mustFetch(t *testing.T, s *Store, want string) string {
	t.Helper()
	path, err := s.FetchDataset(t.Context(), datasetURL)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s holds %.80q (%v), want %.80q", path, got, err, want)
	}
	return path
}

func shelved(s *Store) []string {
	paths, _ := filepath.Glob(filepath.Join(s.options.getenv("TOKENMETER_CACHE_DIR"), "datasets", "*", "*"))
	return paths
}

func age(t *testing.T, path string) {
	t.Helper()
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-2*freshFor)); err != nil {
		t.Fatal(err)
	}
}

func TestADatasetIsDownloadedOncePerVersion(t *testing.T) {
	hub := datasetHub()
	large := strings.Repeat(datasetRows, 1<<20) // above the limit of a tokenizer's side file
	hub.files["train.jsonl"] = large
	var last Progress
	s := newStore(t, env{"HF_ENDPOINT": serve(t, hub), "TOKENMETER_CACHE_SIZE": "1k"}, Options{Progress: func(p Progress) { last = p }})
	path := mustFetch(t, s, large)
	mustFetch(t, s, large)
	hub.wantRequests(t, datasetLookUp, datasetGet)
	if size := int64(len(large)); last != (Progress{Source: "datasets/a/b", File: "data/train.jsonl", Done: size, Total: size}) {
		t.Errorf("the last progress is %+v", last)
	}

	age(t, path)
	mustFetch(t, s, large)
	hub.wantRequests(t, datasetLookUp)

	age(t, path)
	hub.fail("*", answer(503, ""))
	mustFetch(t, s, large)

	hub.fail("*", answer(200, "new", "Etag", `"2"`))
	mustFetch(t, s, "new")
	if left := shelved(s); len(left) != 1 {
		t.Errorf("the cache holds %q, want only the new version", left)
	}
}

func TestADatasetInTheStandardCache(t *testing.T) {
	shared := writeFiles(t, t.TempDir(), map[string]string{
		"datasets--a--b/refs/main":                                      firstCommit,
		"datasets--a--b/snapshots/" + firstCommit + "/data/train.jsonl": "shared",
	})
	hub := datasetHub()
	offline := storeOver(t, hub, env{"HF_HUB_CACHE": shared, "HF_HUB_OFFLINE": "1"}, Options{})
	mustFetch(t, offline, "shared")
	_, err := offline.FetchDataset(t.Context(), "hf://datasets/a/b/other.csv")
	wantError(t, err, "HF_HUB_OFFLINE")
	hub.wantRequests(t)

	online := storeOver(t, hub, env{"HF_HUB_CACHE": shared}, Options{})
	mustFetch(t, online, "shared")
	hub.wantRequests(t, datasetLookUp)
	hub.commit = secondCommit
	mustFetch(t, online, datasetRows)
}

func TestADatasetWithoutADiskCacheLastsUntilClose(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	for _, variables := range []env{{"TOKENMETER_CACHE_SIZE": "0"}, {"TOKENMETER_CACHE_DIR": os.DevNull}} {
		s := storeOver(t, datasetHub(), variables, Options{})
		path := mustFetch(t, s, datasetRows)
		s.Close()
		if _, err := os.Stat(path); err == nil {
			t.Errorf("with %v, %s outlived the store", variables, path)
		}
	}
}

func TestADatasetsTokenStaysWithTheHub(t *testing.T) {
	storage := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "rows"+r.Header.Get("Authorization"))
	}))
	hub := datasetHub()
	hub.fail("train.jsonl", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+canary {
			t.Error("the Hub was not sent the token")
		}
		http.Redirect(w, r, storage, http.StatusFound)
	})
	mustFetch(t, newStore(t, env{"HF_ENDPOINT": serve(t, hub), "HF_TOKEN": canary}, Options{}), "rows")
}

func TestDatasetFailuresAreNamedAndLeaveNothing(t *testing.T) {
	for want, fault := range map[string]http.HandlerFunc{
		"accept its terms at https://huggingface.co/datasets/a/b": answer(403, "", "X-Error-Code", "GatedRepo"),
		"cut short after 4 bytes":                                 answer(200, "rows", "Content-Length", "100"),
		"larger than the limit":                                   answer(200, "", "Content-Length", "99999999999999"),
		"an HTML page":                                            answer(200, loginPage),
		"Git LFS pointer":                                         answer(200, lfsPointer),
		"bad ***":                                                 answer(400, "bad "+canary),
		"no such file; check the name":                            answer(404, ""),
	} {
		hub := datasetHub()
		hub.fail("train.jsonl", fault)
		s := newStore(t, env{"HF_ENDPOINT": serve(t, hub), "HF_TOKEN": canary}, Options{})
		_, err := s.FetchDataset(t.Context(), datasetURL)
		wantError(t, err, datasetURL, want)
		if left := shelved(s); len(left) > 0 {
			t.Errorf("%s: %q was left", want, left)
		}
	}
}

func TestAMissingDatasetFileListsTheOthers(t *testing.T) {
	hub := newMock()
	hub.files["main"] = `{"siblings": [{"rfilename": "README.md"}, {"rfilename": "a\u001b.csv"},` +
		strings.Repeat(`{"rfilename": "part.parquet"},`, 20) + `{"rfilename": "v2/train.jsonl"}]}`
	s := storeOver(t, hub, nil, Options{})
	_, err := s.FetchDataset(t.Context(), datasetURL)
	wantError(t, err, "no such file; it has:\n  v2/train.jsonl\n", "and 10 more")
	hub.wantRequests(t, datasetLookUp, "GET /api/datasets/a/b/revision/main")
	_, err = s.FetchDataset(t.Context(), "hf://datasets/a/b")
	wantError(t, err, "name one file", "part.parquet")
}

func TestAnInterruptedDatasetSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := storeOver(t, http.HandlerFunc(neverReply), nil, Options{}).FetchDataset(ctx, datasetURL)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}
	})
}

func TestDatasetNames(t *testing.T) {
	for text, want := range map[string]string{
		"a/b@v1/x y#%.csv":                   "v1/x%20y%23%25.csv",
		"a/b@refs/pr/3/d/x.csv":              "refs%2Fpr%2F3/d/x.csv",
		"a/b@~parquet/x.parquet":             "refs%2Fconvert%2Fparquet/x.parquet",
		"a/b@refs/convert/parquet/x.parquet": "refs%2Fconvert%2Fparquet/x.parquet",
		"a/b@team%2Fwork/x.csv":              "team%2Fwork/x.csv",
	} {
		hub := newMock()
		_, _ = storeOver(t, hub, nil, Options{}).FetchDataset(t.Context(), "hf://datasets/"+text)
		if got := hub.take(); len(got) == 0 || got[0] != "HEAD /datasets/a/b/resolve/"+want {
			t.Errorf("%s asked for %q, want %s", text, got, want)
		}
	}
	for _, text := range []string{"a", "a/b/../x", "a/b//x", `a/b/..\x`, "a/b@../x", "a/b@%zz/x", "a--b/c/x", "u:" + canary + "@a/b/x"} {
		_, err := parseDataset("hf://datasets/" + text)
		wantError(t, err)
	}
}

func FuzzParseDataset(f *testing.F) {
	f.Add(datasetURL)
	f.Add("hf://datasets/a/b@refs%2Fpr%2F1/../x")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseDataset(text)
		if err != nil {
			return
		}
		path := file.repository.name + "/" + file.repository.revision + "/" + file.name
		if filepath.ToSlash(filepath.Clean(path)) != strings.TrimSuffix(path, "/") {
			t.Errorf("%q leads to %q", text, path)
		}
	})
}
