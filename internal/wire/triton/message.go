package triton

import (
	"fmt"
	"strconv"

	"tokenmeter/internal/wire"
)

// Field numbers of inference.proto, by message.
const (
	streamError, streamResponse = 1, 2

	responseID, responseParameter, responseOutput, responseRaw = 3, 4, 5, 6

	entryKey, entryValue = 1, 2
	parameterBool        = 1

	tensorName, tensorDatatype, tensorShape, tensorContents = 1, 2, 3, 5

	contentsInt32, contentsUint64, contentsBytes = 2, 5, 8 // all between the first two are integers
)

// maxOutputs is far more than any backend declares.
const maxOutputs = 1 << 10

// A messageParser reads each ModelStreamInferResponse of a call.
type messageParser struct {
	answer
	fieldReader

	// These hold parts of the message being read, and are kept only for their room.
	outputs, raw [][]byte
	text         []byte
	// The latest datatype of each role, to spare making its name again.
	datatypes [roles]datatype
}

// An output is a tensor in a response.
type output struct {
	name     []byte
	role     role
	datatype datatype
	missing  int64  // the elements that its shape has and we have yet to read
	contents []byte // typed
}

func (p *messageParser) Whole(string) (wire.Delta, error) {
	return wire.Delta{}, &wire.MalformedError{Problem: "the response is not gRPC"}
}

func (p *messageParser) Event(_ string, message []byte) (wire.Delta, error) {
	p.outputs, p.raw, p.text = p.outputs[:0], p.raw[:0], p.text[:0]
	var final bool
	for f := (field{}); p.next(&message, &f); {
		switch {
		case f.is(streamError) && len(f.bytes) > 0:
			return wire.Delta{}, wire.NewServerError(string(f.bytes))
		case f.is(streamResponse):
			final = p.readResponse(f.bytes)
		}
	}
	err := p.readOutputs()
	if p.broken {
		err = &wire.MalformedError{Problem: "a gRPC message is not a response of Triton's"}
	}
	if err != nil {
		return wire.Delta{}, err
	}
	p.noteTimes()
	if final && !p.answered {
		// A Python model that fails in its own thread still closes the response.
		return wire.Delta{}, &wire.ServerError{Message: "the model ended the response without sending its text output"}
	}
	p.reply.Ended, p.reply.Complete = final, final && !p.unfinished
	return p.delta(string(p.text)), nil
}

// readResponse sorts the fields of a ModelInferResponse.
func (p *messageParser) readResponse(response []byte) (final bool) {
	for f := (field{}); p.next(&response, &f); {
		switch {
		case f.is(responseID) && p.reply.ID == "":
			p.reply.ID = string(f.bytes)
		case f.is(responseParameter):
			final = p.saysFinal(f.bytes) || final
		case f.is(responseOutput):
			p.outputs = append(p.outputs, f.bytes)
		case f.is(responseRaw):
			p.raw = append(p.raw, f.bytes)
		}
		p.broken = p.broken || max(len(p.outputs), len(p.raw)) > maxOutputs
	}
	return final
}

func (p *messageParser) saysFinal(entry []byte) bool {
	var key, value []byte
	for f := (field{}); p.next(&entry, &f); {
		switch {
		case f.is(entryKey):
			key = f.bytes
		case f.is(entryValue):
			value = f.bytes
		}
	}
	var truth int64
	for f := (field{}); string(key) == finalParameter && p.next(&value, &f); {
		if f.number == parameterBool && !f.nested {
			p.nextNumber(&f.bytes, &truth)
		}
	}
	return truth != 0
}

func (p *messageParser) readOutputs() error {
	if len(p.raw) > 0 && len(p.raw) != len(p.outputs) {
		return &wire.MalformedError{Problem: fmt.Sprintf("a response has %d outputs and %d raw contents", len(p.outputs), len(p.raw))}
	}
	for i, tensor := range p.outputs {
		out := p.describeOutput(tensor)
		p.answered = p.answered || out.role == answerText
		var err error
		switch {
		case out.role == ignored:
			continue
		case out.missing < 0:
			err = malformedOutput(string(out.name), invalidShape)
		case len(p.raw) > 0:
			err = p.readRaw(&out, p.raw[i])
		default:
			err = p.readTyped(&out)
		}
		if err == nil && out.missing != 0 {
			err = malformedOutput(string(out.name), wrongSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *messageParser) describeOutput(tensor []byte) output {
	out := output{missing: 1}
	var typeName []byte
	for f := (field{}); p.next(&tensor, &f); {
		switch {
		case f.is(tensorName):
			out.name = f.bytes
		case f.is(tensorDatatype):
			typeName = f.bytes
		case f.is(tensorContents):
			out.contents = f.bytes
		case f.number == tensorShape:
			for size := int64(0); p.nextNumber(&f.bytes, &size); {
				if min(size, out.missing) < 0 || max(size, out.missing) > wire.MaxBodySize {
					size, out.missing = 1, -1
				}
				out.missing *= size
			}
		}
	}
	out.role = p.roleOf(string(out.name))
	if out.role != ignored && p.datatypes[out.role].name != string(typeName) {
		p.datatypes[out.role] = datatypeNamed(string(typeName))
	}
	out.datatype = p.datatypes[out.role]
	return out
}

func (p *messageParser) readRaw(out *output, raw []byte) error {
	for len(raw) > 0 {
		element, rest, ok := out.datatype.cut(raw)
		var err error
		switch {
		case !ok:
			err = malformedOutput(string(out.name), wrongSize)
		case out.datatype.kind == text:
			err = p.readString(out, element)
		default:
			err = p.readInteger(out, out.datatype.integerOf(element))
		}
		if err != nil {
			return err
		}
		raw = rest
	}
	return nil
}

// readTyped reads the form that other servers of the protocol may send.
func (p *messageParser) readTyped(out *output) (err error) {
	for f := (field{}); err == nil && p.next(&out.contents, &f); {
		switch {
		case f.is(contentsBytes) && out.datatype.kind == text:
			err = p.readString(out, f.bytes)
		case f.number >= contentsInt32 && f.number <= contentsUint64:
			for n := int64(0); err == nil && p.nextNumber(&f.bytes, &n); {
				err = p.readInteger(out, n)
			}
		}
	}
	return err
}

func (p *messageParser) readString(out *output, element []byte) error {
	out.missing--
	switch out.role {
	case answerText:
		p.text = append(p.text, element...)
		return nil
	case finishReason:
		return p.finish(string(element))
	}
	// The LLM API model sends its numbers as strings.
	n, err := strconv.ParseInt(string(element), 10, 64)
	if err != nil {
		return malformedOutput(string(out.name), notNumber)
	}
	return p.number(out.role, n)
}

func (p *messageParser) readInteger(out *output, n int64) error {
	out.missing--
	switch {
	case out.role.isText():
		return malformedOutput(string(out.name), notText)
	case out.datatype.kind != integer:
		return malformedOutput(string(out.name), notNumber)
	}
	return p.number(out.role, n)
}
