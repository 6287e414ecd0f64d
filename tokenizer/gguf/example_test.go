package gguf_test

import (
	"fmt"
	"log"
	"strings"

	"tokenmeter/tokenizer/gguf"
)

func Example() {
	// In place of an open file: version 3, no tensors, and one entry.
	file := strings.NewReader("GGUF\x03\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x01\x00\x00\x00\x00\x00\x00\x00" +
		"\x14\x00\x00\x00\x00\x00\x00\x00llama.context_length" + "\x04\x00\x00\x00" + "\x00\x20\x00\x00")
	metadata, err := gguf.Read(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gguf.Get[int64](metadata, "llama.context_length", 0))
	// Output: 8192 <nil>
}
