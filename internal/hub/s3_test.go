package hub

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

	variables["AWS_ENDPOINT_URL_S3"] = serve(t, newMock())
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
