package version

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestUnstampedBuildsAreToldApart(t *testing.T) {
	versionOf := func(content string) string {
		path := filepath.Join(t.TempDir(), "tokenmeter")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return unstampedVersion(path)
	}
	one, same, other := versionOf("one"), versionOf("one"), versionOf("other")
	if one != same || one == other || !regexp.MustCompile(`^devel-[0-9a-f]{12}$`).MatchString(one) {
		t.Errorf("got %s, %s for its copy and %s for another build", one, same, other)
	}
	if got := unstampedVersion(filepath.Join(t.TempDir(), "absent")); got != "devel" {
		t.Errorf("got %s without a file", got)
	}
}
