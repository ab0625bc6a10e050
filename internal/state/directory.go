package state

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxDocumentBytes bounds an object that is read into memory: state, a tombstone or archive.json.
const maxDocumentBytes = 256 << 20

// Directory is a key prefix of an archive. Its methods take and return names relative to that prefix.
type Directory struct {
	Objects store.Store
	// Prefix is the key prefix in Objects, and Address is the same location as users write it.
	Prefix  string
	Address address.Address
	// PutOptions apply to every object that is written under Prefix.
	PutOptions store.PutOptions
}

// Join returns a subdirectory. name ends with a slash.
func (d Directory) Join(name string) Directory {
	d.Prefix += name
	d.Address = d.Address.Join(name)
	return d
}

// FormatAddress returns the address of an object, for a message.
func (d Directory) FormatAddress(name string) string { return d.Address.Join(name).Printable() }

// Read returns the whole content of a small object, or store.ErrNotFound.
func (d Directory) Read(ctx context.Context, name string) ([]byte, store.Info, error) {
	info, body, err := d.Objects.Get(ctx, store.Ref{Key: d.Prefix + name})
	if err != nil {
		return nil, info, err
	}
	defer func() { _ = body.Close() }()
	if info.Size > maxDocumentBytes {
		return nil, info, fmt.Errorf("%s is %d bytes long, more than any file that Archiver writes there", d.FormatAddress(name), info.Size)
	}
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, info, fmt.Errorf("read %s: %w", d.FormatAddress(name), err)
	}
	return data, info, nil
}

// List yields the objects that match query, in key order. It stops after the first error.
func (d Directory) List(ctx context.Context, query store.ListQuery) iter.Seq2[store.Object, error] {
	query.Prefix = d.Prefix + query.Prefix
	return func(yield func(store.Object, error) bool) {
		for object, err := range store.ListAll(ctx, d.Objects, query) {
			object.Key = strings.TrimPrefix(object.Key, d.Prefix)
			if !yield(object, err) {
				return
			}
		}
	}
}
