package telemetry

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
)

const (
	operationKey     attribute.Key = "gen_ai.operation.name"
	providerKey      attribute.Key = "gen_ai.provider.name"
	modelKey         attribute.Key = "gen_ai.request.model"
	tokenTypeKey     attribute.Key = "gen_ai.token.type"
	serverAddressKey attribute.Key = "server.address"
	serverPortKey    attribute.Key = "server.port"
	errorTypeKey     attribute.Key = "error.type"

	outcomeKey attribute.Key = "outcome"
	typeKey    attribute.Key = "type"
	sourceKey  attribute.Key = "source"
	kindKey    attribute.Key = "kind"
)

const (
	maxSeries     = 256 // combinations of operation, provider and model
	maxFaultKinds = 32
	maxLabelBytes = 200

	other   = "other"   // stands for the values past a limit
	unknown = "unknown" // stands for an empty value, which Prometheus takes for no label
)

// A tokenType is one of an entry's counts.
type tokenType string

const (
	input          tokenType = "input"
	cached         tokenType = "cached"
	cacheWrite     tokenType = "cache_write"
	cacheWriteHour tokenType = "cache_write_1h"
	output         tokenType = "output"
	reasoning      tokenType = "reasoning"
)

// whole is false of the types that are a part of another.
func (t tokenType) whole() bool { return t == input || t == output }

func sources() []meter.Source { return []meter.Source{meter.Server, meter.Tokenizer, meter.Estimate} }

// operation returns OpenTelemetry's name for what a protocol does. A route may stand in its place.
func operation(protocol string) string {
	switch protocol {
	case "openai-chat", "openai-responses", "anthropic", "ollama-chat":
		return "chat"
	}
	switch {
	case strings.Contains(protocol, "embed"):
		return "embeddings"
	case strings.HasPrefix(protocol, "/"):
		return other
	}
	return "text_completion"
}

// labels are attributes in the forms that instruments take, so that using them neither
// sorts nor allocates.
type labels struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

func newLabels(common []attribute.KeyValue, more ...attribute.KeyValue) labels {
	option := metric.WithAttributeSet(attribute.NewSet(slices.Concat(common, more)...))
	return labels{add: []metric.AddOption{option}, record: []metric.RecordOption{option}}
}

// labelValue makes text fit for a label. One invalid byte would fail a whole export.
func labelValue(text string) string {
	return cmp.Or(scrub.Clip(scrub.Line(strings.ToValidUTF8(text, "\uFFFD")), maxLabelBytes), unknown)
}

type seriesKey struct{ operation, provider, model string }

func (k seriesKey) overflow() seriesKey { return seriesKey{k.operation, other, other} }

type countKey struct {
	tokenType tokenType
	source    meter.Source
}

// series holds every set of labels that requests with one seriesKey can need.
type series struct {
	slowCallers, ttft  labels
	requests, duration map[meter.Outcome]labels
	tokens, usage      map[countKey]labels
	tpot               map[meter.Source]labels
}

// newSeries also starts the counters at zero, so that the first failure or estimate shows
// as an increase. The parts of the input and the output stay absent until an engine reports them.
func (m *Metrics) newSeries(key seriesKey) *series {
	ctx := context.Background()
	ours := []attribute.KeyValue{
		operationKey.String(key.operation), providerKey.String(labelValue(key.provider)), modelKey.String(labelValue(key.model)),
	}
	genAI := slices.Concat(ours, m.server)
	s := &series{
		slowCallers: newLabels(ours), ttft: newLabels(genAI),
		requests: map[meter.Outcome]labels{}, duration: map[meter.Outcome]labels{},
		tokens: map[countKey]labels{}, usage: map[countKey]labels{},
		tpot: map[meter.Source]labels{},
	}
	m.slowCallers.Add(ctx, 0, s.slowCallers.add...)

	for _, outcome := range meter.Outcomes() {
		if outcome == meter.ClientError {
			continue // the proxy makes no requests of its own
		}
		s.requests[outcome] = newLabels(ours, outcomeKey.String(string(outcome)))
		m.requests.Add(ctx, 0, s.requests[outcome].add...)
		if outcome == meter.OK {
			s.duration[outcome] = newLabels(genAI)
		} else {
			s.duration[outcome] = newLabels(genAI, errorTypeKey.String(string(outcome)))
		}
	}
	for _, source := range sources() {
		from := sourceKey.String(string(source))
		s.tpot[source] = newLabels(genAI, from)
		for _, t := range []tokenType{input, cached, cacheWrite, cacheWriteHour, output, reasoning} {
			count := countKey{t, source}
			s.tokens[count] = newLabels(ours, typeKey.String(string(t)), from)
			if t.whole() {
				s.usage[count] = newLabels(genAI, tokenTypeKey.String(string(t)), from)
				m.tokens.Add(ctx, 0, s.tokens[count].add...)
			}
		}
	}
	return s
}

func (m *Metrics) newFaultKind(kind string) labels {
	l := newLabels(nil, kindKey.String(labelValue(kind)))
	m.faults.Add(context.Background(), 0, l.add...)
	return l
}
