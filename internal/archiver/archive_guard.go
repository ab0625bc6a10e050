package archiver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// tombstonesTTL is how long the batches of one bundle share a read of the tombstones.
const tombstonesTTL = 10 * time.Second

// newArchiveGuard keeps the candidates whose archived copy was erased, tombstoned or hidden since it was stored. It
// reads each bundle's tombstone file itself, because the key index is only derived data.
func (d *sourceDeleter) newArchiveGuard() guard {
	var mu sync.Mutex
	var tombstones *catalog.Tombstones
	var hasTombstoneFile map[string]*bool
	// laterView is opened at most once for each read of the tombstones, and only if needed.
	var laterView *catalog.View
	var readAt time.Time
	return func(ctx context.Context, candidates []deleteCandidate) error {
		mu.Lock()
		defer mu.Unlock()
		reads, readCtx := errgroup.WithContext(ctx)
		reads.SetLimit(maxConcurrentPageRequests)
		if time.Since(readAt) >= tombstonesTTL {
			readAt = time.Now()
			hasTombstoneFile = map[string]*bool{}
			laterView = nil
			reads.Go(func() (err error) {
				tombstones, err = d.Catalog.ReadTombstones(readCtx)
				return err
			})
		}
		for i := range candidates {
			bundleID := candidates[i].bundle.ID
			if hasTombstoneFile[bundleID] == nil {
				exists := new(false)
				hasTombstoneFile[bundleID] = exists
				reads.Go(func() (err error) {
					*exists, err = d.Catalog.HasBundleTombstone(readCtx, bundleID)
					return err
				})
			}
		}
		if err := reads.Wait(); err != nil {
			readAt = time.Time{}
			return err
		}
		for i := range candidates {
			candidate := &candidates[i]
			if *hasTombstoneFile[candidate.bundle.ID] || tombstones.IsBundleTombstoned(candidate.bundle.ID) || tombstones.IsRowErased(d.root, candidate.row) {
				candidate.result.keptReason = KeptBundleMissing
			}
		}
		if err := keepHiddenCopies(ctx, tombstones, candidates); err != nil {
			return err
		}
		filter := d.newCopyFilter(candidates)
		hasUnknown, err := d.containsUnknownBundle(ctx, tombstones.FindCommittedBundleIDs(filter))
		if err != nil || !hasUnknown {
			return err
		}
		if laterView == nil {
			if laterView, err = d.refreshView(ctx); err != nil {
				return err
			}
		}
		return d.keepConflictingCopies(ctx, laterView, filter, candidates)
	}
}

// keepHiddenCopies marks the candidates whose row has expired, and the current objects whose copy has a delete marker
// that hides their key. The next run stores them again.
func keepHiddenCopies(ctx context.Context, tombstones *catalog.Tombstones, candidates []deleteCandidate) error {
	candidatesByBundle := map[string][]*deleteCandidate{}
	for i := range candidates {
		if candidate := &candidates[i]; !candidate.isKept() {
			bundle, _ := candidate.getArchivedCopy()
			candidatesByBundle[bundle.ID] = append(candidatesByBundle[bundle.ID], candidate)
		}
	}
	return task.Each(ctx, maxConcurrentManifestReads, slices.Collect(maps.Values(candidatesByBundle)), func(ctx context.Context, group []*deleteCandidate) error {
		rows := make([]manifest.Row, len(group))
		for i, candidate := range group {
			_, row := candidate.getArchivedCopy()
			rows[i] = *row
		}
		bundle, _ := group[0].getArchivedCopy()
		liveRows, err := tombstones.FilterLiveRows(ctx, bundle, rows)
		if err != nil {
			return err
		}
		for _, candidate := range group {
			if _, row := candidate.getArchivedCopy(); len(liveRows) == 0 || liveRows[0].Key != row.Key || liveRows[0].Version != row.Version {
				candidate.result.keptReason = KeptBundleMissing
				continue
			}
			if !candidate.row.Noncurrent && liveRows[0].Marker.Hides(time.Time{}) {
				candidate.result.keptReason = KeptCopyHidden
			}
			liveRows = liveRows[1:]
		}
		return nil
	})
}

// keepConflictingCopies marks the candidates for which view returns a concurrent run's copy, with other attributes.
// The next run stores them again, after that copy. filter comes from newCopyFilter.
func (d *sourceDeleter) keepConflictingCopies(ctx context.Context, view *catalog.View, filter catalog.Filter, candidates []deleteCandidate) error {
	bundles, err := view.FindBundles(ctx, filter)
	if err != nil {
		return err
	}
	// The journal also names bundles outside filter, and some that were never committed.
	if hasUnknown, err := d.containsUnknownBundle(ctx, catalog.GetBundleIDs(bundles)); err != nil || !hasUnknown {
		return err
	}
	addresses := make([]address.Address, len(candidates))
	for i := range candidates {
		addresses[i] = d.root.Join(candidates[i].row.Key)
	}
	copiesByCandidate, err := view.Lookup(ctx, addresses)
	for i, copies := range copiesByCandidate {
		candidate := &candidates[i]
		_, row := candidate.getArchivedCopy()
		if visible := copies.FindCopyOf(&row.Object); visible != nil && !candidate.isKept() && !visible.Attributes.Matches(row.Attributes) {
			candidate.result.keptReason = KeptOtherCopyDiffers
		}
	}
	return err
}

// newCopyFilter returns the filter for the bundles that may contain another copy of one of candidates.
func (d *sourceDeleter) newCopyFilter(candidates []deleteCandidate) catalog.Filter {
	filter := catalog.Filter{From: d.root.Join(candidates[0].row.Key), Through: d.root.Join(candidates[len(candidates)-1].row.Key)}
	for i := range candidates {
		_, row := candidates[i].getArchivedCopy()
		if i == 0 || row.LastModified.Before(filter.ModifiedFrom) {
			filter.ModifiedFrom = row.LastModified
		}
		if row.LastModified.After(filter.ModifiedTo) {
			filter.ModifiedTo = row.LastModified
		}
	}
	return filter
}

// containsUnknownBundle reports whether one of ids may have a copy that this process has not taken into account: it did
// not commit that bundle, its first view lacks it, and no search for listed objects found it through the table.
func (a *Archiver) containsUnknownBundle(ctx context.Context, ids []string) (bool, error) {
	for _, id := range ids {
		_, isOwn := a.ownBundleIDs.Load(id)
		_, wasSearched := a.dedup.searchedBundleIDs.Load(id)
		if isOwn || wasSearched {
			continue
		}
		if isInView, err := a.view.HasBundle(ctx, id); !isInView {
			return true, err
		}
	}
	return false, nil
}
