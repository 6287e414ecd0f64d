package testbed

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// Each configuration is a model of its own name, and model.py is the code of all.
//
//go:embed triton_models/*.pbtxt triton_models/model.py
var tritonModels embed.FS

//go:embed triton_client_requirements.txt
var tritonClientRequirements string

// The metrics port opens last.
var tritonReady = regexp.MustCompile(`Started Metrics Service at (127\.0\.0\.1:\d+)`)

// Triton is a running Triton server, whose URL is that of its HTTP port. The
// caller must Stop it.
type Triton struct {
	*Server
	GRPCAddress string // host:port
	MetricsURL  string
}

// TritonClientPython returns the path of an interpreter that has Triton's official client.
func TritonClientPython(ctx context.Context) (string, error) {
	return pythonWith(ctx, "tritonclient", tritonClientRequirements)
}

// StartTriton serves the models of triton_models on loopback, with the Triton server
// that NVIDIA's PyTriton package carries. That needs Linux with glibc 2.35 or later.
func StartTriton(ctx context.Context) (*Triton, error) {
	// PyTriton's own Python code is not run, so its other requirements are left out.
	python, err := pythonWith(ctx, "triton", "numpy==1.26.4\nnvidia-pytriton==0.7.0\n")
	if err != nil {
		return nil, err
	}
	// Given port 0, Triton does not say which one it got.
	ports, err := FreePorts(3)
	if err != nil {
		return nil, err
	}
	httpPort, grpcPort, metricsPort := ports[0], ports[1], ports[2]
	server, err := withHome(func(home string) (*Server, error) {
		return startTriton(ctx, filepath.Dir(filepath.Dir(python)), home,
			"--http-port="+httpPort, "--grpc-port="+grpcPort, "--metrics-port="+metricsPort)
	})
	if err != nil {
		return nil, err
	}
	server.URL = "http://127.0.0.1:" + httpPort
	return &Triton{Server: server, GRPCAddress: "127.0.0.1:" + grpcPort, MetricsURL: "http://127.0.0.1:" + metricsPort + "/metrics"}, nil
}

func startTriton(ctx context.Context, prefix, dir string, portFlags ...string) (*Server, error) {
	packages := filepath.Join(prefix, "lib", "python3.12", "site-packages")
	root := filepath.Join(packages, "pytriton", "tritonserver")
	backends, models := filepath.Join(dir, "backends"), filepath.Join(dir, "models")
	if err := errors.Join(linkPythonBackend(root, backends), writeTritonModels(models)); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(root, "bin", "tritonserver"), append([]string{
		"--model-repository=" + models, "--backend-directory=" + backends,
		"--http-address=127.0.0.1", "--grpc-address=127.0.0.1", "--metrics-address=127.0.0.1",
		"--allow-gpu-metrics=false", "--exit-timeout-secs=2",
	}, portFlags...)...)
	cmd.Dir, cmd.Env = dir, []string{
		"HOME=" + dir, "TMPDIR=" + dir, "PATH=/usr/bin:/bin", // it starts each model through bash
		"PYTHONHOME=" + prefix, "OPENBLAS_NUM_THREADS=1", "CUDA_VISIBLE_DEVICES=",
		"LD_LIBRARY_PATH=" + filepath.Join(packages, "nvidia_pytriton.libs") + ":" + filepath.Join(prefix, "lib"),
	}
	return Start(ctx, cmd, tritonReady)
}

// linkPythonBackend puts the backend beside the stub for our version of Python.
// The package keeps a stub for each version, apart.
func linkPythonBackend(root, backends string) error {
	dir := filepath.Join(backends, "python")
	err := os.MkdirAll(dir, 0o755)
	for _, file := range []string{
		"backends/python/libtriton_python.so",
		"backends/python/triton_python_backend_utils.py",
		"python_backend_stubs/3.12/triton_python_backend_stub",
	} {
		err = errors.Join(err, os.Symlink(filepath.Join(root, file), filepath.Join(dir, path.Base(file))))
	}
	return err
}

func writeTritonModels(repository string) error {
	configs, err := fs.Glob(tritonModels, "triton_models/*.pbtxt")
	if err != nil {
		return err
	}
	for _, config := range configs {
		dir := filepath.Join(repository, strings.TrimSuffix(path.Base(config), ".pbtxt"))
		err = errors.Join(err,
			os.MkdirAll(filepath.Join(dir, "1"), 0o755),
			copyTritonFile(config, filepath.Join(dir, "config.pbtxt")),
			copyTritonFile("triton_models/model.py", filepath.Join(dir, "1", "model.py")))
	}
	return err
}

func copyTritonFile(name, to string) error {
	content, err := tritonModels.ReadFile(name)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o644)
}
