package cli

import (
	"cmp"
	"errors"
	"fmt"

	"tokenmeter/internal/config"
	"tokenmeter/internal/proxy/ledger"
)

// readPrices returns nil unless cost was asked for. A config file may well be for something else.
func (f *ledgerFlags) readPrices() (map[string]ledger.Price, error) {
	flag, path := "prices", f.prices
	switch {
	case f.prices != "" && f.config != "":
		return nil, errors.New("--prices and --config both give the prices: drop one")
	case f.config != "":
		flag, path = configFlag, f.config
	}
	file, err := readConfig(flag, path)
	if err != nil {
		return nil, err
	}
	prices := pricesIn(file)
	if prices == nil && f.prices != "" {
		return nil, fmt.Errorf("--prices: %s holds no price: give each model one, as models.NAME.price: {input: 2.50, output: 10}", path)
	}
	return prices, nil
}

// pricesIn returns nil for a file that has none.
func pricesIn(file config.File) map[string]ledger.Price {
	prices := map[string]ledger.Price{}
	for name, model := range file.Models {
		if p := model.Price; p != nil {
			prices[name] = ledger.Price{
				Input: float64(*p.Input), CachedInput: float64(*cmp.Or(p.CachedInput, p.Input)), Output: float64(*p.Output),
				CacheWrite: (*float64)(p.CacheWrite), CacheWriteHour: (*float64)(p.CacheWriteHour),
			}
		}
	}
	if len(prices) == 0 {
		return nil
	}
	return prices
}
