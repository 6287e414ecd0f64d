package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"tokenmeter/internal/client"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const keyVariable = "OPENAI_API_KEY"

// serverFlags say how to reach a server and be let in.
type serverFlags struct {
	apiKey   string
	headers  []string
	caCert   string
	caPEM    []byte // what that file held
	insecure bool
	http2    bool
	// settled, if set, stands in for the flags and the environment.
	settled *client.Access
}

// Values that may be secret are parsed after the flags, since pflag's errors quote them.
func (f *serverFlags) addBasic(flags *pflag.FlagSet) {
	flags.StringVar(&f.apiKey, "api-key", "", "the `KEY` to send (default $"+keyVariable+" or, for anthropic, $ANTHROPIC_API_KEY, over HTTPS or loopback only)")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add a header, as `'NAME: VALUE'`; repeatable")
	flags.StringVar(&f.caCert, "ca-cert", "", "also trust the CA in this PEM `FILE`")
	flags.BoolVar(&f.insecure, "insecure", false, "do not check the server's certificate")
}

func (f *serverFlags) add(flags *pflag.FlagSet) {
	f.addBasic(flags)
	flags.BoolVar(&f.http2, "http2", false, "use HTTP/2, which has no kernel time stamps")
}

// A keyOrigin says which key went with the requests, to explain a refusal.
type keyOrigin struct {
	source   keySource
	variable string // of the environment
	remedy   string // for keyUnconfirmed
}

type keySource int

const (
	noKey keySource = iota
	keyFromFlag
	keyFromHeader
	keyFromURL
	keyFromEnvironment
	keyWithheld    // in the environment, but the connection is not private
	keyUnconfirmed // in the environment, but only a config file vouches for the server
)

// access takes the headers and the key's variable from the protocol, if there is only one that it can be.
func (f *serverFlags) access(endpoint client.Endpoint, candidates []wire.Protocol) (client.Access, keyOrigin, error) {
	if f.settled != nil {
		return settledAccess(*f.settled, candidates)
	}
	header, err := parseHeaders(f.headers)
	if err != nil {
		return client.Access{}, keyOrigin{}, err
	}
	tlsConfig, err := f.tlsConfig()
	if err != nil {
		return client.Access{}, keyOrigin{}, err
	}
	access := client.Access{
		APIKey:    strings.TrimSpace(f.apiKey),
		Header:    header,
		UserAgent: "tokenmeter/" + version(),
		Transport: transport.Options{TLS: tlsConfig, Proxy: proxyFor, HTTP2: f.http2},
	}
	var traits wire.Traits
	if len(candidates) == 1 {
		access.Protocol, traits = candidates[0], candidates[0].Traits()
	}
	origin, err := chooseKey(&access, endpoint, traits)
	return access, origin, err
}

func chooseKey(access *client.Access, endpoint client.Endpoint, traits wire.Traits) (keyOrigin, error) {
	origin := keyOrigin{variable: cmp.Or(traits.KeyVariable, keyVariable)}
	fromEnvironment := strings.TrimSpace(os.Getenv(origin.variable))
	access.Secrets = append(access.Secrets, fromEnvironment)
	hasHeader := access.Header["Authorization"] != nil || access.Header.Get(traits.KeyHeader) != ""
	switch {
	case access.APIKey != "" && hasHeader:
		return origin, errors.New("--api-key and -H both set the header that carries the key: drop one of them")
	case hasHeader:
		origin.source = keyFromHeader
	case access.APIKey != "":
		origin.source = keyFromFlag
	case endpoint.HasUser():
		origin.source = keyFromURL
	case fromEnvironment != "" && endpoint.Private():
		access.APIKey, origin.source = fromEnvironment, keyFromEnvironment
	case fromEnvironment != "":
		origin.source = keyWithheld
	}
	if !httpguts.ValidHeaderFieldValue(access.APIKey) {
		return origin, errors.New("the API key holds a line break or a control character: copy it again")
	}
	return origin, nil
}

// proxyFor reads the proxy variables. net/http exempts only a lower-case localhost,
// and would hand a proxy the key that was meant to stay on this machine.
func proxyFor(req *http.Request) (*url.URL, error) {
	if strings.EqualFold(req.URL.Hostname(), "localhost") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// parseHeaders reads NAME: VALUE or NAME=VALUE. Its errors do not quote the line.
func parseHeaders(lines []string) (http.Header, error) {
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
			return nil, fmt.Errorf("--header number %d is not valid: want 'NAME: VALUE' on one line, as in -H 'X-Team: search'", i+1)
		}
		header.Add(name, value)
	}
	return header, nil
}

func (f *serverFlags) tlsConfig() (config *tls.Config, err error) {
	if f.caCert != "" {
		if f.caPEM, err = readCertificates(f.caCert); err != nil {
			return nil, fmt.Errorf("--ca-cert: %w; give the path of a PEM certificate", err)
		}
	}
	if config, err = transport.NewTLS(f.caPEM, f.insecure); err != nil {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate; for a DER file, convert it with openssl x509 -inform der", f.caCert)
	}
	return config, nil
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
