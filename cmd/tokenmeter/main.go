// Command tokenmeter measures how fast an LLM server is, and says whether the
// measurement can be trusted.
package main

import (
	"os"

	"tokenmeter/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
