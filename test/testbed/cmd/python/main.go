// Command python installs the tests' Python environment and prints the path of
// its interpreter, so that the linters see the packages that the tests use.
package main

import (
	"context"
	"fmt"
	"os"

	"tokenmeter/test/testbed"
)

func main() {
	python, err := testbed.Python(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(python)
}
