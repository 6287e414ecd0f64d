package dataset

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"
)

// checkValues holds the counts inside a page's data to the number of values in its header. It
// returns how many bytes the library will allocate for text that the page does not spell out.
func checkValues(kind parquet.Type, encoding format.Encoding, data []byte, values uint64) (implied int64, err error) {
	if kind.Kind() == parquet.FixedLenByteArray && !isIndexed(encoding) {
		implied = int64(values) * int64(max(kind.Length(), 0))
	}
	fits := !isIndexed(encoding) || len(data) == 0 || runsFit(data[1:], int(data[0]), values)
	switch encoding {
	case format.RLE:
		width := 0
		if kind.Kind() == parquet.Boolean && len(data) > 0 {
			data, _ = cutSized(data)
			width = 1
		}
		fits = runsFit(data, width, values)
	case format.DeltaBinaryPacked, format.DeltaLengthByteArray:
		_, fits = skipDeltas(data, values)
	case format.DeltaByteArray:
		text, err := deltaTextBytes(data, values)
		return max(implied, text), err
	default:
	}
	if !fits {
		return 0, errPageValues
	}
	return implied, nil
}

func isIndexed(encoding format.Encoding) bool {
	return encoding == format.RLEDictionary || encoding == format.PlainDictionary //nolint:staticcheck // older files have it
}

// runsFit reports whether runs of values, each width bits wide, hold no more than they should.
func runsFit(runs []byte, width int, values uint64) bool {
	const padding = 1 << 12 // some writers fill up their last block
	left := values + padding
	for len(runs) > 0 {
		head, n := binary.Uvarint(runs)
		if n <= 0 || head>>1 > left {
			return false
		}
		count, size := head>>1, uint64(width+7)/8
		if head&1 == 1 { // groups of eight, written out
			count, size = 8*count, count*uint64(width)
		}
		if count > left {
			return false
		}
		if count == 0 {
			size = 0
		}
		left, runs = left-count, runs[min(uint64(n)+size, uint64(len(runs))):]
	}
	return true
}

// skipDeltas returns what follows a list of delta-coded integers, if it has no more than values.
func skipDeltas(data []byte, values uint64) (rest []byte, fits bool) {
	next := func() uint64 {
		v, n := binary.Uvarint(data)
		if data = data[max(n, 0):]; n < 0 {
			data = nil
		}
		return v
	}
	blockValues, miniBlocks, count, _ := next(), next(), next(), next()
	const maxBlockValues = 1 << 16 // the library's own limit
	if count > values || count > 1 && (miniBlocks == 0 || miniBlocks > blockValues || blockValues > maxBlockValues) {
		return nil, false
	}
	for seen := uint64(1); seen < count && len(data) > 0; {
		next() // the block's least delta
		widths := data[:min(miniBlocks, uint64(len(data)))]
		data = data[len(widths):]
		for i := 0; i < len(widths) && seen < count; i++ {
			each := blockValues / miniBlocks
			seen, data = seen+each, data[min(each*uint64(widths[i])/8, uint64(len(data))):]
		}
	}
	return data, true
}

// deltaTextBytes sums texts that are each given as a length of the text before, and a length of
// their own. The sum can be the square of the page's size.
func deltaTextBytes(data []byte, values uint64) (sum int64, err error) {
	for list := 0; list < 2 && len(data) > 0; list++ {
		rest, fits := skipDeltas(data, values)
		if !fits {
			return 0, errPageValues
		}
		lengths, err := new(delta.BinaryPackedEncoding).DecodeInt32(nil, data)
		if err != nil {
			return 0, err
		}
		for _, length := range lengths {
			sum += int64(uint32(length))
		}
		data = rest
	}
	return sum, nil
}
