//go:build interop && linux

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

const imageUser = 65532

type imageConfig struct {
	User, WorkingDir string
	Entrypoint, Env  []string
	Labels           map[string]string
}

func TestImage(t *testing.T) {
	program := must.Have(testbed.Skopeo(t.Context()))(t)
	skopeo := func(args ...string) string {
		t.Helper()
		// The image is not signed, and a home that is empty has no policy on signatures.
		args = append([]string{"--insecure-policy", "--tmpdir", t.TempDir()}, args...)
		return harness.Run(t, nil, program, args...).WantExit(t, 0).Stdout
	}
	oci := "oci-archive:" + onlyMatch(t, dist+"/*_image.oci.tar")
	docker := "docker-archive:" + onlyMatch(t, dist+"/*_image_"+runtime.GOARCH+".docker.tar")

	// A copy checks every digest.
	skopeo("copy", "--all", oci, "oci:"+t.TempDir())
	skopeo("copy", docker, "dir:"+t.TempDir())
	described := skopeo("inspect", "--config", oci)
	if other := skopeo("inspect", "--config", docker); other != described {
		t.Errorf("the two formats differ:\n%s\n%s", described, other)
	}
	config := harness.Decode[struct{ Config imageConfig }](t, described).Config
	if config.User != "65532:65532" {
		t.Errorf("the image runs as %q", config.User)
	}

	blobs, root := t.TempDir(), t.TempDir()
	skopeo("copy", oci, "dir:"+blobs)
	manifest := harness.Decode[struct{ Layers []struct{ Digest string } }](t, skopeo("inspect", "--raw", "dir:"+blobs))
	for _, layer := range manifest.Layers {
		output(t, root, "tar", "--numeric-owner", "-xpzf", filepath.Join(blobs, strings.TrimPrefix(layer.Digest, "sha256:")))
	}
	must.Succeed(t, os.Chmod(root, 0o755))

	container := contained(t, root, config)
	if version, label := container.try(t), config.Labels["org.opencontainers.image.version"]; version != label {
		t.Errorf("the binary is %s, and the label says %s", version, label)
	}
	outputOf(t, container.command("demo", "--strict=false", "-n", "1", "--out", "/tmp/run"))
	onlyMatch(t, root+"/tmp/run/run.json")
}

// contained runs an image's entrypoint as its user, with nothing in sight but its files.
func contained(t *testing.T, root string, config imageConfig) installation {
	return installation{workDir: filepath.Join(root, config.WorkingDir), command: func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), config.Entrypoint[0], args...)
		cmd.Dir, cmd.Env = config.WorkingDir, config.Env
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: imageUser, Gid: imageUser}}
		if os.Geteuid() != 0 {
			// In a user namespace anyone may do that, but owns every file, so permissions go untested.
			cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: imageUser, HostID: os.Geteuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: imageUser, HostID: os.Getegid(), Size: 1}}
		}
		return cmd
	}}
}
