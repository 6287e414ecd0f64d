package testbed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// chromiumVariable names the environment variable that gives the browser's path.
const chromiumVariable = "TOKENMETER_TEST_CHROMIUM"

// Node returns the path of Node.js, which has npm beside it.
func Node(ctx context.Context) (string, error) {
	return Environment{Name: "node", Conda: []string{"nodejs=22.22.3"}}.Install(ctx, "node")
}

// A Browser is what a script needs to drive Chromium.
type Browser struct {
	Node string
	// Env lets the script require the packages of web/, and tells it where Chromium is.
	Env []string
}

// InstallBrowser installs Node.js and the packages that the lock file in webDir pins.
// Chromium is the system's.
func InstallBrowser(ctx context.Context, webDir string) (Browser, error) {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv(chromiumVariable), "chromium"))
	if err != nil {
		return Browser{}, fmt.Errorf("install Chromium, or set %s to its path: %w", chromiumVariable, err)
	}
	node, err := Node(ctx)
	if err != nil {
		return Browser{}, err
	}
	path := "PATH=" + filepath.Dir(node) + string(filepath.ListSeparator) + os.Getenv("PATH")

	names := []string{"package.json", "package-lock.json", ".npmrc"}
	texts := make([]string, len(names))
	for i, name := range names {
		text, err := os.ReadFile(filepath.Join(webDir, name))
		if err != nil {
			return Browser{}, err
		}
		texts[i] = string(text)
	}
	dir, err := Cached("web", texts, func(dir string) error {
		for i, name := range names {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(texts[i]), 0o644); err != nil {
				return err
			}
		}
		cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(node), "npm"), "ci", "--no-audit", "--no-fund")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), path)
		return Run(cmd)
	})
	if err != nil {
		return Browser{}, err
	}
	return Browser{node, []string{path, "NODE_PATH=" + filepath.Join(dir, "node_modules"), chromiumVariable + "=" + chromium}}, nil
}
