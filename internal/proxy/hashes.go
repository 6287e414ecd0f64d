package proxy

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// keyOf returns the caller's key, wherever its client puts it.
func keyOf(r *http.Request) string {
	authorization := strings.TrimSpace(r.Header.Get("Authorization"))
	if _, credentials, hasScheme := strings.Cut(authorization, " "); hasScheme {
		authorization = strings.TrimSpace(credentials)
	}
	return cmp.Or(authorization, r.Header.Get("X-Api-Key"), r.Header.Get("Api-Key"))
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

// promptBytes lays a prompt out in the order in which an engine reads it, so that prompts
// which share a prefix there share one here.
func promptBytes(ask *wire.Ask) (text []byte) {
	inputs, _ := prompts(ask)
	for _, input := range inputs {
		if text = append(text, input.Text...); input.Chat != nil {
			text = append(text, input.Chat.PlainText()...)
		}
	}
	return text
}

// hashPrefixes chains its hashes, so that each stands for all the text before it.
func hashPrefixes(key, text []byte) (prefixes []uint64, size int) {
	mac := hmac.New(sha256.New, key)
	var sum []byte
	for block := range slices.Chunk(text, meter.PrefixStep) {
		mac.Reset()
		mac.Write(sum)
		mac.Write(block)
		sum = mac.Sum(sum[:0])
		prefixes = append(prefixes, binary.BigEndian.Uint64(sum))
	}
	return prefixes, len(text)
}
