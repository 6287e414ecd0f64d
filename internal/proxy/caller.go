package proxy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"tokenmeter/internal/scrub"
)

// keyOf returns the caller's key, wherever its client puts it.
func keyOf(r *http.Request) string {
	authorization := strings.TrimSpace(r.Header.Get("Authorization"))
	if _, credentials, hasScheme := strings.Cut(authorization, " "); hasScheme {
		authorization = strings.TrimSpace(credentials)
	}
	return cmp.Or(authorization, r.Header.Get("X-Api-Key"), r.Header.Get("Api-Key"), r.Header.Get("X-Goog-Api-Key"))
}

// fingerprint is not keyed, so that replicas agree, and whoever holds a key can find its rows.
func fingerprint(secret string) string {
	const size = 8
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:size])
}

// shortestKey keeps a dummy key, such as "x", from being found in every text.
const shortestKey = 8

var (
	credentialHeader = regexp.MustCompile(`(?i)jwt|assertion|signature|(session|passwd|passphrase)$`)
	// credential matches a JWT, an HTTP scheme, a URL's password, and the keys of well-known issuers.
	credential = regexp.MustCompile(`eyJ[\w-]+\.|(?i:^(bearer|basic) \S+$)|://[^/@]*:[^/@]*@|` +
		`\b((sk|pk|rk|gsk|hf|gh[pousr]|github_pat|glpat|xox[a-z]|xai|nvapi)[-_]|AKIA|ASIA|AIza|ya29\.)[\w-]{12}`)
	uuid        = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	encodedText = regexp.MustCompile(`[\w+/=-]{16,}`)
	unbrokenRun = regexp.MustCompile(`[a-zA-Z0-9]{32}`)
)

// chosenCaller returns the value of the header that names callers, or its hash if it may be a secret.
func chosenCaller(r *http.Request, name string) string {
	value, key := r.Header.Get(name), keyOf(r)
	if value == "" {
		return ""
	}
	secret := scrub.NamesSecret(name) || credentialHeader.MatchString(name) || len(key) >= shortestKey && strings.Contains(value, key)
	// Some keys are UUIDs too, so only the header's name tells an id from one.
	isID := uuid.MatchString(value) && strings.HasSuffix(strings.ToLower(name), "id")
	if secret || !isID && looksSecret(value) {
		return fingerprint(value)
	}
	return value
}

func looksSecret(text string) bool {
	return credential.MatchString(text) || uuid.MatchString(text) || unbrokenRun.MatchString(text) ||
		slices.ContainsFunc(encodedText.FindAllString(text, -1), looksRandom)
}

// looksRandom counts the changes between letters and digits, and to a capital. A name has a
// few, and random hex or base64 has one at nearly every other character.
func looksRandom(text string) bool {
	const fewest, rarest = 4, 5
	isDigit := func(b byte) bool { return '0' <= b && b <= '9' }
	isSmall := func(b byte) bool { return 'a' <= b && b <= 'z' }
	isCapital := func(b byte) bool { return 'A' <= b && b <= 'Z' }
	isLetter := func(b byte) bool { return isSmall(b) || isCapital(b) }
	changes := 0
	for i := 1; i < len(text); i++ {
		if a, b := text[i-1], text[i]; isDigit(a) && isLetter(b) || isLetter(a) && isDigit(b) || isSmall(a) && isCapital(b) {
			changes++
		}
	}
	return changes >= max(fewest, len(text)/rarest)
}
