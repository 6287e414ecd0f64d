package target

import (
	"bufio"
	"bytes"
	"net/textproto"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// A line is either refused in words that do not depend on it, or crosses the wire
// unchanged as one header.
func FuzzParseHeaders(f *testing.F) {
	for _, seed := range []string{"A: b", "a=b:c", "A:", " A : b ", "A: b\r\nC: d", "c2VjcmV0==", "Bearer key", ":", "Ä: ö", "A: \x00", ""} {
		f.Add(seed)
	}
	_, refusal := ParseHeaders([]string{""})
	f.Fuzz(func(t *testing.T, line string) {
		header, err := ParseHeaders([]string{line})
		if err != nil {
			if err.Error() != refusal.Error() {
				t.Fatalf("the error depends on the line: %v", err)
			}
			return
		}
		var sent bytes.Buffer
		if err := header.Write(&sent); err != nil {
			t.Fatal(err)
		}
		sent.WriteString("\r\n")
		received, err := textproto.NewReader(bufio.NewReader(&sent)).ReadMIMEHeader()
		if err != nil || len(received) != 1 || !reflect.DeepEqual(received, textproto.MIMEHeader(header)) {
			t.Fatalf("%q was parsed as %q and arrived as %q (%v)", line, header, received, err)
		}
	})
}

func TestACertificateFileHasASizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, make([]byte, 4<<20+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := readCertificates(path); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("got %v, want the limit", err)
	}
}
