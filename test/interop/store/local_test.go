//go:build interop

package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"tokenmeter/test/testbed"
)

func TestGGUFIsKnownByItsContent(t *testing.T) {
	weights, err := testbed.Tiny.File(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"sha256-0123", "only.gguf"} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.Symlink(weights, path); err != nil {
			t.Fatal(err)
		}
		if filepath.Ext(name) != "" {
			path = filepath.Dir(path)
		}
		if model := wantModel(t, path, "local"); model.Template == nil {
			t.Errorf("%s has no template: %v", name, model.TemplateErr)
		}
	}
}
