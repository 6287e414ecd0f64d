package target

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/version"
)

// findAccess takes the headers and the key's variable from the protocol, if there is only one that it can be.
func (t *Target) findAccess() error {
	c := &t.Config
	header, err := ParseHeaders(c.Headers)
	if err != nil {
		return err
	}
	tlsConfig, err := c.readTLS()
	if err != nil {
		return config.Invalid(err, "ca-cert")
	}
	t.Access = client.Access{
		APIKey:    strings.TrimSpace(c.APIKey),
		Header:    header,
		UserAgent: "tokenmeter/" + version.String(),
		Secrets:   slices.Clone(c.Secrets),
		Transport: transport.Options{TLS: tlsConfig, HTTP2: c.HTTP2, Dial: c.Dial, Watch: c.Watch},
	}
	if !c.Direct {
		t.Access.Transport.Proxy = proxyFor
	}
	if len(t.Candidates) == 1 {
		t.Access.Protocol = t.Candidates[0]
	}
	return config.Invalid(t.chooseKey(), "api-key", "header")
}

// proxyFor reads the proxy variables. net/http exempts only a lower-case localhost,
// and would hand a proxy the key that was meant to stay on this machine.
func proxyFor(req *http.Request) (*url.URL, error) {
	if strings.EqualFold(req.URL.Hostname(), "localhost") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// ParseHeaders reads NAME: VALUE or NAME=VALUE. Its errors do not quote the line.
func ParseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(strings.TrimSpace(name)) {
			name, value, found = strings.Cut(line, "=")
			// A bare base64 key would pass for a name, and names are stored.
			found = found && strings.Trim(value, "= ") != ""
		}
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, config.Invalid(fmt.Errorf("--header number %d is not valid: want 'NAME: VALUE' on one line, as in -H 'X-Team: search'", i+1), "header")
		}
		header.Add(name, value)
	}
	return header, nil
}

// readTLS keeps the certificates, since their file may be a pipe.
func (c *Config) readTLS() (_ *tls.Config, err error) {
	if c.CACert != "" && c.CAPEM == nil {
		if c.CAPEM, err = readCertificates(c.CACert); err != nil {
			return nil, fmt.Errorf("--ca-cert: %w; give the path of a PEM certificate", err)
		}
	}
	settings, err := transport.NewTLS(c.CAPEM, c.Insecure)
	if err != nil {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate; for a DER file, convert it with openssl x509 -inform der", c.CACert)
	}
	return settings, nil
}

func readCertificates(path string) ([]byte, error) {
	const limit = 4 << 20 // a system's whole bundle is a twentieth of that
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	pem, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(pem) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, limit>>20)
	}
	return pem, err
}
