package gc

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// ReadCache returns the prune cache called name, or the zero T if it is missing or corrupt. A cache only saves requests.
func (s *Session) ReadCache[T any](ctx context.Context, name string) (cache T, _ error) {
	data, _, err := s.Catalog.State().Read(ctx, layout.PruneCaches+name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return cache, err
	}
	var decoded T
	if json.Unmarshal(data, &decoded) == nil {
		cache = decoded
	}
	return cache, nil
}

// WriteCache stores the prune cache called name, except in a dry run.
func (s *Session) WriteCache[T any](ctx context.Context, name string, cache T) error {
	if s.DryRun {
		return nil
	}
	return s.Catalog.State().WriteJSON(ctx, layout.PruneCaches+name, cache)
}
