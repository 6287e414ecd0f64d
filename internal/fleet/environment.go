package fleet

import (
	"fmt"
	"os"
	"strings"
)

const (
	// TokenVariable holds the secret that workers and their coordinator share.
	TokenVariable = "TOKENMETER_WORKER_TOKEN"
	// AccessVariable carries an Access to a pod, from a Secret.
	AccessVariable = "TOKENMETER_WORKER_ACCESS"
	// Port is where a worker listens, unless it is told otherwise.
	Port = 7790
)

// TokenFromEnvironment reads TokenVariable.
func TokenFromEnvironment() (string, error) {
	token := strings.TrimSpace(os.Getenv(TokenVariable))
	if token == "" {
		return "", fmt.Errorf("%s is not set: give the workers and their coordinator the same one, such as the output of openssl rand -hex 16", TokenVariable)
	}
	return token, nil
}
