package ledger

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tokenmeter/internal/meter"
)

// childVariable turns the test binary into a writer of the file that it names.
const childVariable = "TOKENMETER_TEST_LEDGER"

func TestMain(m *testing.M) {
	if path := os.Getenv(childVariable); path != "" {
		writeAsChild(path)
		return
	}
	goleak.VerifyTestMain(m)
}

func epoch() time.Time { return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC) }

func counted(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }

// entry returns a request that succeeded, with 100 tokens in and 10 out.
func entry(at time.Time) *meter.Entry {
	return &meter.Entry{
		Time: at, Protocol: "openai-chat", Model: "m", Caller: "9f86d081884c", Stream: true,
		Outcome: meter.OK, Status: 200, ResponseID: "chatcmpl-0123456789abcdef0123456789abcdef", FinishReason: "stop",
		Input: counted(100), Cached: counted(0), Output: counted(10),
		Times: map[meter.Key]float64{meter.TTFT: 20.5, meter.FirstAnswer: 20.5, meter.TPOT: 5.25, meter.Stall: 7.5, meter.E2E: 70.5},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got error %v, want %q", err, phrase)
	}
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "ledger.db") }

// write adds entries to the ledger at path, and returns path.
func write(t testing.TB, path string, entries ...*meter.Entry) string {
	t.Helper()
	w := must(Open(path, Options{}))
	for _, e := range entries {
		w.Add(e)
	}
	check(t, w.Close())
	return path
}

// logged opens a Writer whose log may be read once it is closed.
func logged(t *testing.T, path string) (*Writer, *bytes.Buffer) {
	t.Helper()
	log := new(bytes.Buffer)
	return must(Open(path, Options{Log: slog.New(slog.NewTextHandler(log, nil))})), log
}

func add(w *Writer, n int) {
	e := entry(time.Now())
	for range n {
		w.Add(e)
	}
}

func wantStats(t *testing.T, w *Writer, want Stats) {
	t.Helper()
	if got := w.Stats(); got != want {
		t.Fatalf("stats are %+v, want %+v", got, want)
	}
}

// outsider connects as a person with sqlite3 would.
func outsider(t *testing.T, path string) *sql.DB {
	db := must(connect(path, "_pragma=busy_timeout(10000)"))
	t.Cleanup(func() { db.Close() })
	return db
}

func ask(t *testing.T, path, query string) (answer string) {
	t.Helper()
	db := outsider(t, path)
	defer db.Close()
	check(t, db.QueryRow(query).Scan(&answer))
	return answer
}

func usageOf(t testing.TB, q Query, paths ...string) Usage {
	t.Helper()
	r, err := OpenReader(paths...)
	check(t, err)
	defer r.Close()
	return must(r.Usage(t.Context(), q))
}

func wantRows(t *testing.T, want int64, paths ...string) {
	t.Helper()
	if got := usageOf(t, Query{}, paths...).Total.Requests; got != want {
		t.Fatalf("%d rows, want %d", got, want)
	}
}

func copyFile(t *testing.T, from, to string) string {
	t.Helper()
	check(t, os.WriteFile(to, must(os.ReadFile(from)), 0o600))
	return to
}

// writeAsChild adds entries until its input ends, and keeps printing how many are written.
func writeAsChild(path string) {
	w := must(Open(path, Options{}))
	ended := make(chan struct{})
	go func() {
		must(io.ReadAll(os.Stdin))
		close(ended)
	}()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-tick:
			if w.Stats().Queued < 200 { // a slow machine must not build a backlog
				add(w, 20)
			}
			fmt.Println(w.Stats().Written)
		case <-ended:
			if err := w.Close(); err != nil {
				panic(err)
			}
			fmt.Println(w.Stats().Written)
			return
		}
	}
}
