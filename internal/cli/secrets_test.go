package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const canary = "CANARY-123"

// everything returns all that a finished run printed, stored, or can be made to report.
func (r result) everything() string {
	r.t.Helper()
	all := r.stdout + r.stderr + r.files()
	for _, format := range formats() {
		all += r.report(format).stdout
	}
	return all
}

func TestSecretsAreInNoOutputOrFile(t *testing.T) {
	for _, tc := range []struct {
		name, url, environment string
		flags                  []string
	}{
		{name: "key", url: "%s", flags: []string{"--api-key", canary}},
		{name: "environment", url: "%s", environment: canary},
		{name: "header", url: "%s", flags: []string{"-H", "X-Tenant: " + canary}},
		{name: "bearer header", url: "%s", flags: []string{"-H", "Authorization: Bearer " + canary}},
		{name: "query", url: "%s?code=" + canary},
		{name: "password", url: "ann:" + canary + "@%s"},
		{name: "user", url: canary + "@%s"},
		{name: "key in the path", url: "%s/" + canary, flags: []string{"--api-key", canary, "--route", "/" + canary}},
		{name: "extra", url: "%s", flags: []string{"--extra", `auth={"api_key":"` + canary + `"}`}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Setenv("OPENAI_API_KEY", tc.environment)
			run := func(m *mock) result {
				url := "http://" + fmt.Sprintf(tc.url, strings.TrimPrefix(m.start(t).url, "http://"))
				return bench(t, url, append([]string{"--save-text"}, tc.flags...)...)
			}
			echo := func(c *call) string {
				return "echo " + canary + " " + c.Header.Get("Authorization") + " " + c.RequestURI
			}
			const inBase64 = "Q0FOQVJZLTEyMz"

			r := run(&mock{answer: func(c *call) { c.refuse(http.StatusUnauthorized, echo(c)) }}).exits(1, "echo ***")
			lacks(t, r.stdout+r.stderr, canary, inBase64)

			r = run(&mock{models: []string{"m-of " + canary}, measured: func(c *call) {
				switch c.number {
				case 1:
					c.refuse(http.StatusInternalServerError, echo(c))
				case 2:
					c.text("a")
					c.event(`{"error":{"message":%s}}`, quote(echo(c)))
				default:
					c.id = "id-" + canary
					c.text(echo(c))
					c.ok()
				}
			}}).exits(0).has("requests.ok", "1").finds("failures", "invalid", "echo ***")
			contains(t, r.files(), "id-***")
			lacks(t, r.everything(), canary, inBase64)
		})
	}
}

func TestWrongUsageQuotesNoSecret(t *testing.T) {
	m := new(mock).start(t)
	for _, args := range [][]string{
		{"bench", m.url, "-api-key=" + canary},
		{"bench", m.url, "-key=" + canary},
		{"bench", m.url, "---key=" + canary},
		{"bench", m.url, "--apikey=" + canary},
		{"bench", m.url, "--api-key " + canary},
		{"bench", m.url, canary},
		{"bench", m.url, "--api-key", canary + "\nx"},
		{"bench", m.url, "-H", "Bearer " + canary},
		{"bench", m.url, "-H", canary + "=="},
		{"bench", m.url, "--extra", canary},
		{"bench", "http://ann:" + canary + "@127.0.0.1:port"},
		{m.url + "?code=" + canary},
		{"demo", m.url + "?code=" + canary},
	} {
		t.Chdir(t.TempDir())
		r := tokenmeter(t, args...).exits(2)
		lacks(t, r.stdout+r.stderr, canary)
	}
	m.sawNothing(t)
}

func TestAServersTextIsDisarmed(t *testing.T) {
	const hostile = "=HYPERLINK(1)\x1b[2J\u009b31m\a\u202e\r"
	steering := []string{"\x1b", "\u009b", "\a", "\u202e", "\r"}

	for _, m := range []*mock{{models: []string{hostile, "b"}}, {answer: refusing(http.StatusBadRequest, hostile)}} {
		r := bench(t, m.start(t).url)
		contains(t, r.stderr, "HYPERLINK")
		lacks(t, r.stderr, steering...)
	}

	m := (&mock{models: []string{hostile}, owner: "vllm", pages: map[string]string{"/version": `{"version":` + quote(hostile) + `}`},
		measured: func(c *call) {
			if c.id = hostile; c.number == 1 {
				c.event(`{"error":{"message":%s}}`, quote(hostile))
				return
			}
			c.ok()
		}}).start(t)
	r := bench(t, m.url, "--json=false").exits(0, "HYPERLINK")
	lacks(t, r.everything(), steering...)
	_, rows := r.table()
	contains(t, fmt.Sprint(rows), "'=HYPERLINK")
	for _, row := range rows {
		for _, cell := range row {
			if strings.IndexAny(cell, "=+-@") == 0 {
				t.Errorf("a spreadsheet would run the cell %q", cell)
			}
		}
	}
}

func TestAPipeGetsPlainLines(t *testing.T) {
	r := benchProcess(t, startSim(t), "--json=false", "--warmup", "300ms").start("TERM=xterm-256color", "NO_COLOR=").wait().exits(0, "Saved in")
	contains(t, r.stdout, "3 ok")
	lacks(t, r.stdout+r.stderr, "\x1b", "\r")
}
