package wiretest

import (
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/wire"
)

// Captures makes a case of each result and the capture that has its name.
func Captures(t testing.TB, dir fs.FS, results map[string]Result) []Case {
	t.Helper()
	var cases []Case
	for _, name := range slices.Sorted(maps.Keys(results)) {
		_, header, body := ReadCapture(t, dir, name)
		cases = append(cases, Case{Name: name, Header: header, Body: body, Want: results[name]})
	}
	return cases
}

// ReadCapture splits the output of curl -i in the file name.txt. net/http cannot read it,
// because curl removes the chunk framing and keeps the header that announces it.
func ReadCapture(t testing.TB, dir fs.FS, name string) (status int, header http.Header, body string) {
	t.Helper()
	capture, err := fs.ReadFile(dir, name+".txt")
	if err != nil {
		t.Fatal(err)
	}
	head, body, found := strings.Cut(string(capture), "\r\n\r\n")
	lines := strings.Split(head, "\r\n")
	words := strings.Fields(lines[0])
	if !found || len(words) < 2 {
		t.Fatalf("not an HTTP response: %.80q", capture)
	}
	status, err = strconv.Atoi(words[1])
	if err != nil {
		t.Fatal(err)
	}
	header = http.Header{}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
	}
	return status, header, body
}

// Usage returns the counts of a server that does not tell its cache hits.
func Usage(input, output int) wire.Usage { return wire.Usage{Input: &input, Output: &output} }

// CachedUsage returns the counts of a server that does.
func CachedUsage(input, cached, output int) wire.Usage {
	return wire.Usage{Input: &input, Cached: &cached, Output: &output}
}

// Micros returns timings from microseconds.
func Micros(prefill, decode int) wire.Timings {
	return wire.Timings{Prefill: new(time.Duration(prefill) * time.Microsecond), Decode: new(time.Duration(decode) * time.Microsecond)}
}

// WrittenUsage is CachedUsage with tokens that were written to the cache.
func WrittenUsage(input, cached, written, output int) wire.Usage {
	usage := CachedUsage(input, cached, output)
	usage.CacheWrite = &written
	return usage
}
