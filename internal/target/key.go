package target

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// KeyVariable holds the key in the environment, unless the protocol has a variable of its own.
const KeyVariable = "OPENAI_API_KEY"

// A Key says which key goes with the requests, to explain a refusal.
type Key struct {
	source   keySource
	variable string // of the environment
	// withheld says why the key in that variable is not sent.
	withheld string
}

type keySource int

const (
	noKey keySource = iota
	keyGiven
	keyFromHeader
	keyFromURL
	keyFromEnvironment
)

func (t *Target) chooseKey() error {
	var traits wire.Traits
	access, key := &t.Access, &t.Key
	if access.Protocol != nil {
		traits = access.Protocol.Traits()
	}
	key.variable = cmp.Or(traits.KeyVariable, KeyVariable)
	fromEnvironment := strings.TrimSpace(os.Getenv(key.variable))
	access.Secrets = append(access.Secrets, fromEnvironment)
	hasHeader := access.Header["Authorization"] != nil || access.Header.Get(traits.KeyHeader) != ""
	switch {
	case access.APIKey != "" && hasHeader:
		return errors.New("--api-key and -H both set the header that carries the key: drop one of them")
	case hasHeader:
		key.source = keyFromHeader
	case access.APIKey != "":
		key.source = keyGiven
	case t.Endpoint.HasUser():
		key.source = keyFromURL
	case fromEnvironment == "":
	case !t.Endpoint.Private():
		key.withheld = "it travels only over HTTPS or loopback: use https://, or pass the key with --api-key"
	case t.Config.Untrusted != "":
		key.withheld = t.Config.Untrusted
	default:
		access.APIKey, key.source = fromEnvironment, keyFromEnvironment
	}
	if !httpguts.ValidHeaderFieldValue(access.APIKey) {
		return errors.New("the API key holds a line break or a control character: copy it again")
	}
	return nil
}

// RefusesKey reports whether an HTTP status asks for another key.
func RefusesKey(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// Advice says what to do about a server that refused the key.
func (k Key) Advice() string {
	switch {
	case k.source == keyGiven:
		return "The server did not accept the key: check --api-key."
	case k.source == keyFromHeader:
		return "The server did not accept the key in -H: check it, or use --api-key instead."
	case k.source == keyFromURL:
		return "The server did not accept the URL's user and password: check them, or use --api-key instead."
	case k.source == keyFromEnvironment:
		return "The server did not accept the key in " + k.variable + ": give the right one with --api-key."
	case k.withheld != "":
		return k.variable + " was not sent, because " + k.withheld + "."
	}
	return "The server wants a key: pass --api-key, or set " + k.variable + "."
}

// KeyRefused is RefusesKey for a request in any protocol.
func KeyRefused(r *meter.Record) bool {
	return RefusesKey(r.Status) || r.Mentions("grpc unauthenticated", "grpc permissiondenied")
}

// Apart is for two servers that are compared and do not share a host. It returns the Untrusted of both, or
// an error if the extra fields, which both get, would take a secret from one to the other.
func Apart(extra wire.Extra) (untrusted string, _ error) {
	if len(ExtraSecrets(extra)) > 0 {
		return "", config.Invalid(errors.New("--extra goes to both servers, and a field of it is named like a secret: drop that field"), "extra")
	}
	return "it could belong to either server: give it with --api-key or --against-api-key", nil
}
