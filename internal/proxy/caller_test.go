package proxy

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"testing"

	"tokenmeter/internal/proxy/keyhash"
)

func isHashed(name, value string) bool {
	r := &http.Request{Header: http.Header{}}
	r.Header.Set(name, value)
	return chosenCaller(r, name) == fingerprint(value)
}

func TestACallersHeaderIsJudgedByItsValueToo(t *testing.T) {
	const uuid = "123e4567-e89b-42d3-a456-426614174000"
	for _, secret := range []string{
		"eyJhbGciOiJub25lIn0.e30.", "Bearer abc", "basic dTpw", "sk-aaaaaaaaaaaaaaaa", "team=a; hf_aaaaaaaaaaaaaaaa",
		"postgres://user:password@host", uuid,
	} {
		if !isHashed("X-Caller", secret) {
			t.Errorf("%s is kept in clear", secret)
		}
	}
	for _, name := range []string{
		"search", "SearchPlatformTeamEurope", "ada.lovelace1815@research.example.com", "team-ml-platform-prod-2026", "sk-team",
		"1234567890123456", "spiffe://cluster.local/ns/default/sa/web", "Basic Research Group", "k8s-eu-west-1-batch-v2", uuid,
	} {
		if isHashed("X-User-Id", name) {
			t.Errorf("%s is hashed", name)
		}
	}
}

func TestRandomKeysAreHashed(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for range 1000 {
		key := make([]byte, 32)
		_, _ = random.Read(key)
		for _, value := range []string{hex.EncodeToString(key[:16]), base64.StdEncoding.EncodeToString(key), base64.RawURLEncoding.EncodeToString(key)} {
			if !isHashed("X-Caller", value) {
				t.Errorf("%s is kept in clear", value)
			}
		}
	}
}

func TestOnlyARandomKeyHasAHashThatIsQuickToTry(t *testing.T) {
	const random = "f3Kq9Zx1LmT7vB2nR8sYc4Wd6HjP0aUe"
	basic := func(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }
	for key, strong := range map[string]bool{
		"sk-" + random: true, "123e4567-e89b-42d3-a456-426614174000": true, "9f86d081884c7d659a2feaa0c55ad015": true, basic(random + ":"): true,
		"token-abc123": false, "team-ml-platform-production-2026": false, basic("administrator:summer2026"): false,
	} {
		want := keyhash.Plain(key)
		if !strong {
			want = keyhash.Slow(want)
		}
		if got := fingerprint(key); got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
	}
}
