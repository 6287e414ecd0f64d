package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"tokenmeter/internal/scrub"
)

const (
	defaultRegion = "us-east-1"
	// credentialsTimeout allows for a chain of several requests, or a helper program.
	credentialsTimeout = 20 * time.Second
)

// bucket reads the objects under one prefix, for one load.
type bucket struct {
	source   Source
	client   *s3.Client
	region   string
	secrets  scrub.Secrets
	progress func(Progress)
	refused  []string
}

func loadS3(ctx context.Context, source Source, options Options, disk diskCache) (*Model, error) {
	client, err := newS3Client(ctx, options.getenv)
	if err != nil {
		return nil, err
	}
	key := aws.ToString(client.Options().BaseEndpoint) + " " + source.key()
	held, model := disk.load(key)
	if model == nil || !held.fresh() {
		b := bucket{source: source, client: client, region: client.Options().Region, progress: options.Progress}
		fetched, fetchedModel, err := b.fetch(ctx)
		switch {
		case err == nil:
			held, model = fetched, fetchedModel
			disk.save(key, held)
		case model != nil && Unreachable(err):
			model.Origin += originStale
		default:
			return nil, err
		}
	}
	if model.Template == nil && len(held.Refused) > 0 {
		model.TemplateErr = fmt.Errorf("%w; S3 answered HTTP 403 for %s, as it does for an absent file when the bucket may not be listed",
			model.TemplateErr, strings.Join(held.Refused, " and "))
	}
	return model, nil
}

func newS3Client(ctx context.Context, getenv func(string) string) (*s3.Client, error) {
	settings, err := config.LoadDefaultConfig(ctx, awsSettings(getenv)...)
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		endpoint := cmp.Or(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"))
		if endpoint != "" && !strings.EqualFold(getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"), "true") {
			o.BaseEndpoint = &endpoint
		}
		// Other servers seldom have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
	}), nil
}

// awsSettings hands the SDK those variables that outrank the rest of its chain,
// because it reads only the process's environment, and not getenv.
func awsSettings(getenv func(string) string) []func(*config.LoadOptions) error {
	settings := []func(*config.LoadOptions) error{
		config.WithLogger(logging.Nop{}),
		config.WithDefaultRegion(defaultRegion),
		config.WithRegion(cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"))),
	}
	if id, secret := getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"); id != "" && secret != "" {
		settings = append(settings, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, secret, getenv("AWS_SESSION_TOKEN"))))
	}
	if file := getenv("AWS_CONFIG_FILE"); file != "" {
		settings = append(settings, config.WithSharedConfigFiles([]string{file}))
	}
	if file := getenv("AWS_SHARED_CREDENTIALS_FILE"); file != "" {
		settings = append(settings, config.WithSharedCredentialsFiles([]string{file}))
	}
	if strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		settings = append(settings, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	return settings
}

func (b *bucket) fetch(ctx context.Context) (entry, *Model, error) {
	if err := b.findCredentials(ctx); err != nil {
		return entry{}, nil, err
	}
	found, err := collect(func(name string) ([]byte, error) { return b.download(ctx, name) })
	if err != nil {
		return entry{}, nil, err
	}
	model, err := found.parse(originRemote)
	return entry{Checked: time.Now(), Refused: b.refused, files: found}, model, err
}

// findCredentials is a step of its own, so that its failure has its own name.
func (b *bucket) findCredentials(ctx context.Context) error {
	t := startTransfer(ctx, credentialsTimeout, b.secrets)
	defer t.stop()
	found, err := b.client.Options().Credentials.Retrieve(t.ctx)
	if err != nil {
		return fmt.Errorf("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", t.failed(err))
	}
	b.secrets = scrub.NewSecrets(found.AccessKeyID, found.SecretAccessKey, found.SessionToken)
	return nil
}

// download is a readFunc.
func (b *bucket) download(ctx context.Context, name string) ([]byte, error) {
	t := startTransfer(ctx, replyTimeout, b.secrets)
	defer t.stop()
	object, err := b.get(t.ctx, name)
	if err != nil {
		return nil, b.explain(t, name, err)
	}
	defer object.Body.Close()
	progress := Progress{Source: b.source.String(), File: name, Total: -1}
	if object.ContentLength != nil {
		progress.Total = *object.ContentLength
	}
	data, err := t.receive(object.Body, stallTimeout, progress, b.progress)
	if err != nil {
		return nil, fmt.Errorf("download %s from S3: %w", name, err)
	}
	return data, nil
}

// get follows a bucket to its region, which the SDK leaves to its caller.
func (b *bucket) get(ctx context.Context, name string) (*s3.GetObjectOutput, error) {
	input := &s3.GetObjectInput{Bucket: &b.source.name, Key: aws.String(path.Join(b.source.path, name))}
	inRegion := func(o *s3.Options) { o.Region = b.region }
	object, err := b.client.GetObject(ctx, input, inRegion)
	if response := responseOf(err); response != nil {
		if region := response.Header.Get("X-Amz-Bucket-Region"); region != b.region && smithyhttp.ValidHostLabel(region) {
			b.region = region
			return b.client.GetObject(ctx, input, inRegion)
		}
	}
	return object, err
}

// responseOf returns the answer that err tells of, or nil if there was none.
func responseOf(err error) *smithyhttp.Response {
	failure, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || failure.Response == nil || failure.Response.Response == nil || failure.Response.StatusCode == 0 {
		return nil
	}
	return failure.Response
}

// explain turns a failed request into its cause and the next step.
func (b *bucket) explain(t *transfer, name string, err error) error {
	response := responseOf(err)
	if response == nil {
		return fmt.Errorf("download %s from S3: %w", name, t.failed(err))
	}
	status, code := response.StatusCode, ""
	answer := fmt.Sprintf("S3 answered HTTP %d for %s", status, name)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		code = refusal.ErrorCode()
		answer += ": " + b.secrets.Quote(code+": "+refusal.ErrorMessage())
	}
	optional := name != tokenizerFile
	denied := status == http.StatusForbidden && (code == "AccessDenied" || code == "Forbidden")
	switch {
	case code == "NoSuchBucket":
		return fmt.Errorf("the bucket %s does not exist; check its name and AWS_ENDPOINT_URL (%s)", b.source.name, answer)
	case status == http.StatusNotFound && optional:
		return fs.ErrNotExist
	case status == http.StatusNotFound:
		return fmt.Errorf("there is no %s under that prefix; name the folder that holds it (%s)", name, answer)
	case denied && optional:
		// Without s3:ListBucket, this is how S3 says that a key is absent.
		b.refused = append(b.refused, name)
		return fs.ErrNotExist
	case denied:
		return fmt.Errorf("%s is absent, or may not be read; check the prefix, and that the credentials allow s3:GetObject (%s)", name, answer)
	case status == http.StatusForbidden || status == http.StatusUnauthorized || code == "ExpiredToken":
		return fmt.Errorf("the AWS credentials were refused; check the keys or the profile (%s)", answer)
	case temporaryStatus(status):
		return unreachableError{fmt.Errorf("%s; try again later", answer)}
	}
	return errors.New(answer)
}
