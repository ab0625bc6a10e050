package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// minMergedFileCount is the number of a bundle's mergeable row tombstone files at which they are merged.
	minMergedFileCount = 4
	// minMergedFileAge keeps a merge from deleting a file that a reader is about to find through the journal.
	minMergedFileAge = maxJournalEntryAge + 24*time.Hour
)

// MergeRowTombstones replaces a bundle's small, old row tombstone files with one that has all their lines, so that daily
// expiry leaves a bounded number of files. It writes before it deletes: an interruption leaves only duplicate lines.
// tombstones is an earlier snapshot, which saves the listing for a bundle with few files.
func (c *Catalog) MergeRowTombstones(ctx context.Context, tombstones *Tombstones, bundleID string) error {
	if tombstones.CountRowTombstoneFiles(bundleID) < minMergedFileCount {
		return nil
	}
	now, err := c.store.Now(ctx)
	if err != nil {
		return err
	}
	files, err := c.listBundleTombstoneFiles(ctx, bundleID, rowTombstoneChange)
	if err != nil {
		return err
	}
	slices.SortFunc(files, func(a, b change) int { return cmp.Compare(a.byteCount, b.byteCount) })
	var inputs []change
	var byteCount int64
	for _, file := range files {
		if now.Sub(file.entry.WrittenAt) > minMergedFileAge && byteCount+file.byteCount <= 2*tombstoneFileBytes {
			inputs = append(inputs, file)
			byteCount += file.byteCount
		}
	}
	if len(inputs) < minMergedFileCount {
		return nil
	}
	lines := map[RowTombstone]bool{}
	for _, file := range inputs {
		_, err := c.visitTombstoneLines(ctx, file.getTombstoneFile(), func(line RowTombstone) { lines[line] = true })
		if errors.Is(err, store.ErrNotFound) {
			return nil // Another process has merged it.
		}
		if err != nil {
			return err
		}
	}
	if err := c.writeTombstones(ctx, rowTombstoneChange, bundleID+"."+NewID(now), slices.Collect(maps.Keys(lines))); err != nil {
		return err
	}
	return task.Each(ctx, maxConcurrentGroupReads, inputs, func(ctx context.Context, file change) error {
		return c.store.Discard(ctx, c.prefix+layout.Tombstones+file.getTombstoneFile())
	})
}
