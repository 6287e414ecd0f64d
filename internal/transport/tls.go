package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// NewTLS returns settings that trust the system's CAs and any in caCert, which is PEM or nil.
func NewTLS(caCert []byte, insecure bool) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: insecure}
	if caCert == nil {
		return config, nil
	}
	system, _ := x509.SystemCertPool() // without it, the given CA is still enough
	config.RootCAs = cmp.Or(system, x509.NewCertPool())
	if !config.RootCAs.AppendCertsFromPEM(caCert) {
		return nil, errors.New("it holds no PEM certificate")
	}
	return config, nil
}
