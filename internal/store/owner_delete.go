package store

import (
	"context"
	"fmt"
)

// OwnerDeleter is implemented by a Store to which the gateway can forward an application's own delete request.
// Archiving never uses it: see Deleter.
type OwnerDeleter interface {
	// DeleteAsOwner deletes key unconditionally. In a versioned bucket it only adds a delete marker. A missing key is
	// not an error.
	DeleteAsOwner(ctx context.Context, key string) error
}

// DeleteAsOwner calls OwnerDeleter.DeleteAsOwner, or fails with ErrUnsupported.
func DeleteAsOwner(ctx context.Context, s Store, key string) error {
	if deleter, ok := s.(OwnerDeleter); ok {
		return deleter.DeleteAsOwner(ctx, key)
	}
	return fmt.Errorf("delete %s: %w", s.Root().Join(key).Printable(), ErrUnsupported)
}
