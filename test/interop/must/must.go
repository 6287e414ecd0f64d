//go:build interop

// Package must ends a test at an error in what it takes for granted.
package must

import "testing"

// Succeed ends the test if there is an error.
func Succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Have returns the value of a call that must succeed, as in must.Have(os.ReadFile(path))(t).
// The test comes last, since Go spreads a call's results only over a whole argument list.
func Have[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		Succeed(t, err)
		return value
	}
}
