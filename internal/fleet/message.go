// Package fleet sends one run's load from several machines. A coordinator settles the run as it
// would alone, and gives each worker its shard and a common start. The workers return records,
// never figures, on the run's clock.
package fleet

import (
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// A hello opens every connection, in both directions. Workers of other versions read it too, so
// its fields may never change. Nothing after it needs to be stable, since versions must match.
type hello struct {
	Version string
	// Tunnel, from a coordinator, asks for a plain connection to an address.
	Tunnel string `json:",omitzero"`
	// Refusal, from a worker, says why it will not go on.
	Refusal string `json:",omitzero"`
}

// A command goes to a worker. It has at most one of its fields; with none it is a sign of life.
// The CBOR library reads json tags too.
type command struct {
	Ping   bool         `json:",omitzero"` // answered with a Clock
	Chunk  *chunk       `json:",omitzero"`
	Assign *assignment  `json:",omitzero"` // answered with a Lead, which means nothing
	Order  *order       `json:",omitzero"` // answered with a Lead
	Start  *start       `json:",omitzero"` // answered with a Report
	Steer  *load.Window `json:",omitzero"`
	Halt   meter.Reason `json:",omitzero"`
}

// A chunk is the next part of a file.
type chunk struct {
	Name string
	Data []byte
}

type order struct {
	load.Order
	// Allowance is the tokens that the worker may spend on it. Zero is no bound.
	Allowance int
}

// A start holds readings of the worker's own clock.
type start struct {
	Epoch, Begins time.Duration
}

// An update comes from a worker. It has one of its fields.
type update struct {
	Record  *packedRecord  `json:",omitzero"`
	Opening *opening       `json:",omitzero"`
	Status  *load.Status   `json:",omitzero"` // also its sign of life
	Clock   *reading       `json:",omitzero"`
	Lead    *time.Duration `json:",omitzero"`
	Report  *report        `json:",omitzero"`
	// Failure is the last update, and says why.
	Failure string `json:",omitzero"`
}

type opening struct {
	Index  int
	Prompt workload.Fingerprint
}

type report struct {
	Pass     load.Report
	Status   load.Status
	Spent    int // tokens
	StartLag *meter.Micros
}
