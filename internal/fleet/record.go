package fleet

import (
	"encoding/binary"
	"errors"

	"tokenmeter/internal/meter"
)

// A packedRecord has its gaps as varints. They are most of a record, and as an array would be half
// the cost of reading it.
type packedRecord struct {
	Rest *meter.Record
	Gaps []byte
}

// pack takes r over.
func pack(r *meter.Record) *packedRecord {
	const usualBytes = 3
	gaps := make([]byte, 0, usualBytes*len(r.Gaps))
	for _, gap := range r.Gaps {
		gaps = binary.AppendUvarint(gaps, uint64(gap))
	}
	r.Gaps = nil
	return &packedRecord{r, gaps}
}

// unpack checks the record too, since the metrics assume what a client guarantees.
func (p *packedRecord) unpack() (*meter.Record, error) {
	r := p.Rest
	if r == nil {
		return nil, errors.New("it is empty")
	}
	if len(p.Gaps) > 0 {
		r.Gaps = make([]meter.Micros, 0, len(p.Gaps)/2)
	}
	for rest := p.Gaps; len(rest) > 0; {
		gap, size := binary.Uvarint(rest)
		if size <= 0 {
			return nil, errors.New("its gaps are damaged")
		}
		r.Gaps, rest = append(r.Gaps, meter.Micros(gap)), rest[size:]
	}
	return r, r.Validate()
}
