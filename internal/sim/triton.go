package sim

import "net/http"

// tritonRoutes returns Triton's HTTP routes, by method and path.
func tritonRoutes(*Config) map[string]route {
	empty := func() []byte { return nil }
	return map[string]route{
		http.MethodGet + " /v2/health/live":  {protocol: tgiGenerate, idPrefix: "req", page: empty, public: true},
		http.MethodGet + " /v2/health/ready": {protocol: tgiGenerate, idPrefix: "req", page: empty, public: true},
	}
}
