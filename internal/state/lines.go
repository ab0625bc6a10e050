package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/klauspost/compress/gzip"
)

// EncodeLines encodes a document of many records as gzipped JSON Lines.
func EncodeLines[T any](records []T) ([]byte, error) {
	var data bytes.Buffer
	lines, err := gzip.NewWriterLevel(&data, gzip.BestSpeed)
	encoder := json.NewEncoder(lines)
	encoder.SetEscapeHTML(false)
	for i := 0; i < len(records) && err == nil; i++ {
		err = encoder.Encode(&records[i])
	}
	if err == nil {
		err = lines.Close()
	}
	return data.Bytes(), err
}

// ReadLines returns the records of a document that EncodeLines encoded, or store.ErrNotFound.
func (s *Store) ReadLines[T any](ctx context.Context, name string) ([]T, error) {
	data, _, err := s.Read(ctx, name)
	if err != nil {
		return nil, err
	}
	var records []T
	lines, err := gzip.NewReader(bytes.NewReader(data))
	for decoder := json.NewDecoder(lines); err == nil; {
		var record T
		if err = decoder.Decode(&record); err == nil {
			records = append(records, record)
		} else if errors.Is(err, io.EOF) {
			return records, nil
		}
	}
	return nil, s.newCorruptionError(name, err)
}

// AllLines yields the records of every such document whose name starts with prefix. It stops after the first error.
func (s *Store) AllLines[T any](ctx context.Context, prefix string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for file, err := range s.List(ctx, prefix) {
			var records []T
			if err == nil {
				records, err = s.ReadLines[T](ctx, file.Key)
			}
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}
