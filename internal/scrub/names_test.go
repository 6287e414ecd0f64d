package scrub

import "testing"

func TestWhichNamesAreOfSecrets(t *testing.T) {
	for name, want := range map[string]bool{"api_key": true, "api_keys": true, "X-Secrets": true, "hf_token": true, "max_tokens": false, "keyword": false} {
		if NamesSecret(name) != want {
			t.Errorf("NamesSecret(%q) is not %t", name, want)
		}
	}
}
