// Command node installs the pinned Node.js and prints its path.
package main

import (
	"context"
	"fmt"
	"os"

	"tokenmeter/test/testbed"
)

func main() {
	node, err := testbed.Node(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(node)
}
