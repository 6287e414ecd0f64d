package dataset

import (
	"bufio"
	"encoding/binary"
	"io"
	"time"

	"tokenmeter/internal/wire"
)

// An entry is all that memory holds of a part. One with no turns only marks a time.
type entry struct {
	offset               int64
	at                   instant
	session              uint64
	size, line           uint32
	input, output, turns int32
	class                classID
	traits               traits
}

const entryBytes = 3*8 + 5*4 + 2 + 1

// An encoder writes rows and entries for a spool. What it returns is valid until its next use.
type encoder struct{ out []byte }

func (e *encoder) entry(n *entry) []byte {
	e.out = e.out[:0]
	for _, v := range [...]uint64{uint64(n.offset), uint64(n.at), n.session} {
		e.out = binary.LittleEndian.AppendUint64(e.out, v)
	}
	for _, v := range [...]uint32{n.size, n.line, uint32(n.input), uint32(n.output), uint32(n.turns)} {
		e.out = binary.LittleEndian.AppendUint32(e.out, v)
	}
	e.out = binary.LittleEndian.AppendUint16(e.out, uint16(n.class))
	return append(e.out, byte(n.traits))
}

func readEntries(index *spool) ([]entry, error) {
	if err := index.flush(); err != nil {
		return nil, err
	}
	r := bufio.NewReaderSize(io.NewSectionReader(index.file, 0, index.size), bufferBytes)
	entries := make([]entry, index.size/entryBytes)
	b := make([]byte, entryBytes)
	u64, u32 := binary.LittleEndian.Uint64, binary.LittleEndian.Uint32
	for i := range entries {
		if _, err := io.ReadFull(r, b); err != nil {
			return nil, spoolError(err)
		}
		entries[i] = entry{
			offset: int64(u64(b)), at: instant(u64(b[8:])), session: u64(b[16:]), size: u32(b[24:]), line: u32(b[28:]),
			input: int32(u32(b[32:])), output: int32(u32(b[36:])), turns: int32(u32(b[40:])),
			class: classID(binary.LittleEndian.Uint16(b[44:])), traits: traits(b[46]),
		}
	}
	return entries, nil
}

func (e *encoder) row(r *Row) []byte {
	e.out = e.out[:0]
	e.bytes(r.Tools)
	e.bytes(r.Fields)
	e.int(len(r.Turns))
	for i := range r.Turns {
		t := &r.Turns[i]
		e.text(t.Text)
		e.int(t.InputTokens)
		e.int(t.OutputTokens)
		e.uint(uint64(t.Delay))
		e.int(len(t.Messages))
		for _, m := range t.Messages {
			e.text(m.Raw)
		}
		e.int(len(t.Segments))
		for _, s := range t.Segments {
			e.uint(s.ID)
			e.int(s.Tokens)
		}
	}
	return e.out
}

func (e *encoder) uint(v uint64) { e.out = binary.AppendUvarint(e.out, v) }
func (e *encoder) int(v int)     { e.uint(uint64(v)) }

func (e *encoder) bytes(b []byte) {
	e.int(len(b))
	e.out = append(e.out, b...)
}

func (e *encoder) text(s string) {
	e.int(len(s))
	e.out = append(e.out, s...)
}

// A decoder reads what an encoder of this process wrote, and so trusts it.
type decoder struct{ in []byte }

func (d *decoder) row() Row {
	r := Row{Tools: d.bytes(), Fields: d.bytes(), Turns: make([]Turn, d.int())}
	for i := range r.Turns {
		t := Turn{Text: string(d.bytes()), InputTokens: d.int(), OutputTokens: d.int(), Delay: time.Duration(d.uint())}
		for range d.int() {
			t.Messages = append(t.Messages, wire.Message{Raw: string(d.bytes())})
		}
		if n := d.int(); n > 0 {
			t.Segments = make([]Segment, n)
			for j := range t.Segments {
				t.Segments[j] = Segment{ID: d.uint(), Tokens: d.int()}
			}
		}
		r.Turns[i] = t
	}
	return r
}

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.in)
	d.in = d.in[n:]
	return v
}

func (d *decoder) int() int { return int(d.uint()) }

func (d *decoder) bytes() []byte {
	n := d.int()
	if n == 0 {
		return nil
	}
	b := d.in[:n:n]
	d.in = d.in[n:]
	return b
}
