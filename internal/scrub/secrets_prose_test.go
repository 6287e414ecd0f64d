package scrub

import "testing"

func TestAKeyIsHiddenWhereverProseIsSplit(t *testing.T) {
	const prose, want = "Run ollama with sk-0123456789 as sk-", "Run ollama with *** as sk-"
	secrets := NewSecrets("sk-0123456789", "ollama")
	for at := range len(prose) {
		first, held := secrets.HideInProse(prose[:at])
		second, held := secrets.HideInProse(held + prose[at:])
		if got := first + second + held; got != want {
			t.Errorf("split at %d: %q", at, got)
		}
	}
}
