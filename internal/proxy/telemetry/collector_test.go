package telemetry

import (
	"strings"
	"testing"
)

func TestFindCollector(t *testing.T) {
	type env = map[string]string
	for name, test := range map[string]struct {
		option      string
		env         env
		want, error string
	}{
		"off":               {env: env{"PROTOCOL": "grpc", "HEADERS": "a=b", "TRACES_ENDPOINT": "http://t", "ENDPOINT": " "}},
		"general":           {env: env{"ENDPOINT": "http://g:4318/base/"}, want: "http/protobuf http://g:4318/base/v1/metrics"},
		"metrics, as given": {env: env{"ENDPOINT": "http://g", "METRICS_ENDPOINT": "https://m/in"}, want: "http/protobuf https://m/in"},
		"option":            {option: "http://o", env: env{"METRICS_ENDPOINT": "http://m"}, want: "http/protobuf http://o/v1/metrics"},
		"option with path":  {option: "http://o/v1/metrics", want: "http/protobuf http://o/v1/metrics"},
		"metrics protocol":  {option: "http://o", env: env{"PROTOCOL": "http/json", "METRICS_PROTOCOL": "grpc"}, want: "grpc http://o/v1/metrics"},
		"unknown protocol":  {option: "http://o", env: env{"PROTOCOL": "http/json"}, error: "OTEL_EXPORTER_OTLP_PROTOCOL"},
		"no scheme":         {env: env{"ENDPOINT": "collector:4317"}, error: "OTEL_EXPORTER_OTLP_ENDPOINT is not"},
		"no host":           {option: "http://:4318", error: "the OTLP endpoint is not"},
		"malformed":         {option: "http://" + secret + ":x", error: "is not"},
		"password":          {option: "http://u:" + secret + "@o", error: "OTEL_EXPORTER_OTLP_HEADERS"},
		"query":             {option: "http://o?key=" + secret, error: "OTEL_EXPORTER_OTLP_HEADERS"},
	} {
		t.Run(name, func(t *testing.T) {
			for suffix, value := range test.env {
				t.Setenv(generalPrefix+suffix, value)
			}
			c, err := findCollector(test.option)
			var got string
			if c != nil {
				got = c.protocol + " " + c.url.String()
			}
			expect(t, "collector", got, test.want)
			if (err == nil) != (test.error == "") || err != nil && (!strings.Contains(err.Error(), test.error) || strings.Contains(err.Error(), secret)) {
				t.Errorf("error = %v, want %q and no secret", err, test.error)
			}
		})
	}
}

func TestMalformedResourceIsRefused(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", secret)
	_, err := New(t.Context(), Options{})
	if err == nil || !strings.Contains(err.Error(), "OTEL_RESOURCE_ATTRIBUTES") || strings.Contains(err.Error(), secret) {
		t.Errorf("error = %v", err)
	}
}
