package dataset

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // a buffer takes it all
	w.Close()
	return out.String()
}

func textFixtures() []string {
	return []string{
		"prompts.txt", "prompts.jsonl", "prompts.csv", "sharegpt.json", "batch.jsonl", "aiperf.jsonl",
		"mooncake.jsonl", "burstgpt.csv", "azure.csv",
	}
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func checkSameRows(t *testing.T, name, clean, saved string) {
	t.Helper()
	if diff := cmp.Diff(spell(t, mustOpen(t, clean, Options{})), spell(t, mustOpen(t, saved, Options{Name: name}))); diff != "" {
		t.Errorf("%q (-clean +saved):\n%s", saved, diff)
	}
}

func TestEveryWayOfSavingGivesTheSameRows(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s) // the fixtures are valid
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"byte-order mark":  func(s string) string { return "\ufeff" + s },
		"UTF-16 LE":        utf16(unicode.LittleEndian),
		"UTF-16 BE":        utf16(unicode.BigEndian),
		"CRLF":             replacing("\n", "\r\n"),
		"CR":               replacing("\n", "\r"),
		"blank lines":      func(s string) string { return "\n \n" + strings.ReplaceAll(s, "\n", "\n\n  \n") },
		"trailing spaces":  replacing("\n", " \n"),
		"no last line end": strings.TrimSpace,
		"gzip":             gzipped,
		"gzip in pieces":   func(s string) string { return gzipped(s[:9]) + gzipped(s[9:]) },
		"gzip of UTF-16":   func(s string) string { return gzipped(utf16(unicode.LittleEndian)(s)) },
	} {
		for _, file := range textFixtures() {
			t.Run(name+"/"+file, func(t *testing.T) {
				checkSameRows(t, file, fixture(t, file), save(fixture(t, file)))
				checkSameRows(t, "data", fixture(t, file), save(fixture(t, file)))
			})
		}
	}
	checkSameRows(t, "a.parquet.gz", fixture(t, "messages.parquet"), gzipped(fixture(t, "messages.parquet")))
}

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	before := func(text string) func(string) string { return func(s string) string { return text + s } }
	for name, save := range map[string]func(string) string{
		"semicolons":             replacing(",", ";"),
		"tabs":                   replacing(",", "\t"),
		"bars":                   replacing(",", "|"),
		"spaces after commas":    replacing(",", ", "),
		"every cell quoted":      func(s string) string { return `"` + strings.TrimSuffix(replacing(",", `","`, "\n", "\"\n\"")(s), `"`) },
		"capitals":               strings.ToUpper,
		"other headers":          replacing("Request tokens", " request_tokens ", "Response tokens", "Response\u00a0Tokens"),
		"title":                  before("Prompts\n\n"),
		"padded title":           before("Traffic, May,,,,\nExported by,me,,,,\n,,,,,\n"),
		"Excel's separator line": func(s string) string { return "sep=;\n" + strings.ReplaceAll(s, ",", ";") },
		"extra column":           replacing("\n", ",checked\n"),
		"trailing separators":    func(s string) string { return strings.ReplaceAll(s, "\n", ",\n") + ",,,,,,\n" },
		"totals":                 func(s string) string { return s + "Total,,3336,1895,5231,\n" },
		"decimal commas":         replacing(",", ";", ".", ","),
		"thousands commas":       replacing("1087", `"1,087"`, "1185.25", `"1,185.25"`),
		"thousands points":       replacing(",", ";", "1087", "1.087", "1185.25", "1.185,25", ".", ","),
		"thousands spaces":       replacing("1087", "1\u00a0087", "1185.25", "1 185.250"),
		"exponents":              replacing("1087", "1.087e3", "1360", "1.360E+03"),
		"points in counts":       replacing("472", "472.000", "230", "230.0"),
		"full-width digits":      replacing("472", "４７２"),
	} {
		t.Run(name, func(t *testing.T) {
			checkSameRows(t, "a.csv", fixture(t, "burstgpt.csv"), save(fixture(t, "burstgpt.csv")))
		})
	}
	checkSameRows(t, "a.csv", "input_length,n\n1000,a\n1234,b\n", "input_length;n\n1.000;a\n1.234;b\n")
}

// Line ends and characters that straddle two reads must come out whole.
func TestTextSplitAnywhere(t *testing.T) {
	const line = "é語😀 x"
	content := strings.Repeat(line+"\r\n", 3000) + "\xff"
	for name, o := range map[string]Options{
		"at once":       {Stdin: strings.NewReader(content)},
		"a byte a time": {Stdin: iotest.OneByteReader(strings.NewReader(content))},
	} {
		if _, err := Open(t.Context(), "-", o); err == nil || !strings.Contains(err.Error(), "line 3001: the text is not UTF-8") {
			t.Errorf("%s: got %v, want a fault on line 3001", name, err)
		}
	}
}
