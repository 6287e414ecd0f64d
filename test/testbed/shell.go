package testbed

import "context"

// ShellTool returns the path of curl, jq, openssl or sqlite3, which the manual's examples
// use, installing them if need be.
func ShellTool(ctx context.Context, program string) (string, error) {
	return Environment{
		Name:  "shell-tools",
		Conda: []string{"curl=8.23.0", "jq=1.8.2", "openssl=3.6.5", "sqlite=3.53.4"},
	}.Install(ctx, program)
}
