package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// ErrUnverified means that a purge guard cannot prove that deleting a bundle loses nothing.
var ErrUnverified = errors.New("it is not purged")

// PurgeFunc purges the abandoned bundle id. isResolved means that its pending record can be removed.
type PurgeFunc func(ctx context.Context, id string) (isResolved bool, err error)

// GetBundleKeys returns the keys in Store that the file of bundle id has in each of formats.
func (c *Catalog) GetBundleKeys(id string, formats ...policy.Format) []string {
	keys := make([]string, len(formats))
	for i, format := range formats {
		keys[i] = c.prefix + getBundleName(id, format)
	}
	return keys
}

// FormatTombstoneAddress returns the address of the tombstone of bundle id, for a message.
func (c *Catalog) FormatTombstoneAddress(id string) string {
	return c.formatAddress(getBundleTombstoneName(id))
}

// ReadUncommittedRecord returns the format in the pending record of bundle id, and the time of its last write. The
// format is empty if there is no record, or if it is marked as committed.
func (c *Catalog) ReadUncommittedRecord(ctx context.Context, id string) (_ policy.Format, writtenAt time.Time, _ error) {
	record, revision, err := c.State().ReadJSON[pendingRecord](ctx, getPendingName(id))
	if errors.Is(err, store.ErrNotFound) {
		return "", time.Time{}, nil
	}
	if err != nil || record.Committed {
		return "", time.Time{}, err
	}
	return record.Format, revision.WrittenAt, nil
}

// HasTableRow reports whether the archive has a table, and that table has a row for bundle id.
func (c *Catalog) HasTableRow(ctx context.Context, id string) (bool, error) {
	table := c.openTable(c.descriptor.Table)
	if table == nil {
		return false, nil
	}
	row, err := table.findRow(ctx, id)
	if errors.Is(err, ErrNoTable) {
		return false, nil
	}
	return row != nil, err
}

// VisitRowGroups calls visit with each row group of b's manifest. Tombstones are not applied.
func (c *Catalog) VisitRowGroups(ctx context.Context, b *Bundle, visit func([]manifest.Row) error) error {
	file, err := c.OpenManifest(ctx, b.ID, b.ManifestBytes)
	if err != nil {
		return err
	}
	return file.VisitRows(ctx, visit)
}

// DeleteBundleMetadata deletes the table row, manifest, pending record and tombstones of bundle id, whose file is
// deleted. The bundle tombstone is last, so that an interrupted purge is repeated. b is nil without a readable manifest.
// Only gc.Purger may call it.
func (c *Catalog) DeleteBundleMetadata(ctx context.Context, id string, b *Bundle) error {
	if err := c.UpgradeFormat(ctx); err != nil {
		return err
	}
	if err := c.announceChange(ctx, change{kind: purgeChange, name: id}); err != nil {
		return err
	}
	if err := c.deleteTableRow(ctx, id, b); err != nil {
		return err
	}
	// A manifest that reads as absent may still have old versions.
	for _, key := range []string{c.ManifestKey(id), c.getPendingKey(id)} {
		if err := c.store.Remove(ctx, key); err != nil {
			return err
		}
	}
	if err := c.DeleteRowTombstones(ctx, id); err != nil {
		return err
	}
	if err := c.store.Remove(ctx, c.getBundleTombstoneKey(id)); err != nil {
		return err
	}
	c.updateIndexIfDue(ctx)
	return nil
}

// DeleteRowTombstones deletes the row tombstones and delete markers of bundle id, whose file is deleted.
func (c *Catalog) DeleteRowTombstones(ctx context.Context, id string) error {
	for _, prefix := range []string{layout.RowTombstones, layout.DeleteMarkers} {
		// An interrupted Remove leaves a noncurrent version, which contains keys.
		var removedKey string
		for file, err := range c.getDirectory().List(ctx, store.ListQuery{Prefix: layout.Tombstones + prefix + id, Versions: true}) {
			if err == nil && file.Key != removedKey {
				removedKey = file.Key
				err = c.store.Remove(ctx, c.prefix+file.Key)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteTableRow removes a bundle's row from the table. If b is nil, it finds the row by id.
func (c *Catalog) deleteTableRow(ctx context.Context, id string, b *Bundle) error {
	table, err := c.openCurrentTable(ctx)
	if err != nil || table == nil {
		return err
	}
	if b == nil {
		if b, err = table.findRow(ctx, id); b == nil {
			return err
		}
	}
	return table.wrapError(table.client.Delete(ctx, table.partition, b.getSortKey()))
}

// findRow returns the row of a bundle, or nil.
func (table *tablePartition) findRow(ctx context.Context, id string) (*Bundle, error) {
	rows, err := table.listRows(ctx)
	if i := slices.IndexFunc(rows, func(row *Bundle) bool { return row.ID == id }); i >= 0 && err == nil {
		return rows[i], nil
	}
	return nil, err
}
