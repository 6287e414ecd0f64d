//go:build interop

package interop

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"tokenmeter/internal/testbed"
)

func TestPromptOverTheContextStopsBeforeAnyLoad(t *testing.T) {
	url := startLlama(t, testbed.Tiny)
	run := tokenmeter(t, "bench", url, "--input-tokens", strconv.Itoa(2*testbed.LlamaContextTokens)).wantExit(t, 1)
	wantText(t, run.stderr, "exceeds the available context size", strconv.Itoa(testbed.LlamaContextTokens))
	wantNoResults(t, run)
}

func TestLlamaWithAnAPIKey(t *testing.T) {
	const key, wrongKey = "right-4f9a1c77e2", "wrong-8b30d5a6c1"
	url := startLlama(t, testbed.Tiny, "--api-key", key)

	t.Run("missing", func(t *testing.T) {
		run := tokenmeter(t, "bench", url).wantExit(t, 1)
		wantText(t, run.stderr, "401", "--api-key")
		wantNoResults(t, run)
	})
	t.Run("wrong", func(t *testing.T) {
		run := tokenmeter(t, "bench", url, "--api-key", wrongKey).wantExit(t, 1)
		wantText(t, run.stderr, "401", "Invalid API Key")
		wantNoResults(t, run)
		wantSecretKept(t, run, wrongKey)
	})
	t.Run("right", func(t *testing.T) {
		run := tokenmeter(t, "bench", url, "--api-key", key, "-n", "3", "--json").wantExit(t, 0)
		onlyStage(t, run.stdout).wantAllOK(t, 3)
		wantSecretKept(t, run, key)
	})
}

// llama-server itself answers to any name, with the model that it has loaded.
func TestUnknownModelIsAUsageError(t *testing.T) {
	url := startLlama(t, testbed.Tiny)
	run := tokenmeter(t, "bench", url, "-m", "no-such-model").wantExit(t, 2)
	wantText(t, run.stderr, "no-such-model", "tiny")
	wantNoResults(t, run)
	if work := scrapeLlamaTokens(t, url); work != (testbed.LlamaTokens{}) {
		t.Errorf("exit code 2 means that nothing was sent, but the server counted %+v", work)
	}
}

func wantNoResults(t *testing.T, run result) {
	t.Helper()
	if folders := run.runFolders(t); run.stdout != "" || len(folders) > 0 {
		t.Errorf("want no summary and no run folder, got %q after %v", folders, run)
	}
}

func wantSecretKept(t *testing.T, run result, secret string) {
	t.Helper()
	if strings.Contains(run.stdout+run.stderr, secret) {
		t.Errorf("the key was printed: %v", run)
	}
	for _, folder := range run.runFolders(t) {
		files, err := os.ReadDir(folder)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			if strings.Contains(readFile(t, folder, file.Name()), secret) {
				t.Errorf("the key was stored in %s", file.Name())
			}
		}
	}
}
