package catalog

import (
	"context"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog/index"
)

// Beyond these limits, SelectManifests would cost about as much as the reads that it saves.
const (
	maxSelectionObjects  = 10_000
	maxSelectionPrefixes = 64
	maxSelectionEntries  = 1_000_000
)

// SelectManifests returns those of files that may have a row, live or not, at one of sortedObjects or under one of
// prefixes. It omits only a manifest that the key index describes. A manifest never changes, so a stale index can only
// make the result longer.
func (v *View) SelectManifests(ctx context.Context, files []File, sortedObjects, prefixes []address.Address) ([]File, error) {
	hasFewFiles := len(files) < minIndexedCandidates && !v.catalog.config.HasMinimalIndex
	if hasFewFiles || len(sortedObjects) > maxSelectionObjects || len(prefixes) > maxSelectionPrefixes {
		return files, nil
	}
	overlapsTarget := func(b *Bundle) bool {
		i, _ := slices.BinarySearch(sortedObjects, b.First())
		return i < len(sortedObjects) && sortedObjects[i] <= b.Last() || slices.ContainsFunc(prefixes, func(prefix address.Address) bool {
			return b.Last() >= prefix && b.First() < prefix || prefix.Contains(b.First())
		})
	}
	return v.readFromSource(ctx, func(source *viewSource) ([]File, error) {
		if source.index == nil {
			return files, nil
		}
		contents, err := source.index.loadContents(ctx, v.manifests)
		if err != nil {
			return nil, err
		}
		hasEntry, err := source.index.findBundleNumbers(ctx, sortedObjects, prefixes)
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(slices.Clone(files), func(file File) bool {
			record := contents.records[file.ID]
			if record == nil || record.bundle.ManifestBytes != file.Size {
				return false
			}
			return !overlapsTarget(record.bundle) || record.hasRows && hasEntry != nil && !hasEntry[record.number]
		}), nil
	})
}

// findBundleNumbers returns the set of the bundles that have an entry in keyTable at one of objects or under one of
// prefixes, or nil if prefixes have more than maxSelectionEntries.
func (v *indexView) findBundleNumbers(ctx context.Context, objects, prefixes []address.Address) (map[uint64]bool, error) {
	found, err := v.snapshot.Lookup(ctx, keyTable, encodeLookupPrefixes(objects))
	if err != nil {
		return nil, err
	}
	numbers := map[uint64]bool{}
	for _, entry := range slices.Concat(found...) {
		numbers[decodeEntryKey(entry.Key).bundleNumber] = true
	}
	entryCount := 0
	for _, prefix := range prefixes {
		start := encodeAddress(prefix)
		for entry, err := range v.snapshot.Scan(keyTable, start, index.PrefixEnd(start)).All(ctx) {
			if entryCount++; err != nil || entryCount > maxSelectionEntries {
				return nil, err
			}
			numbers[decodeEntryKey(entry.Key).bundleNumber] = true
		}
	}
	return numbers, nil
}
