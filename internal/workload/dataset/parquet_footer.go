package dataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// The Parquet library allocates whatever a file declares, and running out of memory is no
// panic to recover from. So what a file declares is checked before the library sees it.

const (
	// These bound the footer, and each page's header.
	maxThriftBytes   = 64 << 20
	maxThriftStructs = 1_000_000
	maxThriftItems   = 4 * maxThriftStructs
	maxThriftDepth   = 32

	// maxColumns counts groups too. The library gives each column about 10 kB of buffers.
	maxColumns = 10_000
	// minChunkBytes is under what the required fields of a column chunk take in a footer. The
	// library makes a struct of hundreds of bytes for each.
	minChunkBytes = 16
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
	var outline footerOutline
	if err := readThrift(bytes.NewReader(footer), &outline); err != nil {
		return err
	}
	return outline.check(len(footer))
}

// A footerOutline is the shape of a format.FileMetaData, in a small part of its memory.
type footerOutline struct {
	Schema []struct {
		NumChildren int32 `thrift:"5,optional"`
	} `thrift:"2,optional"`
	RowGroups []struct {
		Columns []struct{} `thrift:"1,optional"`
	} `thrift:"4,optional"`
}

func (o *footerOutline) check(footerBytes int) error {
	if len(o.Schema) > maxColumns {
		return parquetLimitError(fmt.Sprintf("the Parquet file has more than the limit of %d columns; drop those that are not needed", maxColumns))
	}
	var unseen []int32 // for each group around the element, its children that are still to come
	leaves := 0
	for _, element := range o.Schema {
		if len(unseen) > maxDepth {
			return errTooDeep
		}
		if len(unseen) > 0 {
			unseen[len(unseen)-1]--
		}
		if element.NumChildren > 0 {
			unseen = append(unseen, element.NumChildren)
			continue
		}
		leaves++
		for len(unseen) > 0 && unseen[len(unseen)-1] == 0 {
			unseen = unseen[:len(unseen)-1]
		}
	}
	chunks := 0
	for _, group := range o.RowGroups {
		chunks += max(leaves, len(group.Columns), 1)
	}
	if chunks*minChunkBytes > footerBytes {
		return errors.New("its footer is too short for its row groups")
	}
	if chunks > maxThriftStructs {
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
	r              thrift.Reader
	structs, items int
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
			if w.items++; w.items > maxThriftItems {
				return errMetadataTooLarge
			}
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
