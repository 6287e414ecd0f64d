package hub

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"tokenmeter/tokenizer/chat"
)

// s3Env serves handler, and points the process's AWS settings at it alone.
func s3Env(t *testing.T, handler http.Handler) env {
	t.Helper()
	endpoint, absent := serve(t, handler), filepath.Join(t.TempDir(), "absent")
	variables := env{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent,
		"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_SESSION_TOKEN": canary,
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": "", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "",
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_PROFILE": "", "AWS_MAX_ATTEMPTS": "1",
		"AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "",
		"TOKENMETER_CACHE_DIR": t.TempDir(),
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	return variables
}

func s3Error(status int, code string, header ...string) http.HandlerFunc {
	return answer(status, "<Error><Code>"+code+"</Code><Message>about "+canary+"</Message></Error>", header...)
}

func TestS3ReadsOnlyTheTokenizersFiles(t *testing.T) {
	server := newMock()
	variables := s3Env(t, server)
	wantRendering(t, mustLoad(t, newStore(t, variables, Options{}), "s3://bucket/a/b/", originRemote), "from the config")
	mustLoad(t, newStore(t, variables, Options{}), "s3://bucket/a/b", originDisk)
	server.wantRequests(t, "GET /bucket/a/b/"+tokenizerFile, "GET /bucket/a/b/"+configFile, "GET /bucket/a/b/"+templateFile)

	t.Setenv("AWS_ENDPOINT_URL_S3", serve(t, newMock()))
	mustLoad(t, newStore(t, variables, Options{}), "s3://bucket/a/b", originRemote)
	server.wantRequests(t)
}

func TestS3FailuresAreNamedAndPoisonNothing(t *testing.T) {
	for _, c := range []struct {
		want, file string
		fault      http.HandlerFunc
	}{
		{"the bucket bucket does not exist", "*", s3Error(404, "NoSuchBucket")},
		{"no tokenizer.json under that prefix", "*", s3Error(404, "NoSuchKey")},
		{"s3:GetObject", "*", s3Error(403, "AccessDenied")},
		{"credentials were refused", "*", s3Error(403, "SignatureDoesNotMatch")},
		{"credentials were refused", configFile, s3Error(403, "InvalidAccessKeyId")},
		{"HTTP 500 for tokenizer_config.json", configFile, s3Error(500, "InternalError")},
		{"Git LFS pointer", tokenizerFile, answer(200, lfsPointer)},
		{"cut short after 1 bytes", tokenizerFile, answer(200, "{", "Content-Length", "99")},
		{"download tokenizer.json from S3", "*", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
	} {
		t.Run(c.want, func(t *testing.T) {
			server := newMock()
			server.fail(c.file, c.fault)
			variables := s3Env(t, server)
			mustFail(t, newStore(t, variables, Options{}), "s3://bucket/a", "s3://bucket/a", c.want)
			if left := cacheFiles(variables["TOKENMETER_CACHE_DIR"]); len(left) > 0 {
				t.Errorf("the cache holds %v", left)
			}
		})
	}
}

func TestS3WithHalfAKeyPair(t *testing.T) {
	server := newMock()
	variables := s3Env(t, server)
	delete(variables, "AWS_SECRET_ACCESS_KEY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	mustFail(t, newStore(t, variables, Options{}), "s3://bucket", "no AWS credentials", "AWS_PROFILE")
	server.wantRequests(t)
}

func TestS3WithoutPermissionToList(t *testing.T) {
	server := newMock()
	server.fail(templateFile, s3Error(403, "AccessDenied"))
	variables := s3Env(t, server)
	wantRendering(t, mustLoad(t, newStore(t, variables, Options{}), "s3://bucket/a", originRemote), "from the config")

	server.fail(configFile, s3Error(403, "AccessDenied"))
	for _, origin := range []string{originRemote, originDisk} {
		err := mustLoad(t, newStore(t, variables, Options{}), "s3://bucket/b", origin).TemplateErr
		wantError(t, err, "403 for "+configFile)
		if !errors.Is(err, chat.ErrNoTemplate) {
			t.Errorf("%v is not ErrNoTemplate", err)
		}
	}
}

func TestS3FollowsABucketToItsRegion(t *testing.T) {
	server := newMock()
	variables := s3Env(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			s3Error(301, "PermanentRedirect", "X-Amz-Bucket-Region", "eu-west-1")(w, r)
			return
		}
		server.ServeHTTP(w, r)
	}))
	mustLoad(t, newStore(t, variables, Options{}), "s3://bucket", originRemote)
}

func TestAnOldS3CopyServesOnlyInAnOutage(t *testing.T) {
	server := newMock()
	variables := s3Env(t, server)
	s := newStore(t, variables, Options{})
	disk, err := s.options.diskCache()
	if err != nil {
		t.Fatal(err)
	}
	old := entryOf(0)
	old.Checked = time.Now().Add(-freshFor)
	disk.save(variables["AWS_ENDPOINT_URL"]+" "+mustParse(t, "s3://bucket").key(), old)

	server.fail("*", s3Error(503, "SlowDown"))
	mustLoad(t, s, "s3://bucket", originDisk+originStale)
	server.fail("*", s3Error(404, "NoSuchKey"))
	mustFail(t, newStore(t, variables, Options{}), "s3://bucket", "NoSuchKey")
	server.fail("*", nil)
	mustLoad(t, newStore(t, variables, Options{}), "s3://bucket", originRemote)
}

func TestAWaitForS3CanBeEnded(t *testing.T) {
	server := newMock()
	s := newStore(t, s3Env(t, server), Options{})
	server.fail("*", func(w http.ResponseWriter, r *http.Request) {
		s.Close()
		neverReply(w, r)
	})
	mustFail(t, s, "s3://bucket", "download tokenizer.json from S3", "abandoned")
}

// The SDK's own client is the reference for where a request goes and how it is signed.
func TestS3RequestsAreThoseOfTheSDK(t *testing.T) {
	const profile = "[default]\nregion = eu-west-1\n"
	for name, c := range map[string]struct {
		bucket, config string
		variables      env
	}{
		"AWS":              {"models", "", nil},
		"a name with dots": {"my.models", profile, nil},
		"China":            {"models", "", env{"AWS_REGION": "cn-north-1"}},
		"FIPS":             {"models", "", env{"AWS_USE_FIPS_ENDPOINT": "true"}},
		"dual stack":       {"models", profile + "use_dualstack_endpoint = true\n", nil},
		"a directory":      {"models--usw2-az1--x-s3", "", env{"AWS_REGION": "us-west-2", "AWS_S3_DISABLE_EXPRESS_SESSION_AUTH": "true"}},
		"a profile's":      {"models", profile + "endpoint_url = http://127.0.0.1:1/base\n", nil},
		"a service's":      {"models", profile + "services = own\n[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:2\n", nil},
		"ignored":          {"models", profile + "endpoint_url = http://127.0.0.1:1\n", env{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			configPath := s3Env(t, newMock())["AWS_CONFIG_FILE"]
			err := errors.Join(os.WriteFile(configPath, []byte(c.config), 0o600), os.Unsetenv("AWS_ENDPOINT_URL"), os.Unsetenv("AWS_ENDPOINT_URL_S3"))
			if err != nil {
				t.Fatal(err)
			}
			for name, value := range c.variables {
				t.Setenv(name, value)
			}
			ours, err := newS3Client(t.Context(), c.bucket)
			if err != nil {
				t.Fatal(err)
			}
			var sent recorder
			ours.settings.HTTPClient = &sent
			key := "team a/é+1/tokenizer.json"
			if _, err := ours.send(t.Context(), key); err == nil { //nolint:bodyclose // there is no response
				t.Fatal("the recorder answered")
			}
			theirs := s3.NewFromConfig(ours.settings, func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })
			_, err = theirs.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &c.bucket, Key: &key})
			if len(sent) != 2 || sent[0] != sent[1] {
				t.Errorf("ours and the SDK's are %q (%v)", sent, err)
			}
		})
	}
}

// A recorder sends nothing, and keeps the address of each request and the scope of its signature.
type recorder []string

func (r *recorder) Do(request *http.Request) (*http.Response, error) {
	scope := regexp.MustCompile(`[^/]+/[^/]+/aws4_request`).FindString(request.Header.Get("Authorization"))
	*r = append(*r, request.URL.Scheme+"://"+request.URL.Host+request.URL.EscapedPath()+" "+scope)
	return nil, errors.New("not sent")
}

func TestS3TriesAgain(t *testing.T) {
	server := newMock()
	var requests atomic.Int32
	variables := s3Env(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			s3Error(503, "SlowDown")(w, r)
			return
		}
		server.ServeHTTP(w, r)
	}))
	t.Setenv("AWS_MAX_ATTEMPTS", "2")
	mustLoad(t, newStore(t, variables, Options{}), "s3://bucket", originRemote)
}
