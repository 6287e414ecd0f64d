package hub

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"tokenmeter/internal/scrub"
)

// credentialsTimeout allows for a chain of several requests, or a helper program.
const credentialsTimeout = 20 * time.Second

// bucket reads the objects under one prefix, for one load.
type bucket struct {
	source   Source
	client   *s3Client
	secrets  scrub.Secrets
	progress func(Progress)
	refused  []string
}

func loadS3(ctx context.Context, source Source, options Options, disk diskCache) (*Model, error) {
	client, err := newS3Client(ctx, source.name)
	if err != nil {
		return nil, err
	}
	key := aws.ToString(client.where.Endpoint) + " " + source.key()
	held, model := disk.load(key)
	if model == nil || !held.fresh() {
		b := bucket{source: source, client: client, progress: options.Progress}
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
	found, err := b.client.settings.Credentials.Retrieve(t.ctx)
	if err != nil {
		return fmt.Errorf("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", t.failed(err))
	}
	b.client.credentials = found
	b.secrets = scrub.NewSecrets(found.AccessKeyID, found.SecretAccessKey, found.SessionToken)
	return nil
}

// download is a readFunc.
func (b *bucket) download(ctx context.Context, name string) ([]byte, error) {
	t := startTransfer(ctx, replyTimeout, b.secrets)
	defer t.stop()
	response, err := b.client.get(t, path.Join(b.source.path, name))
	if err != nil {
		return nil, fmt.Errorf("download %s from S3: %w", name, t.failed(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, b.explain(response, name)
	}
	var data []byte
	progress := Progress{Source: b.source.String(), File: name, Total: response.ContentLength}
	err = t.stream(response.Body, stallTimeout, progress, b.progress, func(body io.Reader, size int64) (err error) {
		data, err = readLimited(body, name, size)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("download %s from S3: %w", name, err)
	}
	return data, nil
}

// explain turns a refusal into its cause and the next step.
func (b *bucket) explain(response *http.Response, name string) error {
	var refusal struct{ Code, Message string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&refusal) // the status says enough
	status := response.StatusCode
	code := cmp.Or(refusal.Code, http.StatusText(status))
	answer := fmt.Sprintf("S3 answered HTTP %d for %s: %s", status, name, b.secrets.Quote(strings.TrimSuffix(code+": "+refusal.Message, ": ")))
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
