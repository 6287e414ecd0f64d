package benchmark

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
)

// A config file may be someone else's. It holds no secret, and it cannot send the user's
// secrets or files to another machine unless the user names that machine too.

var (
	reference     = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)
	onlyReference = regexp.MustCompile(`^` + reference.String() + `$`)
)

func takesReferences(key string) bool { return key == apiKeyKey || key == headerKey }

// choosesMachines reports whether a key says where the user's keys and credentials go.
func choosesMachines(key string) bool {
	return slices.Contains([]string{"workers", "kubernetes", "image", "kubeconfig", "kube-context", "namespace"}, key)
}

// refuseSecret checks a value as it is written in a file. Its errors do not quote it.
func refuseSecret(key, text string) error {
	const why = "a config file holds no secret: "
	isURL := slices.Contains([]string{urlKey, replicasKey, againstKey, "metrics-url"}, key)
	switch {
	case choosesMachines(key):
		return errors.New("a config file cannot choose the machines that get your keys: give --" + key + " on the command line")
	case key == againstKey && !isLocal(text):
		return errors.New("a baseline may get a key from the environment, so a config file can name only a local one: give --against on the command line")
	case key == againstAPIKeyKey, key == againstHeaderKey:
		return errors.New(why + "give --" + key + " on the command line")
	case key == apiKeyKey && !onlyReference.MatchString(text):
		return errors.New(why + "write ${NAME}, and put the key in the environment variable NAME")
	case key == headerKey && strings.Contains(reference.ReplaceAllString(text, ""), "${"):
		return errors.New("write a variable as ${NAME}, with only letters, digits and _ in its name")
	case key == headerKey && scrub.NamesSecret(nameIn(key, text)) && !reference.MatchString(text):
		return errors.New(why + "refer to an environment variable, as in Authorization: Bearer ${NAME}")
	case takesReferences(key):
		return nil
	case key == extraKey && !onlyReference.MatchString(strings.Trim(text[strings.Index(text, "=")+1:], `"`)):
		return nil // a template may hold anything
	case reference.MatchString(text):
		return errors.New("only api-key and headers may refer to the environment: give this value on the command line")
	case isURL && splitURL(text).holdsSecret():
		return errors.New(why + "give a URL that has a password or a key on the command line")
	}
	return nil
}

// connection returns how to reach a server. It keeps the environment and private files from one
// that only the config file vouches for.
func (s *Spec) connection(url string) (target.Config, error) {
	c := target.Config{
		URL: url, Protocol: s.Protocol, Route: s.Route, Model: s.Model,
		APIKey: s.APIKey, Headers: slices.Clone(s.Headers), CACert: s.CACert, Insecure: s.Insecure, HTTP2: s.HTTP2,
	}
	if url == "" {
		return c, refuse(urlKey, "no server is named: give its URL as the argument, or as url in the config file's bench section")
	}
	endpoint, err := target.ParseURL(url)
	if err != nil {
		return c, err
	}
	c.Untrusted = s.confirmation(url)
	for _, key := range []string{apiKeyKey, headerKey, "dataset", "corpus", schemaKey, toolsKey, classesKey} {
		for _, value := range s.fromFile(key) {
			if err := s.admit(value, endpoint, &c); err != nil {
				return c, config.Invalid(fmt.Errorf("%s: %w", s.file.path, valueError(value.line, key, err)))
			}
		}
	}
	return c, nil
}

// admit checks that a value of the file may go to the server, and fills in its references to the environment.
func (s *Spec) admit(value fileValue, endpoint client.Endpoint, c *target.Config) error {
	if !takesReferences(value.key) {
		if source := promptFile(value); c.Untrusted != "" && source != "" {
			return fmt.Errorf("this would send what is in %s to %s; %s", scrub.Line(splitURL(source).masked()), endpoint.Address(), c.Untrusted)
		}
		return nil
	}
	for _, match := range reference.FindAllStringSubmatch(value.text, -1) {
		switch name := match[1]; {
		case lookUp(match[0]) == "":
			return fmt.Errorf("the environment variable %s is not set: set it, or give --%s", name, value.key)
		case !endpoint.Private():
			return fmt.Errorf("%s travels only over HTTPS or loopback: use https://, or give the value with --%s", name, value.key)
		case c.Untrusted != "":
			return fmt.Errorf("this would send %s to %s; %s", name, endpoint.Address(), c.Untrusted)
		}
		c.Secrets = append(c.Secrets, lookUp(match[0]))
	}
	expanded := reference.ReplaceAllStringFunc(value.text, lookUp)
	if value.key == apiKeyKey {
		c.APIKey = expanded
	} else if i := slices.Index(c.Headers, value.text); i >= 0 {
		c.Headers[i] = expanded
	}
	return nil
}

func lookUp(reference string) string {
	return strings.TrimSpace(os.Getenv(strings.Trim(reference, "${}")))
}

// confirmation says how the user can vouch for the server. It is empty if there is no need.
func (s *Spec) confirmation(url string) string {
	switch {
	case isLocal(url):
		return ""
	case slices.ContainsFunc(append(s.fromFile(urlKey), s.fromFile(replicasKey)...), func(v fileValue) bool { return v.text == url }):
		return "only the config file names that server: if you trust it, give its URL on the command line too"
	case len(s.fromFile("insecure")) > 0:
		return "only the config file turns off the check of the certificate: if you mean that, give --insecure on the command line too"
	case len(s.fromFile("ca-cert")) > 0:
		return "only the config file vouches for that CA: if you trust it, give --ca-cert on the command line too"
	case slices.ContainsFunc(s.fromFile(headerKey), setsHost):
		return "only the config file sets the Host header: if you mean that, give it with -H on the command line too"
	}
	return ""
}

func isLocal(url string) bool {
	endpoint, err := target.ParseURL(url)
	if err != nil {
		return false
	}
	host := endpoint.Root().Hostname()
	address, _ := netip.ParseAddr(host) // a name gives the zero address, which is not loopback
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// setsHost reports whether a header would choose the server behind a shared front end.
func setsHost(header fileValue) bool {
	return strings.EqualFold(nameIn(headerKey, header.text), "host")
}

// promptFile returns the file whose text a value would send, if any. One at a URL may be private too.
func promptFile(value fileValue) string {
	if value.key != classesKey {
		return value.text
	}
	class, _ := parseClass(value.text) // the Spec has taken it
	return class.Dataset
}

// urlParts is a URL as it was typed, which may lack a scheme.
type urlParts struct{ scheme, user, rest, query string }

func splitURL(text string) (u urlParts) {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	u.rest, u.query, _ = strings.Cut(text, "?")
	if scheme, rest, ok := strings.Cut(u.rest, "://"); ok {
		u.scheme, u.rest = scheme+"://", rest
	}
	authority, _, _ := strings.Cut(u.rest, "/")
	at := strings.LastIndex(authority, "@")
	u.user, u.rest = u.rest[:at+1], u.rest[at+1:]
	return u
}

func (u urlParts) holdsSecret() bool {
	return u.user != "" || slices.ContainsFunc(strings.Split(u.query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return scrub.NamesSecret(name)
	})
}

// masked hides the user and the query's values.
func (u urlParts) masked() string {
	if u.user != "" {
		u.user = scrub.Mask + "@"
	}
	var pairs []string
	for _, pair := range strings.FieldsFunc(u.query, func(r rune) bool { return r == '&' }) {
		// A bare token is a value, and may end in padding.
		pairs = append(pairs, pair[:strings.Index(strings.TrimRight(pair, "="), "=")+1]+scrub.Mask)
	}
	return strings.TrimSuffix(u.scheme+u.user+u.rest+"?"+strings.Join(pairs, "&"), "?")
}
