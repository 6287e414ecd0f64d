package cli_test

import (
	"strings"
	"testing"
)

func TestAListThatLooksLikeThousandsIsPointedOut(t *testing.T) {
	url := new(mock).start(t).url
	for flags, want := range map[string]string{
		"--input-tokens 1,500":       "--input-tokens 1,500 is read as a list, of 1 and 500. If you meant 1500, drop the comma.",
		"--input-tokens 32,768":      "meant 32768",
		"--output-tokens 2,500+-100": "meant 2500±100",
		"--rate 1,200":               "meant 1200",
		"--input-tokens 32,128":      "",
		"--input-tokens 200,300":     "",
		"--input-tokens 20,60,300":   "",
		"--rate 50,100":              "",
	} {
		r := bench(t, url, strings.Fields(flags+" --dry-run")...)
		if strings.Contains(r.stderr, "read as a list") != (want != "") || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: want %q in:\n%s", flags, want, r.stderr)
		}
	}
}
