package fleet

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

var errOtherToken = errors.New("it has another token")

// secure returns the TLS settings of either side. Both make one key pair from the token, and
// accept only a peer that proves to hold it. So the token never travels, the API key and the
// prompts are private, and there is no certificate to hand out and no clock to trust.
func secure(token string) (*tls.Config, error) {
	const rounds = 100_000 // to slow down guesses at a weak token
	seed, err := pbkdf2.Key(sha256.New, token, []byte("tokenmeter worker"), rounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("make a key of the token: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	if err != nil {
		return nil, fmt.Errorf("make a certificate of the token: %w", err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection checks the key itself
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherToken
			}
			return nil
		},
	}, nil
}
