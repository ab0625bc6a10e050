package gc

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
)

// copyNewMarkers gives successor the delete markers of old that it lacks. A repack reads the markers before it commits,
// and Catalog.RecordDeletes takes no lease, so this must run between the commit and old's tombstone.
func (s *Session) copyNewMarkers(ctx context.Context, old, successor *catalog.Bundle) error {
	type rowID struct{ key, version string }
	markers := map[rowID]manifest.DeleteMarker{}
	err := s.visitCurrentRows(ctx, old, func(row *manifest.Row) {
		if row.Marker != nil {
			markers[rowID{row.Key, row.Version}] = *row.Marker
		}
	})
	if err != nil || len(markers) == 0 {
		return err
	}
	var changed []manifest.Row
	err = s.visitCurrentRows(ctx, successor, func(row *manifest.Row) {
		marker, isMarked := markers[rowID{row.Key, row.Version}]
		if !isMarked {
			return
		}
		if merged := row.Marker.Merge(marker); row.Marker == nil || *merged != *row.Marker {
			changed = append(changed, manifest.Row{Object: row.Object, Marker: merged})
		}
	})
	if err != nil {
		return err
	}
	return s.Catalog.WriteDeleteMarkers(ctx, successor.ID, changed)
}

// visitCurrentRows reads b's tombstones and delete markers again, and calls visit with each visible row.
func (s *Session) visitCurrentRows(ctx context.Context, b *catalog.Bundle, visit func(*manifest.Row)) error {
	tombstones, err := s.Catalog.ReadBundleTombstones(ctx, b.ID)
	if err != nil {
		return err
	}
	return s.VisitLiveRows(ctx, tombstones, b, func(rows []manifest.Row) error {
		for i := range rows {
			visit(&rows[i])
		}
		return nil
	})
}
