package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// maxClockSkew is the largest difference that is assumed between the clocks of two stores.
const maxClockSkew = time.Hour

// listingView reads an archive that has no usable key index. Its cost grows with the archive's history.
type listingView struct {
	tombstones *Tombstones
	// Either table or footers is set.
	table   *tableReader
	footers *footerReader
	// pendingBundles are committed and still have a pending record, so they may have no row in the table.
	pendingBundles []*Bundle
	// size measures all manifests and tombstones. It is nil if the manifests were not listed.
	size *backlogSize
}

// openListingView returns a view of the archive that does not use the key index. It reuses the footers that previous, which
// may be nil, has read.
func (c *Catalog) openListingView(ctx context.Context, manifests *manifestCache, previous *listingView) (*listingView, error) {
	v := &listingView{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		v.tombstones, err = c.ListTombstones(groupCtx)
		return err
	})
	table := c.openTable(c.descriptor.Table)
	var header TableHeader
	if table != nil {
		group.Go(func() (err error) {
			// Read pending records before the header: a commit adds its node's depth before it deletes its record.
			if v.pendingBundles, err = c.listPendingCommitted(groupCtx); err != nil {
				return err
			}
			if header, err = table.client.Header(groupCtx, table.partition); err != nil && !errors.Is(err, ErrNoTable) {
				return table.wrapError(err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if header.Complete {
		v.table = newTableReader(table, header)
		return v, nil
	}
	// Manifests are listed after tombstones, so that the replacement of each tombstoned bundle is listed.
	files, err := c.ListManifestFiles(ctx)
	if err != nil {
		return nil, err
	}
	size := v.tombstones.listedSize
	for _, file := range files {
		size.addFile(file.Size)
	}
	v.size = &size
	v.footers = newFooterReader(manifests, files, v.tombstones)
	if previous != nil && previous.footers != nil {
		previous.footers.mu.Lock()
		defer previous.footers.mu.Unlock()
		v.footers.bundles = maps.Clone(previous.footers.bundles)
	}
	return v, nil
}

// findBundles returns the live bundles that may match filter, sorted by first address.
func (v *listingView) findBundles(ctx context.Context, filter Filter) (bundles []*Bundle, err error) {
	if v.table != nil {
		bundles, err = v.table.findCandidates(ctx, filter)
	} else {
		bundles, err = v.footers.findCandidates(ctx, filter)
	}
	if err != nil {
		return nil, err
	}
	return sortBundles(slices.DeleteFunc(append(bundles, v.pendingBundles...), func(b *Bundle) bool {
		return !filter.mayMatch(b) || v.tombstones.IsBundleTombstoned(b.ID)
	})), nil
}

// footerReader finds bundles by reading the footer of each manifest at most once.
type footerReader struct {
	manifests *manifestCache
	// files are in the order of their listing, which is that of their IDs.
	files []File

	mu sync.Mutex
	// bundles has the footers that have been read.
	bundles map[manifestID]*Bundle
}

// newFooterReader returns a reader of those manifest files whose bundles have no tombstone. It filters files in place.
func newFooterReader(manifests *manifestCache, files []File, tombstones *Tombstones) *footerReader {
	files = slices.DeleteFunc(files, func(file File) bool { return tombstones.IsBundleTombstoned(file.ID) })
	return &footerReader{manifests: manifests, files: files, bundles: map[manifestID]*Bundle{}}
}

func (f *footerReader) hasManifest(id string) bool {
	_, isListed := slices.BinarySearchFunc(f.files, id, func(file File, id string) int { return strings.Compare(file.ID, id) })
	return isListed
}

// findCandidates returns the bundles that may match filter, and first reads the manifest footers that it needs and lacks.
func (f *footerReader) findCandidates(ctx context.Context, filter Filter) ([]*Bundle, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A manifest cannot list an object that was modified after it was written.
	oldest := filter.ModifiedFrom.Add(-maxClockSkew)
	var unread []*Bundle
	for _, file := range f.files {
		if f.bundles[manifestID{file.ID, file.Size}] == nil && !file.LastModified.Before(oldest) {
			b := &Bundle{ManifestBytes: file.Size}
			b.ID = file.ID
			unread = append(unread, b)
		}
	}
	err := task.Each(ctx, maxConcurrentSmallReads, unread, func(ctx context.Context, b *Bundle) error {
		file, err := f.manifests.openFile(ctx, b)
		if err == nil {
			b.Summary = file.Summary
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, b := range unread {
		f.bundles[manifestID{b.ID, b.ManifestBytes}] = b
	}
	var found []*Bundle
	for _, file := range f.files {
		if b := f.bundles[manifestID{file.ID, file.Size}]; b != nil && filter.mayMatch(b) {
			found = append(found, b)
		}
	}
	return found, nil
}
