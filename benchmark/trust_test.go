package benchmark

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/sim"
	"tokenmeter/internal/target"
)

// configured reads a config file in dir.
func configured(t *testing.T, dir, text string) (Spec, error) {
	t.Helper()
	path := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadConfig(path)
}

func TestNoFormOfASecretReachesTheRunFolder(t *testing.T) {
	t.Setenv("TEAM_KEY", "name-hushhush")
	spec, err := configured(t, t.TempDir(), `bench: {url: 127.0.0.1, requests: 1, output-tokens: 2, header: ["${TEAM_KEY}: x"]}`)
	if err != nil {
		t.Fatal(err)
	}
	spec.Out, spec.Extra = t.TempDir(), []string{`api_key="escaped-hushhush\u0031"`, `auth.token=["listed-hushhush"]`}
	synctest.Test(t, func(t *testing.T) {
		if _, err := Run(t.Context(), spec, Options{Dial: serveInMemory(t, sim.DefaultConfig())}); err != nil {
			t.Fatal(err)
		}
	})
	for _, name := range []string{"run.json", "config.yaml"} {
		if text, err := os.ReadFile(filepath.Join(spec.Out, name)); err != nil || strings.Contains(strings.ToLower(string(text)), "hushhush") {
			t.Errorf("%s (%v):\n%s", name, err, text)
		}
	}
}

func TestAConfigAloneCannotSendSecretsAway(t *testing.T) {
	const remote, named = "https://llm.test", "api-key: '${TEAM_KEY}'"
	t.Setenv(target.KeyVariable, "usual")
	t.Setenv("TEAM_KEY", "team")
	dir := filepath.Join(t.TempDir(), ".projects")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{".env", "prompts.txt"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewTLSServer(nil)
	server.Close() // only its certificate is wanted
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(filepath.Join(dir, "ca.pem"), ca, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ bench, args, key, says string }{
		{bench: "url: localhost", key: "usual"},
		{bench: "url: 127.0.0.1, " + named, key: "team"},
		{bench: "url: " + remote, says: "OPENAI_API_KEY was not sent, because only the config file names"},
		{bench: "url: " + remote, args: remote, key: "usual"},
		{bench: "url: " + remote, args: "--api-key typed", key: "typed"},
		{bench: "url: " + remote + ", " + named, says: "would send TEAM_KEY to llm.test:443"},
		{bench: "url: " + remote + ", header: {X-A: '${TEAM_KEY}'}", args: "-H X-B:b", says: "would send TEAM_KEY"},
		{bench: named, args: remote, key: "team"},
		{bench: named, args: "http://llm.test", says: "only over HTTPS or loopback"},
		{bench: "insecure: true, " + named, args: remote, says: "give --insecure"},
		{bench: "insecure: true, " + named, args: remote + " --insecure", key: "team"},
		{bench: "ca-cert: ca.pem, " + named, args: remote, says: "give --ca-cert"},
		{bench: "ca-cert: ca.pem", args: remote, says: "OPENAI_API_KEY was not sent, because only the config file vouches"},
		{bench: "ca-cert: ca.pem", args: remote + " --ca-cert " + filepath.Join(dir, "ca.pem"), key: "usual"},
		{bench: "ca-cert: ca.pem", args: "https://localhost", key: "usual"},
		{bench: "header: {host: other.test}, " + named, args: remote, says: "sets the Host header"},
		{bench: "header: {host: other.test}", args: remote + " -H Host:other.test", key: "usual"},
		{bench: "url: " + remote + ", corpus: .env", says: ".env to llm.test:443"},
		{bench: "url: " + remote + ", classes: [{dataset: .env}]", says: ".env to llm.test:443"},
		{bench: "url: " + remote + ", dataset: prompts.txt", args: "--api-key typed", says: "prompts.txt to llm.test:443; only the config file names"},
		{bench: "url: " + remote + ", dataset: 'hf://team/private'", says: "hf://team/private to llm.test:443"},
		{bench: "url: " + remote + ", dataset: prompts.txt", args: remote, key: "usual"},
		{bench: "url: localhost, dataset: prompts.txt", key: "usual"},
		{bench: "corpus: .env", args: remote, key: "usual"},
	} {
		spec, err := configured(t, dir, "bench: {"+tc.bench+"}")
		if err != nil {
			t.Fatal(err)
		}
		var key, said string
		if resolved, err := typed(t, spec, tc.args).resolve(Options{}); err != nil {
			said = err.Error()
		} else {
			key, said = resolved.target.Access.APIKey, resolved.target.Key.Advice()
		}
		if key != tc.key || !strings.Contains(said, tc.says) {
			t.Errorf("%+v: the key is %q, and it says %q", tc, key, said)
		}
	}
}

// Any file that is accepted gives a saved config that is accepted too.
func FuzzConfigure(f *testing.F) {
	f.Add("bench: {url: localhost, rate: 2, slo: [a, b], strict: yes, gpus: [0, 1], extra: {a: {b: [1]}}, header: {X-A: b}}")
	f.Add("bench:\n  url: localhost?v=1\n  classes:\n  - {name: 'a,b', dataset: ./rows}\n  input_tokens: 8+-2\n")
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		spec, err := configured(t, dir, text)
		if err != nil {
			return
		}
		saved, err := spec.recipe(scrub.Secrets{}).configFile()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := configured(t, dir, string(saved)); err != nil {
			t.Errorf("%v in:\n%s", err, saved)
		}
	})
}
