package hub

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/auth"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	defaultRegion   = "us-east-1"
	defaultAttempts = 3
	// emptySHA256 is the hash of a request with no body.
	emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// s3Client gets objects from one bucket. The SDK reads the settings, finds the address and signs.
// Its own client is not used, since the linker would keep all of its operations, about 5 MB.
type s3Client struct {
	settings    aws.Config
	where       s3.EndpointParameters
	credentials aws.Credentials
}

func newS3Client(ctx context.Context, bucket string) (*s3Client, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}), config.WithDefaultRegion(defaultRegion))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	settings.HTTPClient = cmp.Or[aws.HTTPClient](settings.HTTPClient, awshttp.NewBuildableClient())
	var env config.EnvConfig
	var profile config.SharedConfig
	for _, source := range settings.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			env = source
		case config.SharedConfig:
			profile = source
		}
	}
	where := s3.EndpointParameters{
		Bucket: &bucket, Region: &settings.Region, DisableS3ExpressSessionAuth: new(true),
		UseFIPS:      new(cmp.Or(env.UseFIPSEndpoint, profile.UseFIPSEndpoint) == aws.FIPSEndpointStateEnabled),
		UseDualStack: new(cmp.Or(env.UseDualStackEndpoint, profile.UseDualStackEndpoint) == aws.DualStackEndpointStateEnabled),
	}
	inProfile, _, _ := profile.GetServiceBaseEndpoint(ctx, s3.ServiceID) // it never fails
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), env.BaseEndpoint, inProfile, profile.BaseEndpoint)
	if endpoint != "" && !aws.ToBool(cmp.Or(env.IgnoreConfiguredEndpoints, profile.IgnoreConfiguredEndpoints)) {
		// Other servers seldom have a host name for each bucket.
		where.Endpoint, where.ForcePathStyle = &endpoint, new(true)
	}
	return &s3Client{settings: settings, where: where}, nil
}

// get follows a bucket to its region, and tries again after a failure that may pass.
func (c *s3Client) get(t *transfer, key string) (*http.Response, error) {
	attempts := cmp.Or(c.settings.RetryMaxAttempts, defaultAttempts)
	for attempt := 1; ; attempt++ {
		response, err := c.send(t.ctx, key)
		if err == nil && response.StatusCode != http.StatusOK {
			if region := response.Header.Get("X-Amz-Bucket-Region"); region != *c.where.Region && smithyhttp.ValidHostLabel(region) {
				response.Body.Close()
				c.where.Region = &region
				response, err = c.send(t.ctx, key)
			}
		}
		if attempt >= attempts || err == nil && !temporaryStatus(response.StatusCode) {
			return response, err
		}
		if err == nil {
			response.Body.Close()
		}
		if err := t.pause(time.Duration(attempt) * time.Second / 2); err != nil {
			return nil, err
		}
	}
}

func (c *s3Client) send(ctx context.Context, key string) (*http.Response, error) {
	endpoint, err := s3.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, c.where)
	if err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(endpoint.URI.String(), "/") + "/" + httpbinding.EscapePath(key, false)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set("X-Amz-Content-Sha256", emptySHA256)

	// Directory buckets and Outposts sign under names of their own.
	service, region := "s3", *c.where.Region
	schemes, _ := auth.GetAuthOptions(&endpoint.Properties)
	if i := slices.IndexFunc(schemes, func(o *auth.Option) bool { return strings.HasSuffix(o.SchemeID, "sigv4") }); i >= 0 {
		service, _ = smithyhttp.GetSigV4SigningName(&schemes[i].SignerProperties)
		region, _ = smithyhttp.GetSigV4SigningRegion(&schemes[i].SignerProperties)
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(ctx, c.credentials, request, emptySHA256, service, region, time.Now()); err != nil {
		return nil, err
	}
	return c.settings.HTTPClient.Do(request)
}
