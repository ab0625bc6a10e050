package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/disksort"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/keylist"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// errorRecordingReader keeps the first read error, so that a caller can tell it from an error of the bytes' consumer.
type errorRecordingReader struct {
	from io.Reader
	err  error
}

func (r *errorRecordingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if err != io.EOF {
		r.err = cmp.Or(r.err, err)
	}
	return n, err
}

// readList adds the address and the version id of each entry of the request's list to names.
func (r *resolver) readList(ctx context.Context, names *disksort.Sorter) error {
	at := r.request.ObjectsFrom
	list, err := keylist.Open(ctx, r.stores, at)
	if err != nil {
		if at.CanBeDirectory() || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrOffline) {
			return &ValidationError{"objects_from", err}
		}
		return err
	}
	defer list.Close()
	listReader := &errorRecordingReader{from: list}
	// The root costs requests, so it is looked up only if an entry needs it.
	var root address.Address
	isEmpty := true
	for entry, err := range keylist.Read(listReader) {
		var name address.Address
		if err == nil {
			name, err = entry.Address(root)
			if err != nil && root == "" {
				root, err = r.findBareKeyRoot(ctx)
				if err != nil {
					return err
				}
				name, err = entry.Address(root)
			}
		}
		switch {
		case listReader.err != nil && at.IsRemote():
			return fmt.Errorf("read the list: %w", listReader.err)
		case err != nil:
			return &ValidationError{"objects_from", fmt.Errorf("%s: %w", at.Printable(), err)}
		case ctx.Err() != nil:
			return ctx.Err()
		}
		isEmpty = false
		if err := names.Add(string(name), []byte(entry.Version)); err != nil {
			return err
		}
	}
	if isEmpty {
		return &ValidationError{"objects_from", fmt.Errorf("the list %s names no object", at.Printable())}
	}
	return nil
}
