//go:build interop && linux

// Package release tests tokenmeter as its users get it: from an archive, from a clone, and as
// an image.
package release

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

// distVariable names the folder of a finished release, to test in place of a quick one.
const distVariable = "TOKENMETER_TEST_DIST"

// These are set once, by TestMain.
var checkout, dist string

func TestMain(m *testing.M) {
	if err := releaseAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func releaseAndRun(m *testing.M) (err error) {
	if checkout, err = filepath.Abs("../../.."); err != nil {
		return err
	}
	if dist = os.Getenv(distVariable); dist == "" {
		if dist, err = os.MkdirTemp("", "tokenmeter-dist-"); err != nil {
			return err
		}
		defer os.RemoveAll(dist)
		// Without --quick, every dependency would be compiled a second time.
		release := exec.CommandContext(context.Background(), "go", "-C", "tools/release", "run", ".",
			"--quick", "--targets", "linux/"+runtime.GOARCH, "--out", dist)
		release.Dir, release.Env = checkout, append(os.Environ(), "CGO_ENABLED=0")
		if err := testbed.Run(release); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func onlyMatch(t *testing.T, pattern string) string {
	t.Helper()
	paths := must.Have(filepath.Glob(pattern))(t)
	if len(paths) != 1 {
		t.Fatalf("want one %s, got %q", pattern, paths)
	}
	return paths[0]
}

// output runs a command that must succeed, in dir.
func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	return outputOf(t, cmd)
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout strings.Builder
	cmd.Stdout = &stdout
	must.Succeed(t, testbed.Run(cmd))
	return strings.TrimSpace(stdout.String())
}

// An installation is a tokenmeter that runs outside the checkout.
type installation struct {
	command func(args ...string) *exec.Cmd
	workDir string
}

// installed runs a binary in an empty folder, with none of the developer's settings.
func installed(t *testing.T, binary string) installation {
	dir := t.TempDir()
	return installation{workDir: dir, command: func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		return cmd
	}}
}

var (
	uiReady   = regexp.MustCompile(`(?m)^(http://127\.0\.0\.1:\d+)\n`)
	pageAsset = regexp.MustCompile(`(?:src|href)="(/[^"]+)"`)
)

// try runs demo and ui, and returns the version, on which they must agree.
func (i installation) try(t *testing.T) string {
	t.Helper()
	version := strings.TrimPrefix(outputOf(t, i.command("--version")), "tokenmeter version ")

	const requests = 16
	harness.OnlyStage(t, outputOf(t, i.command("demo", "--json", harness.Lenient, "-n", "16"))).WantAllOK(t, requests)
	manifest := must.Have(os.ReadFile(onlyMatch(t, i.workDir+"/tokenmeter-runs/*/run.json")))(t)
	if stored := harness.Decode[map[string]any](t, string(manifest))["tokenmeter_version"]; stored != version {
		t.Errorf("the run has version %v, want %s", stored, version)
	}

	server, err := testbed.Start(t.Context(), i.command("ui", "--listen", "127.0.0.1:0"), uiReady)
	url := harness.Serve(t, server, err)
	page := get(t, url+"/", "text/html")
	harness.WantText(t, page, "<title>tokenmeter</title>", `src="/static/ui.js"`)
	harness.WantText(t, get(t, url+"/static/ui.js", "javascript"), "session")
	for _, asset := range pageAsset.FindAllStringSubmatch(page, -1) {
		get(t, url+asset[1], "")
	}
	session := harness.Decode[struct {
		Version   string
		Endpoints []any
	}](t, get(t, url+"/api/session", "application/json"))
	if session.Version != version || len(session.Endpoints) != 1 {
		t.Errorf("got session %+v, want version %s and the simulated engine", session, version)
	}
	return version
}

func get(t *testing.T, url, contentType string) string {
	t.Helper()
	response, err := http.DefaultClient.Do(must.Have(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t))
	must.Succeed(t, err)
	defer response.Body.Close()
	body := must.Have(io.ReadAll(response.Body))(t)
	if got := response.Header.Get("Content-Type"); response.StatusCode != http.StatusOK || len(body) == 0 || !strings.Contains(got, contentType) {
		t.Fatalf("%s gave %s, %s: %.200q", url, response.Status, got, body)
	}
	return string(body)
}
