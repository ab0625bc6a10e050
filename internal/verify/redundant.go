package verify

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// tombstoneRedundantBundles tombstones each missing or changed bundle whose objects a run has all stored again, since every later
// check would fail on it.
func (s *archiveScan) tombstoneRedundantBundles(ctx context.Context) (BundleStats, error) {
	described := filterEntries(s.entries, func(e *entry) bool { return e.bundle != nil })
	var mu sync.Mutex
	valid := map[string]bool{}
	err := task.Each(ctx, maxConcurrentRequests, described, func(ctx context.Context, e *entry) error {
		stored, err := s.catalog.IsStored(ctx, e.bundle)
		if errors.Is(err, store.ErrAccessDenied) {
			return nil // It counts as neither lost nor valid.
		}
		mu.Lock()
		defer mu.Unlock()
		e.isMissing = !stored
		valid[e.id] = stored
		return err
	})
	lost := filterEntries(described, func(e *entry) bool { return e.isMissing })
	if err != nil || len(lost) == 0 {
		return BundleStats{}, err
	}
	view, err := s.catalog.OpenView(ctx)
	if err != nil {
		return BundleStats{}, err
	}
	var tombstoned []*entry
	for _, e := range lost {
		redundant, err := isArchivedAgain(ctx, view, e.bundle, valid)
		if redundant {
			err = s.catalog.TombstoneBundle(ctx, e.bundle, catalog.ArchivedAgain)
			tombstoned = append(tombstoned, e)
		}
		if err != nil {
			return BundleStats{}, err
		}
	}
	return sumStats(tombstoned), nil
}

// isArchivedAgain reports whether readers are given each object of a bundle from a valid one under the same retention.
func isArchivedAgain(ctx context.Context, view *catalog.View, b *catalog.Bundle, valid map[string]bool) (bool, error) {
	var rows []manifest.Row
	var addresses []address.Address
	for row, err := range view.ReadRows(ctx, b) {
		if err != nil {
			return false, err
		}
		rows = append(rows, row)
		addresses = append(addresses, b.Root.Join(row.Key))
	}
	addresses = slices.Compact(addresses)
	found, err := view.Lookup(ctx, addresses)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(rows, func(row manifest.Row) bool {
		i, _ := slices.BinarySearch(addresses, b.Root.Join(row.Key))
		shown := found[i].FindCopyOf(&row.Object)
		return shown == nil || !valid[shown.Bundle.ID] || shown.Bundle.Policy != b.Policy || shown.SHA256 != row.SHA256
	}), nil
}
