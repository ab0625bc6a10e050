package retention

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// errExpiryPostponed postpones an expiry to the next prune.
var errExpiryPostponed = errors.New("a repack or a new legal hold postpones the expiry")

// findOlderBundles returns the bundles of index that are still live and may contain an older version of one of b's keys.
// That includes bundles which are due: their expiry can fail or be postponed.
func (e *Expirer) findOlderBundles(b *catalog.Bundle, index *gc.RangeIndex) (olderBundles []*catalog.Bundle) {
	for other := range index.FindOverlapping(b) {
		// A noncurrent version is ordered by its modified time, and any other by the time of its read.
		mayBeOlder := !other.FirstArchivedAt().After(b.ArchivedAt) || !other.ModifiedFrom.After(b.ModifiedTo)
		if mayBeOlder && other.ID != b.ID && e.session.IsLive(other.ID) {
			olderBundles = append(olderBundles, other)
		}
	}
	return olderBundles
}

// markOlderVersions gives a delete marker to each version that is older than an expiring one among rows, so that it does not
// become its key's current version. rows are of b, sorted by key, and have all of b's versions of their keys.
func (e *Expirer) markOlderVersions(ctx context.Context, b *catalog.Bundle, rows []manifest.Row, isExpiring func(*manifest.Row) bool, olderBundles []*catalog.Bundle) error {
	copies := map[address.Address][]catalog.Copy{}
	var expiring []address.Address
	for i := range rows {
		at := b.Root.Join(rows[i].Key)
		copies[at] = append(copies[at], catalog.Copy{Row: rows[i], Bundle: b})
		if isExpiring(&rows[i]) {
			expiring = append(expiring, at)
		}
	}
	expiring = slices.Compact(expiring)
	olderCopies, err := e.session.View.LookupInBundles(ctx, olderBundles, expiring)
	if err != nil {
		return err
	}
	marked := map[*catalog.Bundle][]manifest.Row{}
	for i, at := range expiring {
		var supersededAt time.Time
		for _, c := range catalog.NewVersions(append(copies[at], olderCopies[i]...)) {
			if c.Bundle == b && isExpiring(&c.Row) {
				supersededAt = c.GetExistenceTime()
				continue
			}
			if supersededAt.IsZero() {
				continue
			}
			// A successor can have the earlier modified time. A read as of this copy's own must still return it.
			since := gc.MaxTime(supersededAt, c.LastModified.Truncate(time.Second).Add(time.Second))
			if !c.Marker.Hides(time.Time{}) || !c.Marker.Hides(since) {
				c.Marker = &manifest.DeleteMarker{Since: since, Reason: manifest.SuccessorExpired}
				marked[c.Bundle] = append(marked[c.Bundle], c.Row)
			}
		}
	}
	for target, rows := range marked {
		if err := e.writeMarkers(ctx, target, rows); err != nil {
			return err
		}
	}
	return nil
}

// writeMarkers stores delete markers for rows of b. It takes b's repack lease, because a repack carries over only the
// markers that exist when it starts.
func (e *Expirer) writeMarkers(ctx context.Context, b *catalog.Bundle, rows []manifest.Row) error {
	if e.session.DryRun {
		return nil
	}
	if err := e.session.BeforeDelete(ctx); err != nil {
		return err
	}
	e.markerMutex.Lock()
	defer e.markerMutex.Unlock()
	release, err := e.session.AcquireLeases(ctx, b)
	if errors.Is(err, lease.ErrHeld) {
		return errExpiryPostponed
	}
	if err != nil {
		return err
	}
	defer release()
	tombstones, err := e.session.Catalog.ReadBundleTombstones(ctx, b.ID)
	if err != nil || tombstones.IsBundleTombstoned(b.ID) {
		return cmp.Or(err, errExpiryPostponed)
	}
	return e.session.Catalog.WriteDeleteMarkers(ctx, b.ID, rows)
}
