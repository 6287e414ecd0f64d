package dataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The Parquet library allocates whatever a file declares, and running out of memory is no
// panic to recover from. So what a file declares is checked before the library sees it.

const (
	// These bound the footer, and each page's header.
	maxThriftBytes   = 64 << 20
	maxThriftStructs = 1_000_000
	maxThriftDepth   = 32
)

var errMetadataTooLarge = parquetLimitError(fmt.Sprintf("the Parquet metadata is over the limit of %d MiB or %d entries; write the file with larger row groups",
	maxThriftBytes>>20, maxThriftStructs))

// A parquetLimitError is about a file that is too much to read, but may be sound.
type parquetLimitError string

func (e parquetLimitError) Error() string { return string(e) }

func checkFooter(file io.ReaderAt, size int64) error {
	var tail [8]byte // the footer's length, and the magic
	if _, err := file.ReadAt(tail[:], max(size-int64(len(tail)), 0)); err != nil || string(tail[4:]) != parquetMagic {
		return errors.New("it does not end with a footer")
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	start := size - int64(len(tail)) - length
	switch {
	case start < 0:
		return errors.New("its footer is longer than the file")
	case length > maxThriftBytes:
		return errMetadataTooLarge
	}
	footer := make([]byte, length)
	if _, err := file.ReadAt(footer, start); err != nil {
		return err
	}
	var metadata format.FileMetaData
	if err := readThrift(bytes.NewReader(footer), &metadata); err != nil {
		return err
	}
	return checkSchema(&metadata)
}

func checkSchema(metadata *format.FileMetaData) error {
	var unseen []int32 // for each group around the element, its children that are still to come
	leaves := 0
	for _, element := range metadata.Schema {
		if len(unseen) > maxDepth {
			return errTooDeep
		}
		if len(unseen) > 0 {
			unseen[len(unseen)-1]--
		}
		if element.NumChildren.V > 0 {
			unseen = append(unseen, element.NumChildren.V)
			continue
		}
		leaves++
		for len(unseen) > 0 && unseen[len(unseen)-1] == 0 {
			unseen = unseen[:len(unseen)-1]
		}
	}
	if leaves*len(metadata.RowGroups) > maxThriftStructs {
		return errMetadataTooLarge
	}
	return nil
}

// readThrift decodes a struct, once a walk has shown that all that it declares is there.
func readThrift(source io.Reader, into any) error {
	var walked bytes.Buffer
	protocol := new(thrift.CompactProtocol)
	w := thriftWalker{r: protocol.NewReader(io.TeeReader(io.LimitReader(source, maxThriftBytes), &walked))}
	if err := w.value(thrift.STRUCT, 0); err != nil {
		return err
	}
	return thrift.Unmarshal(protocol, walked.Bytes(), into)
}

type thriftWalker struct {
	r       thrift.Reader
	structs int
}

func (w *thriftWalker) value(kind thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("its metadata is nested too deeply")
	}
	switch kind {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = w.r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = w.r.ReadInt64()
	case thrift.DOUBLE:
		_, err = w.r.ReadFloat64()
	case thrift.BINARY:
		var length int
		if length, err = w.r.ReadLength(); err == nil {
			_, err = io.CopyN(io.Discard, w.r.Reader(), int64(length))
		}
	case thrift.LIST:
		var list thrift.List
		for list, err = w.r.ReadList(); err == nil && list.Size > 0; list.Size-- {
			err = w.value(list.Type, depth+1)
		}
	case thrift.STRUCT:
		err = w.fields(depth)
	default:
		err = fmt.Errorf("its metadata has a value of type %d", kind)
	}
	return err
}

func (w *thriftWalker) fields(depth int) error {
	if w.structs++; w.structs > maxThriftStructs {
		return errMetadataTooLarge
	}
	for {
		field, err := w.r.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // outside a list, the type is the value
		}
		if err := w.value(field.Type, depth+1); err != nil {
			return err
		}
	}
}
