package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// maxMarkAttempts bounds how often RecordDeletes follows copies that a repack moves to another bundle.
const maxMarkAttempts = 5

// OwnerDelete says that the owner of a key deleted it at a time, by the source's clock.
type OwnerDelete struct {
	Address   address.Address
	DeletedAt time.Time
	// Reason defaults to manifest.KeyDeleted.
	Reason manifest.MarkerReason
}

// RecordDeletes writes a delete marker for each archived copy that was observed no later than its key's delete, and
// returns the number of deletes that needed one. It destroys nothing, and repeating it writes nothing.
func (c *Catalog) RecordDeletes(ctx context.Context, deletes []OwnerDelete) (int, error) {
	deletes = slices.SortedFunc(slices.Values(deletes), func(a, b OwnerDelete) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), a.DeletedAt.Compare(b.DeletedAt))
	})
	addresses := make([]address.Address, len(deletes))
	for i := range deletes {
		addresses[i] = deletes[i].Address
	}
	addresses = slices.Compact(addresses)
	isRecorded := map[int]bool{}
	for range maxMarkAttempts {
		view, err := c.OpenView(ctx)
		if err != nil {
			return 0, err
		}
		found, err := view.Lookup(ctx, addresses)
		if err != nil {
			return 0, err
		}
		rowsByBundle := map[string][]manifest.Row{}
		for i, ownerDelete := range deletes {
			addressIndex, _ := slices.BinarySearch(addresses, ownerDelete.Address)
			for n := range found[addressIndex] {
				if archived := &found[addressIndex][n]; markDeleted(&archived.Row, ownerDelete) {
					rowsByBundle[archived.Bundle.ID] = append(rowsByBundle[archived.Bundle.ID], archived.Row)
					isRecorded[i] = true
				}
			}
		}
		if len(rowsByBundle) == 0 {
			return len(isRecorded), nil
		}
		err = task.Each(ctx, maxConcurrentGroupReads, slices.Collect(maps.Keys(rowsByBundle)), func(ctx context.Context, id string) error {
			return c.WriteDeleteMarkers(ctx, id, rowsByBundle[id])
		})
		if err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("record deletes in %s: new copies appeared in each of %d attempts; try again", c.Address().Printable(), maxMarkAttempts)
}

// markDeleted sets row.Marker for ownerDelete, and reports whether that changed what the marker hides.
func markDeleted(row *manifest.Row, ownerDelete OwnerDelete) bool {
	deletedAt := ownerDelete.DeletedAt
	merged := row.Marker.Merge(manifest.DeleteMarker{Since: deletedAt.UTC(), Reason: cmp.Or(ownerDelete.Reason, manifest.KeyDeleted)})
	if row.ObservedAt.After(deletedAt) || row.Marker.Hides(time.Time{}) == merged.Hides(time.Time{}) && row.Marker.Hides(deletedAt) {
		return false
	}
	row.Marker = merged
	return true
}
