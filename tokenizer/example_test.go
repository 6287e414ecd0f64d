package tokenizer_test

import (
	"fmt"
	"log"
	"os"

	"tokenmeter/tokenizer"
)

func Example() {
	o200k, err := tokenizer.FromTiktoken("o200k_base")
	if err != nil {
		log.Fatal(err)
	}
	count, err := o200k.Count("Why is the sky blue?", false)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(count, "tokens")
	// Output: 6 tokens
}

func ExampleFromJSON() {
	file, err := os.ReadFile("testdata/byte-level.json") // a model's tokenizer.json
	if err != nil {
		log.Fatal(err)
	}
	model, err := tokenizer.FromJSON(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Encode("ab ab", false))
	fmt.Println(model.Encode("ab ab", true))
	// Output:
	// [5 6] <nil>
	// [12 5 6 12] <nil>
}

func ExampleTokenizer_Piece() {
	cl100k, err := tokenizer.FromTiktoken("cl100k_base")
	if err != nil {
		log.Fatal(err)
	}
	ids, err := cl100k.Encode("hello world", false)
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range ids {
		fmt.Printf("%d %q\n", id, cl100k.Piece(id))
	}
	// Output:
	// 15339 "hello"
	// 1917 " world"
}
