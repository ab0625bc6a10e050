package manifest

import (
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

var errOutOfBounds = errors.New("its pages are out of bounds")

var (
	pageEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(256<<10),
			zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true), zstd.WithZeroFrames(true))
	})
	pageDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPageBytes), zstd.WithDecoderConcurrency(0))
	})
)

// pageCodec is zstd with a bound on what a page decodes to, which the library's codec lacks.
type pageCodec struct{}

func (pageCodec) String() string { return "ZSTD" }

func (pageCodec) CompressionCodec() format.CompressionCodec { return format.Zstd }

func (pageCodec) Encode(dst, src []byte) ([]byte, error) {
	encoder, err := pageEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(src, dst[:0]), nil
}

func (pageCodec) Decode(dst, src []byte) ([]byte, error) {
	decoder, err := pageDecoder()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(src, dst[:0])
}

// A byteRange is part of a file, at its own offset.
type byteRange struct {
	offset  int64
	content []byte
}

func (w byteRange) getEndOffset() int64 { return w.offset + int64(len(w.content)) }

// sparseFile is a file of which only some ranges are in memory.
type sparseFile []byteRange

func (ws sparseFile) ReadAt(p []byte, offset int64) (int, error) {
	for _, w := range ws {
		if offset >= w.offset && offset <= w.getEndOffset()-int64(len(p)) {
			return copy(p, w.content[offset-w.offset:]), nil
		}
	}
	return 0, io.ErrUnexpectedEOF
}

// checkPages applies the size limits to a group before the Parquet library allocates the sizes in its page headers.
func checkPages(columns []format.ColumnChunk, data byteRange) error {
	var decodedBytes int64
	for i := range columns {
		column := &columns[i].MetaData
		from, length := column.DataPageOffset, column.TotalCompressedSize
		if column.Codec != format.Zstd || column.DictionaryPageOffset != 0 ||
			from < data.offset || length < 0 || from > data.getEndOffset()-length {
			return errOutOfBounds
		}
		var values int64
		for pages := data.content[from-data.offset:][:length]; len(pages) > 0; {
			reader := new(thrift.CompactProtocol).NewReaderFromBytes(pages)
			var header format.PageHeader
			if err := thrift.NewDecoder(reader).Decode(&header); err != nil {
				return err
			}
			page, _ := header.DataPageHeader.Get()
			pages = pages[reader.BytesRead():]
			values += int64(page.NumValues)
			decodedBytes += int64(header.UncompressedPageSize)
			if header.Type != format.DataPage || page.Encoding != format.Plain ||
				page.NumValues < 1 || values > maxColumnValues || decodedBytes > maxGroupBytes ||
				header.UncompressedPageSize < 0 || header.UncompressedPageSize > maxPageBytes ||
				header.CompressedPageSize < 0 || int(header.CompressedPageSize) > len(pages) {
				return errOutOfBounds
			}
			pages = pages[header.CompressedPageSize:]
		}
	}
	return nil
}
