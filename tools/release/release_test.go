package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got error %v, want one with %q", err, phrase)
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for path, content := range files {
		path = filepath.Join(dir, path)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

func list(t *testing.T, dir string) (names []string) {
	t.Helper()
	for _, file := range must(os.ReadDir(dir))(t) {
		names = append(names, file.Name())
	}
	return names
}

func readTar(t *testing.T, r io.Reader) map[string]entry {
	t.Helper()
	entries := map[string]entry{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		check(t, err)
		path := strings.TrimSuffix(header.Name, "/")
		entries[path] = entry{path, header.Mode, header.Uid, must(io.ReadAll(archive))(t)}
	}
}

func readArchive(t *testing.T, path string) map[string]entry {
	t.Helper()
	content := bytes.NewReader(must(os.ReadFile(path))(t))
	if strings.HasSuffix(path, ".tar.gz") {
		return readTar(t, must(gzip.NewReader(content))(t))
	}
	if strings.HasSuffix(path, ".tar") {
		return readTar(t, content)
	}
	entries := map[string]entry{}
	for _, file := range must(zip.NewReader(content, content.Size()))(t).File {
		entries[file.Name] = entry{file.Name, int64(file.Mode()), 0, must(io.ReadAll(must(file.Open())(t)))(t)}
	}
	return entries
}

// publishFake releases all six targets, with a few bytes in place of each binary.
func publishFake(t *testing.T, dir, version string) v1.ImageIndex {
	t.Helper()
	r := &release{
		stamp:  stamp{version, "abc", time.Date(2026, 1, 2, 3, 4, 6, 0, time.UTC)},
		shared: []entry{{path: "docs/a.md", mode: 0o644, content: []byte("a")}},
	}
	for _, target := range allTargets() {
		r.binaries = append(r.binaries, binary{target: target, content: []byte(target.String())})
	}
	index := must(r.imageIndex())(t)
	check(t, publish(t.Context(), dir, append(r.archives(), must(r.imageArchives(index))(t)...), io.Discard))
	return index
}

func TestArchives(t *testing.T) {
	dir := t.TempDir()
	publishFake(t, dir, "v1")
	for _, want := range []struct{ folder, extension, executable, content string }{
		{"tokenmeter_v1_linux_amd64", ".tar.gz", "tokenmeter", "linux/amd64"},
		{"tokenmeter_v1_linux_arm64", ".tar.gz", "tokenmeter", "linux/arm64"},
		{"tokenmeter_v1_darwin_amd64", ".tar.gz", "tokenmeter", "darwin/amd64"},
		{"tokenmeter_v1_darwin_arm64", ".tar.gz", "tokenmeter", "darwin/arm64"},
		{"tokenmeter_v1_windows_amd64", ".zip", "tokenmeter.exe", "windows/amd64"},
		{"tokenmeter_v1_windows_arm64", ".zip", "tokenmeter.exe", "windows/arm64"},
	} {
		entries := readArchive(t, filepath.Join(dir, want.folder+want.extension))
		if got := entries[want.folder+"/"+want.executable]; string(got.content) != want.content || got.mode != 0o755 {
			t.Errorf("%s: the binary is %q with mode %o", want.folder, got.content, got.mode)
		}
		if got := entries[want.folder+"/docs/a.md"]; string(got.content) != "a" || got.mode != 0o644 {
			t.Errorf("%s: the document is %q with mode %o", want.folder, got.content, got.mode)
		}
	}
}

func TestChecksumsCoverEveryFileAndRepeat(t *testing.T) {
	dir, again := t.TempDir(), t.TempDir()
	publishFake(t, dir, "v1")
	publishFake(t, again, "v1")
	var want []string
	for _, name := range list(t, dir) {
		if name != sumsName {
			want = append(want, fmt.Sprintf("%x  %s\n", sha256.Sum256(must(os.ReadFile(filepath.Join(dir, name)))(t)), name))
		}
	}
	slices.Sort(want)
	if len(want) != 9 {
		t.Errorf("want six archives and three of the image, got %q", want)
	}
	for _, dir := range []string{dir, again} {
		got := slices.Sorted(strings.Lines(string(must(os.ReadFile(filepath.Join(dir, sumsName)))(t))))
		if !slices.Equal(got, want) {
			t.Errorf("got sums %q, want %q", got, want)
		}
	}
}

func TestImage(t *testing.T) {
	dir, unpacked := t.TempDir(), t.TempDir()
	publishFake(t, dir, "v1+dirty")
	for path, e := range readArchive(t, filepath.Join(dir, "tokenmeter_v1+dirty_image.oci.tar")) {
		if len(e.content) > 0 {
			writeFiles(t, unpacked, map[string]string{path: string(e.content)})
		}
	}
	top := must(layout.ImageIndexFromPath(unpacked))(t)
	check(t, validate.Index(top))
	index := must(top.ImageIndex(must(top.IndexManifest())(t).Manifests[0].Digest))(t)
	manifests := must(index.IndexManifest())(t).Manifests
	if len(manifests) != 2 {
		t.Fatalf("got %d images, want 2", len(manifests))
	}
	tag := must(name.NewTag("tokenmeter:v1-dirty"))(t)
	for i, arch := range []string{"amd64", "arm64"} {
		image := must(index.Image(manifests[i].Digest))(t)
		docker := must(tarball.ImageFromPath(filepath.Join(dir, "tokenmeter_v1+dirty_image_"+arch+".docker.tar"), &tag))(t)
		if must(docker.ConfigName())(t) != must(image.ConfigName())(t) {
			t.Errorf("%s: the two formats hold different images", arch)
		}
		file := must(image.ConfigFile())(t)
		config := file.Config
		if manifests[i].Platform.String() != "linux/"+arch || file.Platform().String() != "linux/"+arch {
			t.Errorf("%s: listed as %s, made as %s", arch, manifests[i].Platform, file.Platform())
		}
		if config.User != "65532:65532" || !slices.Equal(config.Entrypoint, []string{"/usr/local/bin/tokenmeter"}) ||
			!slices.Equal(config.Env, []string{"PATH=/usr/local/bin", "HOME=/home/nonroot"}) || config.WorkingDir != "/home/nonroot" ||
			config.Labels["org.opencontainers.image.version"] != "v1+dirty" {
			t.Errorf("%s: got config %+v", arch, config)
		}
		files := readTar(t, mutate.Extract(image))
		if got := files["usr/local/bin/tokenmeter"]; string(got.content) != "linux/"+arch || got.mode != 0o755 || got.owner != 0 {
			t.Errorf("%s: the binary is %+v", arch, got)
		}
		if files["tmp"].mode != 0o1777 || files["home/nonroot"].owner != 65532 {
			t.Errorf("%s: the user cannot write to %+v or %+v", arch, files["tmp"], files["home/nonroot"])
		}
		roots := files["etc/ssl/certs/ca-certificates.crt"].content
		if n := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); n < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
			t.Errorf("%s: %d certificate roots, or none that parses", arch, n)
		}
	}
}

func TestOnlyAnEarlierReleaseIsRemoved(t *testing.T) {
	dir, fresh := t.TempDir(), t.TempDir()
	others := map[string]string{"notes.txt": "x", "tokenmeter_v0_linux_amd64.tar.gz": "x", "tokenmeter_v1_linux_amd64/tokenmeter": "x"}
	writeFiles(t, dir, others)
	publishFake(t, dir, "v1")
	publishFake(t, dir, "v2")
	writeFiles(t, fresh, others)
	publishFake(t, fresh, "v2")
	want := list(t, fresh)
	if got := list(t, dir); !slices.Equal(got, want) || len(got) != 10+len(others) {
		t.Errorf("got %q, want %q", got, want)
	}

	broken := []artifact{{"tokenmeter_v3.zip", func(io.Writer) error { return errors.New("disk full") }}}
	wantError(t, publish(t.Context(), dir, broken, io.Discard), "disk full")
	if got := list(t, dir); !slices.Equal(got, want) {
		t.Errorf("a failed release left %q, want %q", got, want)
	}
}

// startRegistry returns the host of a registry that wants a password, and a function that logs in.
func startRegistry(t *testing.T) (host string, logIn func()) {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	config := t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	writeFiles(t, config, map[string]string{"config.json": "{}"})
	return host, func() {
		auth := base64.StdEncoding.EncodeToString([]byte("me:secret"))
		writeFiles(t, config, map[string]string{"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, auth)})
	}
}

func TestPush(t *testing.T) {
	host, logIn := startRegistry(t)
	wantError(t, checkPush(t.Context(), host+"/team/tokenmeter"), "log in")
	logIn()
	check(t, checkPush(t.Context(), host+"/team/tokenmeter"))

	index := publishFake(t, t.TempDir(), "v1")
	for given, want := range map[string]string{"": ":v1", ":mine": ":mine"} {
		pushed := must(push(t.Context(), host+"/team/tokenmeter"+given, "v1", index))(t)
		want = host + "/team/tokenmeter" + want
		pulled := must(remote.Index(must(name.NewTag(want))(t), remote.WithAuthFromKeychain(authn.DefaultKeychain)))(t)
		check(t, validate.Index(pulled))
		if want += "@" + must(pulled.Digest())(t).String(); pushed != want {
			t.Errorf("pushed %s, want %s", pushed, want)
		}
	}
}

func TestDestinationNeedsARegistry(t *testing.T) {
	for text, phrase := range map[string]string{
		"tokenmeter":                "names no registry",
		"team/tokenmeter:v1":        "names no registry",
		"localhost:5000":            "names no registry",
		"localhost:5000/Tokenmeter": "want REGISTRY/NAME",
		"http://localhost:5000/a":   "want REGISTRY/NAME",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := parseDestination(text, "v1")
			wantError(t, err, phrase)
		})
	}
}

func TestTargets(t *testing.T) {
	got := must(parseTargets("darwin/arm64, linux,linux/amd64"))(t)
	if want := "[linux/amd64 linux/arm64 darwin/arm64]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// standIn is a module that looks enough like tokenmeter to be released, and builds in a moment.
func standIn(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{
		"go.mod":     "module tokenmeter\n\ngo 1.26.0\n\nrequire dependency v0.0.0\n\nreplace dependency => ./dependency\n",
		".gitignore": "/dist/\n", "LICENSE": "ours", "README.md": "read me",
		"docs/a.md": "a", "docs/.a.md.swp": "hidden", "examples/b.yaml": "b", "deploy/c.yaml": "c",
		"dependency/go.mod": "module dependency\n", "dependency/d.go": "package dependency\n", "dependency/LICENSE.txt": "theirs",
		"cmd/tokenmeter/main.go": "package main\nimport (_ \"dependency\"; \"tokenmeter/internal/version\")\nfunc main() { version.Main() }\n",
		"internal/version/version.go": `package version
import ("os"; "runtime/debug")
var releaseVersion string
func Main() {
	if info, _ := debug.ReadBuildInfo(); releaseVersion == "" { releaseVersion = info.Main.Version }
	os.Stdout.WriteString(os.Args[len(os.Args)-1] + " " + releaseVersion)
}`,
	})
	return dir
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_COMMITTER_DATE=2026-01-02T03:04:06Z"}
	return strings.TrimSpace(string(must(output(cmd))(t)))
}

const host = runtime.GOOS + "/" + runtime.GOARCH

func TestOneCommitGivesOneRelease(t *testing.T) {
	first, second := standIn(t), t.TempDir()
	git(t, first, "init")
	git(t, first, "add", ".")
	git(t, first, "commit", "-m", "Start")
	git(t, second, "clone", first, ".")

	var sums []string
	for _, clone := range []string{first, second} {
		t.Chdir(filepath.Join(clone, "docs"))
		check(t, run(t.Context(), []string{"--targets", host}, io.Discard))
		sums = append(sums, string(must(os.ReadFile(filepath.Join(clone, "dist", sumsName)))(t)))
		// The second builder has habits of its own.
		t.Setenv("GOFLAGS", "-buildvcs=false -tags=other")
		t.Setenv("GOAMD64", "v3")
		t.Setenv("TZ", "Asia/Tokyo")
	}
	if sums[0] != sums[1] {
		t.Errorf("two clones gave\n%s\nand\n%s", sums[0], sums[1])
	}
	if version := "_v0.0.0-20260102030406-" + git(t, first, "rev-parse", "--short=12", "HEAD") + "_"; !strings.Contains(sums[0], version) {
		t.Errorf("want %s in\n%s", version, sums[0])
	}
}

func TestReleaseWithoutGit(t *testing.T) {
	dir := standIn(t)
	t.Chdir(dir)
	registryHost, logIn := startRegistry(t)
	logIn()
	args := []string{"--targets", "linux/" + runtime.GOARCH, "--push", registryHost + "/tokenmeter"}
	wantError(t, run(t.Context(), args, io.Discard), "give --version")

	var progress strings.Builder
	args = append(args, "--version", "v1.2.3")
	check(t, run(t.Context(), args, &progress))
	if want := "pushed " + registryHost + "/tokenmeter:v1.2.3@sha256:"; !strings.Contains(progress.String(), want) {
		t.Errorf("want %q in\n%s", want, &progress)
	}
	folder := "tokenmeter_v1.2.3_linux_" + runtime.GOARCH
	entries := readArchive(t, filepath.Join(dir, "dist", folder+".tar.gz"))
	want := map[string]string{
		"tokenmeter": "ELF", "LICENSE": "ours", noticesName: "dependency v0.0.0\n\ntheirs", "README.md": "read me",
		"docs/a.md": "a", "examples/b.yaml": "b", "deploy/c.yaml": "c",
		"completions/tokenmeter.bash": "bash v1.2.3", "completions/_tokenmeter": "zsh",
		"completions/tokenmeter.fish": "fish", "completions/tokenmeter.ps1": "powershell",
	}
	for path, phrase := range want {
		if !bytes.Contains(entries[folder+"/"+path].content, []byte(phrase)) {
			t.Errorf("%s lacks %q", path, phrase)
		}
	}
	if len(entries) != len(want) {
		t.Errorf("got files %q", slices.Sorted(maps.Keys(entries)))
	}

	writeFiles(t, dir, map[string]string{"internal/version/version.go": "package version\nfunc Main() {}\n"})
	wantError(t, run(t.Context(), args, io.Discard), "check that it still reads")
	writeFiles(t, dir, map[string]string{"internal/version/version.go": "package version\n"})
	wantError(t, run(t.Context(), args, io.Discard), "undefined: version.Main")
}

func TestBadInputIsRefusedBeforeAnyBuild(t *testing.T) {
	dir := standIn(t)
	t.Chdir(dir)
	writeFiles(t, dir, map[string]string{"theirs/" + sumsName: strings.Repeat("0", 64) + "  thesis.pdf\n"})
	for args, phrase := range map[string]string{
		"--targets plan9":                        `"plan9" is unknown`,
		"--targets linux,":                       `"" is unknown`,
		"--version ../v1":                        "as in v1.2.0",
		"--unknown v1":                           "--help lists",
		"v1":                                     "unexpected argument",
		"--out=":                                 "name a folder",
		"--out README.md":                        "must be a folder",
		"--out theirs":                           "choose another --out",
		"--targets darwin --push localhost:1/tm": "add linux",
	} {
		var progress strings.Builder
		wantError(t, run(t.Context(), strings.Fields(args), &progress), phrase)
		if progress.Len() > 0 {
			t.Errorf("%s got as far as %q", args, &progress)
		}
	}
	t.Chdir(t.TempDir())
	wantError(t, run(t.Context(), nil, io.Discard), "not in a clone")
}
