//go:build interop

package browser

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// screenshotsVariable names a folder in which the scripts leave a picture of all that they audit.
const screenshotsVariable = "TOKENMETER_TEST_SCREENSHOTS"

var uiReady = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/?\n`)

// startUI returns the URL of a tokenmeter ui that lasts as long as the test, in an empty folder.
func startUI(t *testing.T, args ...string) string {
	t.Helper()
	return startUIServer(t, args...).URL
}

func startUIServer(t *testing.T, args ...string) *testbed.Server {
	t.Helper()
	server, err := testbed.Start(t.Context(), uiCommand(t)(append([]string{"--listen", "127.0.0.1:0"}, args...)...), uiReady)
	harness.Serve(t, server, err)
	return server
}

// A command makes a server's process, with more arguments.
type command func(more ...string) *exec.Cmd

func uiCommand(t *testing.T, args ...string) command {
	t.Helper()
	home := t.TempDir()
	return func(more ...string) *exec.Cmd {
		cmd := exec.Command(harness.Binary(), slices.Concat([]string{"ui"}, args, more)...)
		cmd.Dir = home
		cmd.Env = []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true"}
		return cmd
	}
}

// drive runs a script of web/test/ui on the page at url, and decodes what it returned into
// seen, unless that is nil. The test fails if the script throws or the page has any problem:
// a console message, an exception, a dialog, a request elsewhere or a violation in an audit.
func drive(t *testing.T, script, url string, input, seen any) {
	t.Helper()
	browser, err := testbed.InstallBrowser(t.Context(), webDir)
	if err != nil {
		t.Fatal(err)
	}
	path, err := filepath.Abs(filepath.Join(webDir, "test", "ui", script))
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(input)
	if err != nil {
		t.Fatal(err)
	}
	env := append([]string{screenshotsVariable + "=" + os.Getenv(screenshotsVariable)}, browser.Env...)
	printed := harness.Run(t, env, browser.Node, path, url, string(encoded)).WantExit(t, 0).Stdout
	result := struct {
		Problems []string
		Seen     any
	}{Seen: seen}
	if err := json.Unmarshal([]byte(printed), &result); err != nil {
		t.Fatalf("%v in %s", err, printed)
	}
	if len(result.Problems) > 0 {
		t.Errorf("the page has problems:\n%s", strings.Join(result.Problems, "\n"))
	}
}
