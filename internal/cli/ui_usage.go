package cli

import (
	"errors"

	"tokenmeter/internal/config"
	"tokenmeter/internal/proxy/ledger"
)

// readPrices prefers --prices to the config file, which may be there for something else.
func (f *uiFlags) readPrices(file config.File) (map[string]ledger.Price, error) {
	switch {
	case f.prices == "":
		return pricesIn(file), nil
	case len(f.ledgers) == 0:
		return nil, errors.New("--prices adds cost to a ledger's usage: name the ledger with --db")
	}
	return (&ledgerFlags{prices: f.prices}).readPrices()
}
