package triton

import "google.golang.org/protobuf/encoding/protowire"

// A field is one field of a protobuf message. Its bytes are the message's own.
type field struct {
	number protowire.Number
	// bytes holds what a length precedes, or else the number as it was encoded, so
	// that a repeated number reads the same whether or not it is packed.
	bytes  []byte
	nested bool // a length preceded it
}

// is reports whether the field is the string or message of that number.
func (f field) is(number protowire.Number) bool { return f.number == number && f.nested }

// A fieldReader walks messages without allocating, which generated code does
// dozens of times for each token. An error sticks, and ends every walk.
type fieldReader struct {
	broken bool
}

// next takes a field off the front of a message.
func (r *fieldReader) next(message *[]byte, f *field) bool {
	if r.broken || len(*message) == 0 {
		return false
	}
	number, encoding, n := protowire.ConsumeTag(*message)
	if n < 0 {
		r.broken = true
		return false
	}
	value := (*message)[n:]
	*f = field{number: number, nested: encoding == protowire.BytesType}
	if f.nested {
		f.bytes, n = protowire.ConsumeBytes(value)
	} else if n = protowire.ConsumeFieldValue(number, encoding, value); n >= 0 {
		f.bytes = value[:n]
	}
	if n < 0 {
		r.broken = true
		return false
	}
	*message = value[n:]
	return true
}

// nextNumber takes a varint off the front of a field's bytes.
func (r *fieldReader) nextNumber(numbers *[]byte, number *int64) bool {
	if r.broken || len(*numbers) == 0 {
		return false
	}
	value, n := protowire.ConsumeVarint(*numbers)
	if n < 0 {
		r.broken = true
		return false
	}
	*number, *numbers = int64(value), (*numbers)[n:]
	return true
}
