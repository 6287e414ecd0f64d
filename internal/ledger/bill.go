package ledger

import (
	"math"
	"slices"
)

// A Price is of a million tokens, in any currency.
type Price struct {
	Input, CachedInput, Output float64
}

// A bill keeps whole tokens for each price, so that rounding does not grow with the requests.
type bill []billLine

type billLine struct {
	price                 Price
	fresh, cached, output int64
}

// add charges for the counts that are known. The input includes its cached part.
func (b *bill) add(price Price, r *request) {
	at := slices.IndexFunc(*b, func(line billLine) bool { return line.price == price })
	if at < 0 {
		at, *b = len(*b), append(*b, billLine{price: price})
	}
	line, input := &(*b)[at], max(r.input, 0)
	cached := min(max(r.cached, 0), input)
	line.fresh += input - cached
	line.cached += cached
	line.output += max(r.output, 0)
}

// cost is nil if nothing was charged for.
func (b *bill) cost() *float64 {
	if len(*b) == 0 {
		return nil
	}
	var millionths float64
	for _, line := range *b {
		millionths += float64(line.fresh)*line.price.Input + float64(line.cached)*line.price.CachedInput + float64(line.output)*line.price.Output
	}
	// Twelve decimals keep any real price whole, and hide the noise of binary fractions.
	return new(math.Round(millionths*1e6) / 1e12)
}
