package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"tokenmeter/internal/scrub"
)

const (
	defaultEndpoint = "https://huggingface.co"
	commitHeader    = "X-Repo-Commit"
	maxRedirects    = 10
	maxErrorBytes   = 16 << 10
	maxHeaderBytes  = 256 << 10
)

// hubClient asks the Hub, or a mirror, for the files of one repository.
type hubClient struct {
	source   Source
	endpoint *url.URL
	// offline names the variable that forbids downloads, if one does.
	offline string
	token   string
	// anonymous is set if the user has forbidden the use of the token.
	anonymous bool
	// hasCopy is set if an older copy can serve, which is better than waiting for a rate limit.
	hasCopy  bool
	secrets  scrub.Secrets
	client   *http.Client
	progress func(Progress)

	resolveWait, replyWait, stallWait time.Duration
}

func newHubTransport(getenv func(string) string) *http.Transport {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	proxies := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	proxyFor := proxies.ProxyFunc()
	return &http.Transport{
		Proxy:                  func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		IdleConnTimeout:        stallTimeout,
	}
}

func newHubClient(source Source, options Options, transport http.RoundTripper) (*hubClient, error) {
	getenv := options.getenv
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(getenv("HF_ENDPOINT"), defaultEndpoint), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT is not a URL such as " + defaultEndpoint)
	}
	token := hubToken(getenv)
	password, _ := endpoint.User.Password()
	c := &hubClient{
		source:    source,
		endpoint:  endpoint,
		offline:   offlineVariable(getenv),
		anonymous: isTrue(getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
		token:     token,
		secrets:   scrub.NewSecrets(token, password),
		progress:  options.Progress,
		// A mirror that fetches on demand needs these two raised.
		resolveWait: seconds(getenv("HF_HUB_ETAG_TIMEOUT"), replyTimeout),
		replyWait:   seconds(getenv("HF_HUB_DOWNLOAD_TIMEOUT"), replyTimeout),
		stallWait:   seconds(getenv("HF_HUB_DOWNLOAD_TIMEOUT"), stallTimeout),
	}
	c.client = &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	return c, nil
}

func isTrue(setting string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(setting))
}

// offlineVariable follows huggingface_hub, where the first of these that is set decides.
func offlineVariable(getenv func(string) string) string {
	name := "HF_HUB_OFFLINE"
	if getenv(name) == "" {
		name = "TRANSFORMERS_OFFLINE"
	}
	if !isTrue(getenv(name)) {
		return ""
	}
	return name
}

func (c *hubClient) offlineError() error {
	return fmt.Errorf("it is in no cache, and %s forbids a download; unset that, or give a local path", c.offline)
}

func hubToken(getenv func(string) string) string {
	if token := strings.TrimSpace(cmp.Or(getenv("HF_TOKEN"), getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	// Most users have no token file.
	saved, _ := readFile(hubPath(getenv, getenv("HF_TOKEN_PATH"), "token"), "")
	return strings.TrimSpace(string(saved))
}

func seconds(text string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n <= 0 {
		return fallback
	}
	// Settings meant for gigabytes of weights would make a dead source look like a hang.
	const longest = time.Minute
	return min(time.Duration(n)*time.Second, longest)
}

// checkRedirect is stricter than net/http, which passes a token on to a
// subdomain, to another port, and from HTTPS to HTTP.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if next.Method == http.MethodHead && next.Response.Header.Get(commitHeader) != "" {
		return http.ErrUseLastResponse // the commit is all that was wanted
	}
	if len(via) >= maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	first := via[0].URL
	elsewhere := func(r *http.Request) bool { return r.URL.Scheme != first.Scheme || r.URL.Host != first.Host }
	if elsewhere(next) || slices.ContainsFunc(via, elsewhere) {
		next.Header.Del("Authorization")
	}
	return nil
}

// safeForToken reports whether nobody on the way to the endpoint could read a token.
func (c *hubClient) safeForToken() bool {
	address, _ := netip.ParseAddr(c.endpoint.Hostname())
	return c.endpoint.Scheme == "https" || c.endpoint.Hostname() == "localhost" || address.IsLoopback()
}

func fileURL(endpoint *url.URL, repository, revision, name string) string {
	escaped := (&url.URL{Path: name}).EscapedPath()
	return endpoint.JoinPath(repository, "resolve", url.PathEscape(revision), escaped).String()
}

func (c *hubClient) send(t *transfer, method, revision, name string) (*http.Response, error) {
	return c.ask(t, method, fileURL(c.endpoint, c.source.name, revision, name))
}

func (c *hubClient) ask(t *transfer, method, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(t.ctx, method, address, nil)
	if err != nil {
		return nil, t.failed(err)
	}
	request.Header.Set("User-Agent", "tokenmeter")
	if c.token != "" && !c.anonymous && c.safeForToken() {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for retries := 0; ; retries++ {
		response, err := c.client.Do(request)
		if err != nil {
			return nil, t.failed(err)
		}
		if response.StatusCode != http.StatusTooManyRequests || c.hasCopy || retries == maxRetries {
			return response, nil
		}
		wait := max(askedWait(response.Header), min(time.Second<<retries, maxBackoff))
		if deadline, ok := t.ctx.Deadline(); wait > maxRetryWait || ok && wait >= time.Until(deadline) {
			return response, nil
		}
		response.Body.Close()
		c.progress(Progress{Source: c.source.String(), Wait: wait})
		if err := t.pause(wait); err != nil {
			return nil, err
		}
	}
}

// resolve returns the commit that the revision names now, so that a push
// between two downloads cannot mix versions. It is empty if a mirror names none.
func (c *hubClient) resolve(ctx context.Context) (commit string, err error) {
	if !c.source.moves() {
		return c.source.revision, nil
	}
	header, err := c.lookUp(ctx, tokenizerFile)
	return commitPattern.FindString(header.Get(commitHeader)), err
}

// lookUp returns the headers that describe a file, or none if a mirror cannot say.
func (c *hubClient) lookUp(ctx context.Context, name string) (http.Header, error) {
	t := startTransfer(ctx, c.resolveWait, c.secrets)
	defer t.stop()
	response, err := c.send(t, http.MethodHead, c.source.revision, name)
	if err != nil {
		return nil, fmt.Errorf("look up %s at %s: %w", name, c.endpoint.Host, err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented:
		return http.Header{}, nil
	case status >= http.StatusBadRequest:
		return nil, c.explain(response, name)
	}
	return response.Header, nil
}

// download is a readFunc for one revision.
func (c *hubClient) download(ctx context.Context, revision, name string) (data []byte, err error) {
	err = c.get(ctx, revision, name, func(body io.Reader, size int64) (err error) {
		data, err = readLimited(body, name, size)
		return err
	})
	return data, err
}

// get gives consume a file's content, and its size or -1.
func (c *hubClient) get(ctx context.Context, revision, name string, consume func(body io.Reader, size int64) error) error {
	t := startTransfer(ctx, c.replyWait, c.secrets)
	defer t.stop()
	response, err := c.send(t, http.MethodGet, revision, name)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return c.explain(response, name)
		}
		progress := Progress{Source: c.source.String(), File: name, Total: response.ContentLength}
		err = t.stream(response.Body, c.stallWait, progress, c.progress, consume)
	}
	if err != nil {
		return fmt.Errorf("download %s from %s: %w", name, c.endpoint.Host, err)
	}
	return nil
}

// explain turns a refusal into its cause and the next step.
func (c *hubClient) explain(response *http.Response, name string) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	// The Hub redirects only to a file that exists, so a 404 from its storage is a fault.
	absent := status == http.StatusNotFound && response.Request.URL.Host == c.endpoint.Host
	if absent && name != tokenizerFile && (code == "" || code == "EntryNotFound") {
		return fs.ErrNotExist
	}
	answer := c.describe(response, name)
	switch {
	case code == "GatedRepo":
		return fmt.Errorf("the repository is gated; accept its terms at %s/%s, and %s (%s)", defaultEndpoint, c.source.name, c.tokenAdvice(), answer)
	case code == "RevisionNotFound":
		return fmt.Errorf("the repository has no revision %q; name a branch, a tag or a commit that it has (%s)", c.source.revision, answer)
	case code == "EntryNotFound":
		return fmt.Errorf("the repository has no %s; name one that has, such as the model that it was made from, or a local GGUF file (%s)", name, answer)
	case code == "RepoNotFound" || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("the repository does not exist, or access to it is refused; check the name, or %s (%s)", c.tokenAdvice(), answer)
	case absent:
		return fmt.Errorf("the repository or the revision does not exist, or has no %s; check the name (%s)", name, answer)
	case status == http.StatusTooManyRequests:
		advice := "try again later"
		if wait := askedWait(response.Header); wait > 0 {
			advice = "try again in " + wait.String()
		}
		if c.token == "" {
			advice += ", or set HF_TOKEN, which has a higher rate limit"
		}
		return unreachableError{fmt.Errorf("%s; %s", answer, advice)}
	case temporaryStatus(status):
		return unreachableError{fmt.Errorf("%s; try again later", answer)}
	}
	return errors.New(answer)
}

func (c *hubClient) describe(response *http.Response, name string) string {
	answer := fmt.Sprintf("%s answered HTTP %d for %s", c.endpoint.Host, response.StatusCode, name)
	// The status is the news; a body that fails to arrive takes nothing from it.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	if checkContent(name, body) != nil {
		body = nil
	}
	if words := c.secrets.Quote(cmp.Or(response.Header.Get("X-Error-Message"), string(body))); words != "" {
		answer += ": " + words
	}
	return answer
}

func (c *hubClient) tokenAdvice() string {
	switch {
	case c.anonymous:
		return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps any token from being sent"
	case c.token == "":
		return "set HF_TOKEN to a token that may read it"
	case !c.safeForToken():
		return "make HF_ENDPOINT an https URL, since the token is never sent over plain HTTP"
	}
	return "check that your Hugging Face token may read it"
}
