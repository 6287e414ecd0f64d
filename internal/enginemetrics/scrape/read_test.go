package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/enginemetrics"
)

func zipped(page string) string {
	var buffer bytes.Buffer
	w, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	fmt.Fprint(w, page)
	w.Close()
	return buffer.String()
}

func endless(piece string, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			if _, err := fmt.Fprint(w, piece); err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
			select {
			case <-time.After(pause):
			case <-r.Context().Done():
			}
		}
	}
}

func million(format string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		page := bufio.NewWriterSize(w, 64<<10)
		defer func() { _ = page.Flush() }() // the client may have left
		fmt.Fprint(page, running)
		for i := range 1_000_000 {
			if _, err := fmt.Fprintf(page, format+"\n", i); err != nil {
				return
			}
		}
	}
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWhateverTheServerDoes(t *testing.T) {
	gz := []string{"Content-Encoding", "gzip"}
	for name, c := range map[string]struct {
		page    http.HandlerFunc
		state   enginemetrics.State
		problem string
	}{
		"HTML":                {text("\n\n<!doctype html>\n<p>Sign in"), enginemetrics.Unreadable, "is HTML"},
		"JSON":                {text(`{"detail":"` + key + `"}`), enginemetrics.Unreadable, "is JSON"},
		"words":               {text("all is well"), enginemetrics.Unreadable, "not Prometheus metrics"},
		"an odd first line":   {text("{oops\n" + running), enginemetrics.Up, ""},
		"empty":               {text(""), enginemetrics.Off, "has no metrics: check the URL"},
		"no engine":           {text("go_goroutines 4\n"), enginemetrics.Off, "none of an engine"},
		"endless lines":       {endless(strings.Repeat("# "+running, 1000), 0), enginemetrics.Unreadable, "limit of 16 MiB"},
		"an endless line":     {endless(strings.Repeat("x", 64<<10), 0), enginemetrics.Unreadable, "limit of 16 MiB"},
		"a trickle":           {endless(running, time.Second), enginemetrics.Down, "had not ended within 5s"},
		"silence":             {hang, enginemetrics.Down, "no answer within 5s"},
		"gzip":                {text(zipped(running), gz...), enginemetrics.Up, ""},
		"false gzip":          {text(running, gz...), enginemetrics.Unreadable, "not the gzip"},
		"short gzip":          {text(zipped(running)[:30], gz...), enginemetrics.Unreadable, "not the gzip"},
		"swelling gzip":       {text(strings.Repeat(zipped(strings.Repeat("#", 1<<20)), 100), gz...), enginemetrics.Unreadable, "limit of 16 MiB"},
		"brotli":              {text("?", "Content-Encoding", "br"), enginemetrics.Unreadable, "not with gzip"},
		"cut":                 {raw("HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n" + running), enginemetrics.Down, "broke in the middle"},
		"cut, with no length": {raw("HTTP/1.0 200 OK\r\n\r\n" + running + "vllm:prompt_tokens_total 12"), enginemetrics.Down, "broke in the middle"},
		"a hang-up":           {raw(""), enginemetrics.Down, "check that the server is running"},
		"not HTTP":            {raw("\x1b[2J" + key + "\r\n\r\n"), enginemetrics.Down, "malformed"},
		"a huge header":       {text(running, "X", strings.Repeat("x", 1<<20)), enginemetrics.Down, "headers exceeded"},
		"an added slash":      {status(307, "", "Location", "/metrics/"), enginemetrics.Up, ""},
		"a loop":              {status(302, "", "Location", "/metrics"), enginemetrics.Off, "HTTP 302, a redirect"},
		"another server":      {status(302, "", "Location", "http://127.0.0.1:2/metrics/"), enginemetrics.Off, "give the URL that it leads to"},
		"401":                 {status(401, key), enginemetrics.Denied, "HTTP 401: the server wants a key"},
		"429":                 {status(429, ""), enginemetrics.Down, "HTTP 429"},
		"501":                 {status(501, ""), enginemetrics.Off, "no metrics (HTTP 501)"},
		"503":                 {status(503, running), enginemetrics.Down, "HTTP 503"},
		"a million unwanted":  {million(`a{b="%d"} 1`), enginemetrics.Up, ""},
		"a million names":     {million(`a%d 1`), enginemetrics.Up, ""},
		"a million wanted":    {million(`vllm:num_requests_waiting{b="%d"} 1`), enginemetrics.Unreadable, "limit of 50000"},
		"huge labels":         {million(`vllm:num_requests_waiting{b="%d` + strings.Repeat("x", 9000) + `"} 1`), enginemetrics.Unreadable, "8 MiB of their labels"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				good := routes{"/metrics": text(running)}
				site, target := open(t, "127.0.0.1:1/metrics", good)
				mustBeUp(t, target)
				site.become(routes{"/metrics": c.page, "/metrics/": text(running)})
				began, before := time.Now(), heapInUse()
				got := target.Scrape(t.Context())
				if got.State != c.state || !strings.Contains(got.Problem, c.problem) || (got.State == enginemetrics.Up) != (len(got.Models) == 1) {
					t.Errorf("got %+v, want %s and %q", got, c.state, c.problem)
				}
				if len(got.Problem) > 250 || strings.Contains(got.Problem, key) || strings.ContainsAny(got.Problem, "\x1b\n") {
					t.Errorf("the problem is not fit to print: %q", got.Problem)
				}
				if took, kept := time.Since(began), heapInUse()-before; took > Timeout || kept > 16<<20 {
					t.Errorf("it took %s, and kept %d bytes", took, kept)
				}
				site.become(good)
				mustBeUp(t, target)
			})
		})
	}
}

func mustBeUp(t *testing.T, target *Target) enginemetrics.Scrape {
	t.Helper()
	got := target.Scrape(t.Context())
	if got.State != enginemetrics.Up {
		t.Fatalf("got %+v", got)
	}
	return got
}

func TestALargePageEarnsARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, target := open(t, "127.0.0.1:1", routes{"/metrics": text(running + strings.Repeat("#", 4<<20))})
		if got := mustBeUp(t, target).Rest.Round(time.Second); got != 2*time.Second {
			t.Errorf("got %s", got)
		}
	})
}

func TestAStoppedScrapeBlamesNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, target := open(t, "127.0.0.1:1", routes{"/metrics": hang})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if got := target.Scrape(ctx); got.Problem != "no answer when the scrape was stopped" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestNoSecretOrEscapeLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		label := "\x1b]0;x\a\u009b\u202e\\n\xff" + key + " hunter2-pass query-secret " + strings.Repeat("long", 2000)
		page := fmt.Sprintf("vllm:num_requests_running{model=\"%s\"} 1\nDCGM_FI_DEV_GPU_UTIL{gpu=\"%[1]s\"} 1\n", label)
		_, target := open(t, "http://me:hunter2-pass@127.0.0.1:1/metrics?token=query-secret", routes{"/metrics": text(page)})
		got := mustBeUp(t, target)
		stored, err := json.Marshal(got)
		shown := fmt.Sprint(got, target.Page(), string(stored))
		if err != nil || len(got.Models[0].Name) > 500 || len(got.GPUs) != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
		for _, banned := range []string{key, "hunter2-pass", "query-secret", "\x1b", "\a", "\u009b", "\u202e", "\n", "\xff"} {
			if strings.Contains(shown, banned) {
				t.Errorf("%q is in %q", banned, shown)
			}
		}
	})
}
