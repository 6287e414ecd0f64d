//go:build interop

// Package manual tests the README, CONTRIBUTING.md, CHANGELOG.md and docs/: their examples
// run, their links lead somewhere, and the flags that they name exist.
package manual

import (
	"flag"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
)

const checkout = "../../.."

func TestMain(m *testing.M) {
	// The examples mostly wait, so even two cores can take four pages at once.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

type page struct {
	path   string // from the top of the checkout
	prose  string // all but the blocks
	blocks []block
}

// A block is the text between two fences.
type block struct {
	language, text string
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\S*)\n(.*?)^ *```$")

func readPages(t *testing.T) []page {
	t.Helper()
	pages := []page{readPage(t, "README.md"), readPage(t, "CONTRIBUTING.md"), readPage(t, "CHANGELOG.md")}
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md"} {
		paths, _ := fs.Glob(os.DirFS(checkout), pattern)
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			pages = append(pages, readPage(t, path))
		}
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := harness.ReadFile(t, checkout, path)
	p := page{path: path, prose: fenced.ReplaceAllString(text, "")}
	if strings.Contains(p.prose, "```") {
		t.Fatalf("%s has a fence that is not closed, or has more than a language after it", path)
	}
	for _, match := range fenced.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{match[1], match[2]})
	}
	return p
}

var comment = regexp.MustCompile(`(?m)(^|\s+)# .*$`)

// commands splits a block of shell. Only bash can tell whether a line ends a command.
func (b block) commands(t *testing.T) []string {
	t.Helper()
	var commands []string
	var pending string
	for line := range strings.Lines(strings.ReplaceAll(comment.ReplaceAllString(b.text, ""), "\\\n", "")) {
		pending += line
		if complaint, err := exec.Command("bash", "-n", "-c", pending).CombinedOutput(); err != nil || len(complaint) > 0 {
			continue
		}
		if command := strings.TrimSpace(pending); command != "" {
			commands = append(commands, command)
		}
		pending = ""
	}
	if pending != "" {
		t.Fatalf("bash cannot parse:\n%s", pending)
	}
	return commands
}
