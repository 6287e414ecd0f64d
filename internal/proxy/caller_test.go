package proxy

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"testing"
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
