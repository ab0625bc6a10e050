package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// ReindexResult says what Reindex changed in the table.
type ReindexResult struct {
	Written int `json:"rows_written"`
	Removed int `json:"rows_removed"`
}

// RebuildTable makes the table agree with the manifests and marks it complete. Runs may go on meanwhile.
// In an archive without a table it does nothing.
func (c *Catalog) RebuildTable(ctx context.Context) (ReindexResult, error) {
	table, err := c.openCurrentTable(ctx)
	if err != nil || table == nil {
		return ReindexResult{}, err
	}
	epoch, err := table.client.Epoch(ctx, table.partition, rand.Text())
	if err != nil {
		return ReindexResult{}, table.wrapError(err)
	}
	// Rows are read before manifests: a row's manifest was stored before it, so one that is then not listed is lost.
	rows, err := table.listRows(ctx)
	if err != nil {
		return ReindexResult{}, err
	}
	tombstones, err := c.ListTombstones(ctx)
	if err != nil {
		return ReindexResult{}, err
	}
	files, err := c.ListManifestFiles(ctx)
	if err != nil {
		return ReindexResult{}, err
	}
	bundles, err := newFooterReader(newManifestCache(c), files, tombstones).findCandidates(ctx, Filter{})
	if err != nil {
		return ReindexResult{}, err
	}
	if err := table.putRows(ctx, bundles); err != nil {
		return ReindexResult{}, err
	}
	listed := make(map[string]bool, len(bundles))
	for _, b := range bundles {
		listed[b.ID] = true
	}
	result := ReindexResult{Written: len(bundles)}
	for _, row := range slices.DeleteFunc(rows, func(b *Bundle) bool { return listed[b.ID] }) {
		// Keep the row while the bundle's file exists, so that readers report the lost manifest.
		if _, err := c.store.Head(ctx, store.Ref{Key: c.BundleKey(row)}); err == nil {
			continue
		} else if !errors.Is(err, store.ErrNotFound) {
			return result, err
		}
		if err := table.client.Delete(ctx, table.partition, row.getSortKey()); err != nil {
			return result, table.wrapError(err)
		}
		result.Removed++
	}
	return result, table.wrapError(table.client.MarkComplete(ctx, table.partition, epoch))
}

// IsTableComplete reports whether the table has a row for every bundle. It is true for an archive without a table.
func (c *Catalog) IsTableComplete(ctx context.Context) (bool, error) {
	table := c.openTable(c.descriptor.Table)
	if table == nil {
		return true, nil
	}
	header, err := table.client.Header(ctx, table.partition)
	return header.Complete, table.wrapError(err)
}

// ListTableRows returns the table's rows as they are, for checking them against the manifests.
func (c *Catalog) ListTableRows(ctx context.Context) ([]*Bundle, error) {
	table := c.openTable(c.descriptor.Table)
	if table == nil {
		return nil, nil
	}
	return table.listRows(ctx)
}

// CheckTable fails unless a table can be used. Attaching one that cannot would stop every commit.
func (c *Catalog) CheckTable(ctx context.Context, name, region string) error {
	_, err := c.config.Tables(name, region).Header(ctx, string(c.Address()))
	return err
}

// CheckTable fails unless the table that the config names, if any, can be used. There need be no archive yet.
func (config Config) CheckTable(ctx context.Context) error {
	table := config.Archive.Table
	if table == "" {
		return nil
	}
	if config.Tables == nil {
		config.Tables = newDynamoTableOpener(config.AWS)
	}
	if err := (&Catalog{config: config}).CheckTable(ctx, table, config.Archive.TableRegion); err != nil {
		return fmt.Errorf("table %s: %w; check its name and --table-region", table, err)
	}
	return nil
}
