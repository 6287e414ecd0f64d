package proxy

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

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
