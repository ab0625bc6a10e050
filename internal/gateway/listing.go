package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxPageSize is S3's limit on the entries of a page.
const maxPageSize = 1000

// entry is an object in a listing, or a common prefix, of which only Key is set.
type entry struct {
	store.Object
	isCommonPrefix bool
}

func newCommonPrefix(prefix string) entry { return entry{Key: prefix, isCommonPrefix: true} }

// listPage returns up to query.Limit entries from all served prefixes of b that overlap query.Prefix.
func (g *Gateway) listPage(ctx context.Context, b *bucket, query store.ListQuery) (entries []entry, isTruncated bool, err error) {
	prefixes := b.intersectPrefixes(query.Prefix)
	if len(prefixes) == 0 {
		return nil, false, errOutsideSources
	}
	if query.Limit == 0 {
		return nil, false, nil
	}
	lastKey := query.After
	for _, prefix := range prefixes {
		// If the delimiter occurs within the served prefix, one key shows that its common prefix exists.
		isOneEntry := query.CommonPrefix(prefix) != ""
		narrowed := store.ListQuery{Prefix: prefix, After: query.After, Delimiter: query.Delimiter, Limit: 1}
		for hasMore := true; hasMore; {
			if !isOneEntry {
				// One entry beyond the limit shows that the listing is truncated.
				narrowed.Limit = min(query.Limit-len(entries)+1, maxPageSize)
			}
			var merged []entry
			merged, narrowed.After, err = g.listMerged(ctx, b, narrowed)
			if err != nil {
				return nil, false, err
			}
			for _, listed := range merged {
				if commonPrefix := query.CommonPrefix(listed.Key); commonPrefix != "" {
					listed = newCommonPrefix(commonPrefix)
				}
				if listed.Key > lastKey {
					entries = append(entries, listed)
					lastKey = listed.Key
				}
			}
			hasMore = narrowed.After != "" && (!isOneEntry || len(merged) == 0)
			if len(entries) > query.Limit || len(entries) == maxPageSize && hasMore {
				return entries[:query.Limit], true, nil
			}
		}
	}
	return entries, false, nil
}

// intersectPrefixes returns, in order, the prefixes of the served keys that start with prefix.
func (b *bucket) intersectPrefixes(prefix string) []string {
	if b.isServed(prefix) {
		return []string{prefix}
	}
	return slices.DeleteFunc(slices.Clone(b.prefixes), func(served string) bool { return !strings.HasPrefix(served, prefix) })
}

// listMerged merges one live page with the archived entries of the same key range. next is the After of the following
// page, or "" if there is none.
func (g *Gateway) listMerged(ctx context.Context, b *bucket, query store.ListQuery) (entries []entry, next string, err error) {
	page, err := b.live.List(ctx, query)
	if err != nil {
		return nil, "", err
	}
	for _, live := range page.Objects {
		entries = append(entries, entry{Object: live})
	}
	for _, prefix := range page.Prefixes {
		entries = append(entries, newCommonPrefix(prefix))
	}
	// The refresh follows the live listing, so a key that was archived and deleted in between is in one of the two.
	archiveReader, err := g.archive.refreshReader(ctx)
	if err != nil {
		return nil, "", err
	}
	if archiveReader != nil {
		archived, err := listArchived(ctx, archiveReader, b, query, page.Next)
		if err != nil {
			return nil, "", err
		}
		entries = append(entries, archived...)
	}
	// The sort is stable, so the live entry of a key comes first and is kept.
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Key, b.Key) })
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.Key == b.Key })
	if len(entries) > query.Limit {
		return entries[:query.Limit], entries[query.Limit-1].Key, nil
	}
	return entries, page.Next, nil
}

// listArchived returns up to query.Limit+1 entries, and none after lastKey unless that is "".
func listArchived(ctx context.Context, archiveReader *reader.Reader, b *bucket, query store.ListQuery, lastKey string) ([]entry, error) {
	var entries []entry
	archiveQuery := reader.ListQuery{
		Prefix: b.getAddress(query.Prefix), After: b.getAddress(query.After), Delimiter: query.Delimiter,
		Version: reader.VersionQuery{RequireCurrent: true},
	}
	for archived, err := range archiveReader.List(ctx, archiveQuery) {
		if err != nil {
			return nil, err
		}
		listed := newCommonPrefix(archived.CommonPrefix.Key())
		if archived.CommonPrefix == "" {
			listed = entry{Object: archived.Copy.Object}
			listed.StorageClass = getVisibleClass(listed.StorageClass, archiveReader.Catalog().GetWrittenClass(archived.Copy.Bundle), store.Online)
		}
		if lastKey != "" && listed.Key > lastKey {
			break
		}
		entries = append(entries, listed)
		if len(entries) > query.Limit {
			break
		}
	}
	return entries, nil
}
