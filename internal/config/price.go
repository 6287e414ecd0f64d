package config

import (
	"errors"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A Price is of a million tokens, in any currency. Input and Output are always set.
type Price struct {
	Input *Amount `yaml:"input"`
	// CachedInput is nil where cached tokens cost as much as any input.
	CachedInput *Amount `yaml:"cached_input,omitempty"`
	// CacheWrite is of input that is written to the provider's cache, and CacheWriteHour of what is kept there for an hour.
	CacheWrite     *Amount `yaml:"cache_write,omitempty"`
	CacheWriteHour *Amount `yaml:"cache_write_1h,omitempty"`
	Output         *Amount `yaml:"output"`
}

// An Amount is a sum of money.
type Amount float64

// UnmarshalYAML implements yaml.Unmarshaler. YAML's own rules would read 010 as eight.
func (a *Amount) UnmarshalYAML(node *yaml.Node) error {
	const largest = 1e12
	value, err := strconv.ParseFloat(node.Value, 64)
	if inRange := value >= 0 && value <= largest; err != nil || !inRange {
		return fmt.Errorf("line %d: %.40q is not a price: write a number such as 2.50, with a point and no currency sign", node.Line, node.Value)
	}
	*a = Amount(value)
	return nil
}

func (p *Price) validate() error {
	if p != nil && (p.Input == nil || p.Output == nil) {
		return errors.New("it needs both input and output; write 0 for what is free")
	}
	return nil
}
