package testbed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const (
	s3AccessKey = "tokenmeter-test"
	s3SecretKey = "tokenmeter-test-secret"
	s3Region    = "us-east-1"

	s3Identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + s3AccessKey + `", "secretKey": "` + s3SecretKey + `"}]}]}`
)

// SeaweedFS prints only the port of its gateway.
var s3Ready = regexp.MustCompile(`Start Seaweed S3 API Server .* at http port (\d+)\s`)

// S3Server is a running SeaweedFS with no buckets yet. The caller must Stop it.
type S3Server struct {
	*Server
	// Env holds the variables that point an AWS client at this server alone:
	// static keys, no shared files and no instance metadata.
	Env map[string]string
}

// StartS3 starts an S3 server on loopback, installing SeaweedFS if need be.
func StartS3(ctx context.Context) (*S3Server, error) {
	program, err := Environment{Name: "seaweedfs", Conda: []string{"seaweedfs=4.18=hfc2019e_0"}}.Install(ctx, "weed")
	if err != nil {
		return nil, err
	}
	server, err := withHome(func(home string) (*Server, error) { return startSeaweed(ctx, program, home) })
	if err != nil {
		return nil, err
	}
	server.URL = "http://127.0.0.1:" + server.URL
	return &S3Server{Server: server, Env: map[string]string{
		"AWS_ENDPOINT_URL":            server.URL,
		"AWS_ENDPOINT_URL_S3":         server.URL,
		"AWS_ACCESS_KEY_ID":           s3AccessKey,
		"AWS_SECRET_ACCESS_KEY":       s3SecretKey,
		"AWS_SESSION_TOKEN":           "",
		"AWS_PROFILE":                 "",
		"AWS_REGION":                  s3Region,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             filepath.Join(server.home, "absent"),
		"AWS_SHARED_CREDENTIALS_FILE": filepath.Join(server.home, "absent"),
	}}, nil
}

func startSeaweed(ctx context.Context, program, dir string) (*Server, error) {
	identities := filepath.Join(dir, "identities.json")
	if err := os.WriteFile(identities, []byte(s3Identities), 0o600); err != nil {
		return nil, err
	}
	// It cannot take port 0, because its parts find each other by number.
	portFlags := []string{
		"-master.port", "-master.port.grpc", "-volume.port", "-volume.port.grpc", "-filer.port", "-filer.port.grpc", "-s3.port", "-s3.port.grpc",
	}
	ports, err := FreePorts(len(portFlags))
	if err != nil {
		return nil, err
	}
	for i, port := range ports {
		portFlags[i] += "=" + port
	}
	cmd := exec.Command(program, append([]string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64",
		"-volume.max=256", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0",
		"-filer", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.config=" + identities, "-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}, portFlags...)...)
	// It would take settings from the user's folders, and keys from the environment.
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	return Start(ctx, cmd, s3Ready)
}

// Environ returns Env in the form of exec.Cmd.Env.
func (s *S3Server) Environ() []string {
	var environ []string
	for name, value := range s.Env {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// Put stores an object, making its bucket if need be.
func (s *S3Server) Put(ctx context.Context, bucket, key string, content []byte) error {
	if err := s.put(ctx, bucket, nil); err != nil {
		return err
	}
	return s.put(ctx, bucket+"/"+key, content)
}

// put repeats while the server fails, since the gateway is announced before it
// listens, and listens before the volumes behind it are ready.
func (s *S3Server) put(ctx context.Context, path string, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		status, answer, err := s.send(ctx, path, content)
		switch {
		case err != nil:
		case status == http.StatusOK || status == http.StatusConflict: // the bucket exists
			return nil
		default:
			err = fmt.Errorf("HTTP %d: %s", status, answer)
		}
		if ctx.Err() != nil || status > 0 && status < http.StatusInternalServerError {
			return fmt.Errorf("put %s: %w", path, err)
		}
		time.Sleep(pollInterval)
	}
}

func (s *S3Server) send(ctx context.Context, path string, content []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.URL+"/"+path, bytes.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	sum := sha256.Sum256(content)
	digest := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", digest)
	keys := aws.Credentials{AccessKeyID: s3AccessKey, SecretAccessKey: s3SecretKey}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(ctx, keys, request, digest, "s3", s3Region, time.Now()); err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Stop kills the server and deletes its data. It may be called again.
func (s *S3Server) Stop() {
	// An orderly exit takes many seconds, to save data that nobody wants.
	_ = s.child.process.Kill()
	s.Server.Stop()
}
