package testbed

import "context"

// Skopeo returns the path of skopeo, which reads container images, installing it if need be.
func Skopeo(ctx context.Context) (string, error) {
	return Environment{Name: "skopeo", Conda: []string{"skopeo=1.22.0=hfc2019e_0"}}.Install(ctx, "skopeo")
}
