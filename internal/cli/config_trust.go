package cli

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
)

// A config file may be someone else's. It holds no secret, and it cannot send one of
// the user's to another machine unless the user names that machine too.

const apiKeyFlag = "api-key"

var (
	reference     = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)
	onlyReference = regexp.MustCompile(`^` + reference.String() + `$`)
)

func takesReferences(flag string) bool { return flag == apiKeyFlag || flag == headerFlag }

// refuseSecret checks a value as it is written in a file. Its errors do not quote it.
func refuseSecret(flag, text string) error {
	const why = "a config file holds no secret: "
	isURL := flag == urlKey || flag == "metrics-url"
	switch {
	case choosesMachines(flag):
		return errors.New("a config file cannot choose the machines that get your keys: give --" + flag + " on the command line")
	case flag == apiKeyFlag && !onlyReference.MatchString(text):
		return errors.New(why + "write ${NAME}, and put the key in the environment variable NAME")
	case flag == headerFlag && strings.Contains(reference.ReplaceAllString(text, ""), "${"):
		return errors.New("write a variable as ${NAME}, with only letters, digits and _ in its name")
	case flag == headerFlag && scrub.NamesSecret(fieldName(flag, text)) && !reference.MatchString(text):
		return errors.New(why + "refer to an environment variable, as in Authorization: Bearer ${NAME}")
	case takesReferences(flag):
		return nil
	case flag == extraFlag && !onlyReference.MatchString(strings.Trim(text[strings.Index(text, "=")+1:], `"`)):
		return nil // a template may hold anything
	case reference.MatchString(text):
		return errors.New("only api-key and headers may refer to the environment: give this value on the command line")
	case isURL && splitURL(text).holdsSecret():
		return errors.New(why + "give a URL that has a password or a key on the command line")
	}
	return nil
}

// expand replaces the references to the environment, in a flag that may have them.
func (v *fileValue) expand(flag string) error {
	if !takesReferences(flag) || !reference.MatchString(v.text) {
		return nil
	}
	v.template = v.text
	for _, name := range v.variables() {
		if strings.TrimSpace(os.Getenv(name)) == "" {
			return fmt.Errorf("the environment variable %s is not set: set it, or give --%s", name, flag)
		}
	}
	v.text = reference.ReplaceAllStringFunc(v.template, func(match string) string {
		return strings.TrimSpace(os.Getenv(strings.Trim(match, "${}")))
	})
	return nil
}

func (v *fileValue) variables() (names []string) {
	for _, match := range reference.FindAllStringSubmatch(v.template, -1) {
		names = append(names, match[1])
	}
	return names
}

// guard keeps the environment and private files from a server that only the file vouches for.
func (in *invocation) guard(endpoint client.Endpoint, access *client.Access, key *keyOrigin) error {
	remedy := in.confirmation(endpoint)
	if remedy != "" && key.source == keyFromEnvironment {
		access.APIKey, key.source, key.remedy = "", keyUnconfirmed, remedy
	}
	for _, flag := range slices.Sorted(maps.Keys(in.fromFile)) {
		for _, value := range in.fromFile[flag] {
			var err error
			switch names := strings.Join(value.variables(), " and "); {
			case names != "" && !endpoint.Private():
				err = fmt.Errorf("%s travels only over HTTPS or loopback: use https://, or give the value with --%s", names, flag)
			case names != "" && remedy != "":
				err = fmt.Errorf("this would send %s to %s; %s", names, endpoint.Address(), remedy)
			case remedy != "" && in.isHidden(promptFile(flag, value.text)):
				err = fmt.Errorf("this would send a hidden or system file to %s; %s", endpoint.Address(), remedy)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", in.path, valueError(value.line, keyOf(flag), err))
			}
			for _, name := range value.variables() {
				access.Secrets = append(access.Secrets, os.Getenv(name))
			}
		}
	}
	return nil
}

// confirmation says how the user can vouch for the server. It is empty if there is no need.
func (in *invocation) confirmation(endpoint client.Endpoint) string {
	host := endpoint.Root().Hostname()
	address, _ := netip.ParseAddr(host) // a name gives the zero address, which is not loopback
	switch insecure := in.fromFile["insecure"]; {
	case address.IsLoopback() || strings.EqualFold(host, "localhost"):
		return ""
	case in.fromFile[urlKey] != nil:
		return "only the config file names that server: if you trust it, give its URL on the command line too"
	case insecure != nil && in.cmd.Flag("insecure").Value.String() == "true":
		return "only the config file turns off the check of the certificate: if you mean that, give --insecure on the command line too"
	case in.fromFile["ca-cert"] != nil && in.cmd.Flag("ca-cert").Value.String() != "":
		return "only the config file vouches for that CA: if you trust it, give --ca-cert on the command line too"
	case slices.ContainsFunc(in.fromFile[headerFlag], setsHost):
		return "only the config file sets the Host header: if you mean that, give it with -H on the command line too"
	}
	return ""
}

// setsHost reports whether a header would choose the server behind a shared front end.
func setsHost(header fileValue) bool {
	return strings.EqualFold(fieldName(headerFlag, header.text), "host")
}

// promptFile returns the path of the file whose text a value would send, if any.
func promptFile(flag, text string) string {
	if flag == "dataset" || flag == "corpus" {
		return text
	}
	if flag == classFlag {
		for _, item := range classMap(text).Items {
			if item.Key == "dataset" {
				return item.Text
			}
		}
	}
	return ""
}

// isHidden reports whether a path leads where credentials are kept, as /proc/self/environ,
// ~/.ssh and .env do. The folders above the config file do not count.
func (in *invocation) isHidden(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	if path == "" || err != nil {
		return false // whoever opens it will say what is wrong
	}
	if strings.HasPrefix(target, "/proc/") || strings.HasPrefix(target, "/run/") {
		return true
	}
	dir, _ := filepath.EvalSymlinks(config.PathFrom(filepath.Dir(in.path), ".")) // without it, the whole path counts
	if relative, err := filepath.Rel(dir, target); err == nil {
		target = relative
	}
	return slices.ContainsFunc(strings.Split(filepath.ToSlash(target), "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") && part != ".."
	})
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
