package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// minMergedMarkerFiles is the number of small files of restore markers at which they are merged.
	minMergedMarkerFiles = 16
	// A merge reads about mergedMarkerFileBytes. A file of half that size is not merged again.
	mergedMarkerFileBytes = 1 << 20
)

// CompactRestoreMarkers deletes the markers that ended more than RestoreMarkerRetention before now, and merges the small
// files of the others. It writes before it deletes: an interruption leaves only duplicate markers.
func (c *Catalog) CompactRestoreMarkers(ctx context.Context, now time.Time) error {
	files, err := collectAll(c.State().List(ctx, layout.RestoreMarkers))
	if err != nil {
		return err
	}
	cutoff := now.Add(-RestoreMarkerRetention)
	expiredCount, _ := slices.BinarySearchFunc(files, layout.RestoreMarkers+FormatIDTime(cutoff), func(file store.Object, name string) int {
		return cmp.Compare(file.Key, name)
	})
	// A reader of format 1 would ignore the batches of a merged file.
	if err := c.removeStateFiles(ctx, files[:expiredCount]); err != nil || !c.hasCurrentFormat() {
		return err
	}
	small := slices.DeleteFunc(files[expiredCount:], func(file store.Object) bool { return file.Size >= mergedMarkerFileBytes/2 })
	// Markers of one period share a file, which a run can then skip by its name.
	slices.SortFunc(small, func(a, b store.Object) int {
		firstOfA, _ := getMarkerPeriod(a)
		firstOfB, _ := getMarkerPeriod(b)
		return firstOfA.Compare(firstOfB)
	})
	for len(small) >= minMergedMarkerFiles {
		inputCount := 0
		for byteCount := int64(0); inputCount < len(small) && byteCount < mergedMarkerFileBytes; inputCount++ {
			byteCount += small[inputCount].Size
		}
		if err := c.mergeRestoreMarkers(ctx, small[:inputCount], cutoff); err != nil {
			return err
		}
		small = small[inputCount:]
	}
	return nil
}

// mergeRestoreMarkers replaces inputs with one file of their batches that end at or after cutoff.
func (c *Catalog) mergeRestoreMarkers(ctx context.Context, inputs []store.Object, cutoff time.Time) error {
	batchesByInput := make([][]restoreMarkerBatch, len(inputs))
	err := task.EachIndexed(ctx, maxConcurrentGroupReads, inputs, func(ctx context.Context, i int, file store.Object) (err error) {
		batchesByInput[i], err = readMarkerBatches(ctx, c.State(), file)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil // Another process is merging them.
	}
	if err != nil {
		return err
	}
	batches := slices.DeleteFunc(slices.Concat(batchesByInput...), func(batch restoreMarkerBatch) bool { return batch.Until.Before(cutoff) })
	compareBatches := func(a, b restoreMarkerBatch) int {
		return cmp.Or(a.Since.Compare(b.Since), a.Until.Compare(b.Until), bytes.Compare(a.Entries, b.Entries))
	}
	slices.SortFunc(batches, compareBatches)
	batches = slices.CompactFunc(batches, func(a, b restoreMarkerBatch) bool { return compareBatches(a, b) == 0 })
	if len(batches) > 0 {
		// The name sorts after those of the inputs, so a listing that misses a deleted input has the merged file.
		lastInput := slices.MaxFunc(inputs, func(a, b store.Object) int { return cmp.Compare(a.Key, b.Key) })
		lastUntil, err := time.Parse(idTimeLayout, strings.Split(strings.TrimPrefix(lastInput.Key, layout.RestoreMarkers), "-")[0])
		if err != nil {
			return fmt.Errorf("%s is not a file of restore markers: remove it", c.formatAddress(layout.State+lastInput.Key))
		}
		name := fmt.Sprintf("%s%s.%s.%s.json", layout.RestoreMarkers, NewID(lastUntil.Add(time.Second)),
			FormatIDTime(batches[0].Since), FormatIDTime(batches[len(batches)-1].Since.Add(time.Second)))
		if err := c.State().WriteJSON(ctx, name, restoreMarkerFile{Batches: batches}); err != nil {
			return err
		}
	}
	return c.removeStateFiles(ctx, inputs)
}

// getMarkerPeriod returns bounds of the Since of a file's markers: the two times in a merged file's name, or else the
// time at which the file was written.
func getMarkerPeriod(file store.Object) (first, last time.Time) {
	if parts := strings.Split(file.Key, "."); len(parts) == 4 {
		first, firstErr := time.Parse(idTimeLayout, parts[1])
		last, lastErr := time.Parse(idTimeLayout, parts[2])
		if firstErr == nil && lastErr == nil {
			return first, last
		}
	}
	return file.LastModified, file.LastModified
}

func (c *Catalog) removeStateFiles(ctx context.Context, files []store.Object) error {
	return task.Each(ctx, maxConcurrentGroupReads, files, func(ctx context.Context, file store.Object) error {
		return c.State().Remove(ctx, file.Key)
	})
}
