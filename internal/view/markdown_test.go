package view

import "testing"

func TestInert(t *testing.T) {
	for text, want := range map[string]string{
		"Raise --grace (30 s).":      "Raise --grace (30 s).",
		"~12 and ~13":                `\~12 and \~13`,
		"ask @octocat about #12":     "ask `@octocat` about `#12`",
		"![x](http://a.example/x)":   "`![x](http://a.example/x)`",
		"see www.example.com :tada:": "see `www.example.com` `:tada:`",
		"<b>a|b</b> `c`":             "`<b>a¦b</b>` `'c'`",
	} {
		if got := inert(text); got != want {
			t.Errorf("inert(%q) = %q, want %q", text, got, want)
		}
	}
}
