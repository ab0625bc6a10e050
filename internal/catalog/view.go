package catalog

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog/index"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
)

// View reads an archive. It shows at least what was committed before it was opened, less what was tombstoned by then.
// It writes nothing, and is safe for concurrent use.
type View struct {
	catalog   *Catalog
	manifests *manifestCache
	// source is replaced when a segment of the key index turns out to be deleted or corrupt.
	source        atomic.Pointer[viewSource]
	recoveryMutex sync.Mutex
}

// viewSource has either a valid snapshot of the key index or a listing of the archive's files.
type viewSource struct {
	index   *indexView
	listing *listingView
	rowSets *rowTombstoneCache
	// lastChangeTime is the LastWrittenAt of the snapshot, which a listing has too.
	lastChangeTime time.Time
}

// Filter selects the bundles that may contain an object within its bounds, which are inclusive. A zero value is no bound.
type Filter struct {
	From, Through            address.Address
	ModifiedFrom, ModifiedTo time.Time
}

// NewPrefixFilter returns the filter for the addresses that start with prefix.
func NewPrefixFilter(prefix address.Address) Filter {
	return Filter{From: prefix, Through: prefix + "\xff"} // No UTF-8 text contains that byte.
}

// mayMatch reports whether the addresses and the modified times of b overlap the filter's bounds.
func (f Filter) mayMatch(b *Bundle) bool {
	return !b.ModifiedTo.Before(f.ModifiedFrom) && (f.ModifiedTo.IsZero() || !b.ModifiedFrom.After(f.ModifiedTo)) &&
		b.Last() >= f.From && (f.Through == "" || b.First() <= f.Through)
}

func (f Filter) selectBundles(bundles []*Bundle) []*Bundle {
	var selected []*Bundle
	for _, b := range bundles {
		if f.mayMatch(b) {
			selected = append(selected, b)
		}
	}
	return selected
}

// compareBundles orders bundles by first address, then by ID.
func compareBundles(a, b *Bundle) int {
	if a.Root == b.Root { // This case avoids the allocations of First.
		return cmp.Or(strings.Compare(a.FirstKey, b.FirstKey), strings.Compare(a.ID, b.ID))
	}
	return cmp.Or(cmp.Compare(a.First(), b.First()), strings.Compare(a.ID, b.ID))
}

// sortBundles sorts by first address and removes duplicates, in place.
func sortBundles(bundles []*Bundle) []*Bundle {
	slices.SortFunc(bundles, compareBundles)
	return slices.CompactFunc(bundles, func(a, b *Bundle) bool { return a.ID == b.ID })
}

// OpenView returns a view of the archive as it is now. Without a valid key index, it lists the tombstones, and finds
// bundles through the DynamoDB table or, if that is missing or incomplete, the manifests' footers.
func (c *Catalog) OpenView(ctx context.Context) (*View, error) {
	return c.openView(ctx, newManifestCache(c), nil)
}

// Refresh is OpenView, and reuses what v has read. If the key index is valid and unchanged, it costs one listing.
func (v *View) Refresh(ctx context.Context) (*View, error) {
	return v.catalog.openView(ctx, v.manifests, v.source.Load())
}

// openView returns a current view that uses manifests and reuses what previous, which may be nil, has read.
func (c *Catalog) openView(ctx context.Context, manifests *manifestCache, previous *viewSource) (*View, error) {
	source, err := c.openSource(ctx, manifests, previous)
	if err != nil {
		return nil, err
	}
	v := &View{catalog: c, manifests: manifests}
	v.source.Store(source)
	return v, nil
}

// openSource returns the current key index or, if that is not usable, a listing, and reuses what previous has read.
// A listing also sets the size of the backlog.
func (c *Catalog) openSource(ctx context.Context, manifests *manifestCache, previous *viewSource) (*viewSource, error) {
	current, err := c.loadIndexView(ctx)
	switch {
	case err != nil:
		return nil, err
	case !c.isIndexUsable(current):
		var previousListing *listingView
		if previous != nil {
			previousListing = previous.listing
		}
		listing, err := c.openListingView(ctx, manifests, previousListing)
		if err == nil && listing.size != nil && !current.snapshot.IsValid {
			// The journal is longer than the listing once files have been purged.
			c.backlog.setSize(backlogSize{max(listing.size.fileCount, len(current.changes)), listing.size.byteCount})
		}
		return &viewSource{listing: listing, lastChangeTime: current.snapshot.LastWrittenAt}, err
	case previous != nil && previous.index == current:
		return previous, nil
	}
	return &viewSource{index: current, rowSets: newRowTombstoneCache(), lastChangeTime: current.snapshot.LastWrittenAt}, nil
}

// isIndexUsable reports whether the snapshot of view is valid and its generation is not known to be unreadable.
func (c *Catalog) isIndexUsable(view *indexView) bool {
	return view.snapshot.IsValid && c.unreadableGeneration.Load() != view.snapshot.Generation()
}

// reportUnreadable checks whether a commit explains a missing segment. If none does, it stops this process from using
// that generation of the index, and makes its next update a rebuild.
func (c *Catalog) reportUnreadable(ctx context.Context, failed *indexView, cause error) error {
	current, err := c.loadIndexView(ctx)
	if err == nil && current.snapshot.Generation() == failed.snapshot.Generation() {
		hclog.FromContext(ctx).Warn("reading manifests instead of the key index; `archiver reindex` rebuilds it", "error", cause)
		c.unreadableGeneration.Store(failed.snapshot.Generation())
	}
	return err
}

// readFromSource calls read, and again with a newer source for as long as it fails with index.ErrUnreadable.
func (v *View) readFromSource[T any](ctx context.Context, read func(*viewSource) (T, error)) (T, error) {
	for {
		source := v.source.Load()
		result, err := read(source)
		if !errors.Is(err, index.ErrUnreadable) || source.index == nil {
			return result, err
		}
		if err := v.replaceSource(ctx, source, err); err != nil {
			return result, err
		}
	}
}

// replaceSource opens a new source after failed gave the error cause, unless another call already has. That is a newer
// generation of the key index or, if there is none, a listing.
func (v *View) replaceSource(ctx context.Context, failed *viewSource, cause error) error {
	v.recoveryMutex.Lock()
	defer v.recoveryMutex.Unlock()
	if v.source.Load() != failed {
		return nil
	}
	if err := v.catalog.reportUnreadable(ctx, failed.index, cause); err != nil {
		return err
	}
	source, err := v.catalog.openSource(ctx, v.manifests, nil)
	if err == nil {
		v.source.Store(source)
	}
	return err
}

// loadTombstones returns tombstones that are complete for addresses, or for all addresses if that is nil.
func (v *View) loadTombstones(ctx context.Context, source *viewSource, addresses []address.Address) (*Tombstones, error) {
	if source.index == nil {
		return source.listing.tombstones, nil
	}
	return source.index.loadTombstones(ctx, addresses, v.manifests, source.rowSets)
}

// LoadTombstones returns the view's tombstones.
func (v *View) LoadTombstones(ctx context.Context) (*Tombstones, error) {
	return v.readFromSource(ctx, func(source *viewSource) (*Tombstones, error) {
		if source.index == nil {
			return source.listing.tombstones, nil
		}
		return source.index.loadAllTombstones(ctx, v.manifests, source.rowSets)
	})
}

// FindBundles returns the live bundles that may match filter, sorted by their first address.
func (v *View) FindBundles(ctx context.Context, filter Filter) ([]*Bundle, error) {
	return v.readFromSource(ctx, func(source *viewSource) ([]*Bundle, error) {
		if source.index == nil {
			return source.listing.findBundles(ctx, filter)
		}
		contents, err := source.index.loadContents(ctx, v.manifests)
		if err != nil {
			return nil, err
		}
		return filter.selectBundles(contents.bundles), nil
	})
}

// HasBundle reports whether the bundle id was live when v was opened. It is false if v finds bundles through the table,
// which also returns later ones. It makes no request once v's tombstones are loaded.
func (v *View) HasBundle(ctx context.Context, id string) (bool, error) {
	return v.readFromSource(ctx, func(source *viewSource) (bool, error) {
		if source.index == nil {
			return source.listing.footers != nil && source.listing.footers.hasManifest(id), nil
		}
		contents, err := source.index.loadContents(ctx, v.manifests)
		return err == nil && contents.records[id] != nil, err
	})
}

// GetLastChangeTime returns a time of the store's clock that is not before the second of any commit that preceded v.
// It makes no request.
func (v *View) GetLastChangeTime() time.Time { return v.source.Load().lastChangeTime }

// findManifestBundles is FindBundles without the bundles whose rows are in the key index. tombstones is from source.
func (s *viewSource) findManifestBundles(ctx context.Context, tombstones *Tombstones, filter Filter) ([]*Bundle, error) {
	if s.index == nil {
		return s.listing.findBundles(ctx, filter)
	}
	return filter.selectBundles(tombstones.contents.manifestBundles), nil
}

// ReadRows yields the rows of a bundle's manifest in key order, without the erased and the expired ones.
func (v *View) ReadRows(ctx context.Context, b *Bundle) iter.Seq2[manifest.Row, error] {
	return func(yield func(manifest.Row, error) bool) {
		groups, err := v.ListRowGroups(ctx, b)
		for groupIndex := 0; err == nil && groupIndex < len(groups); groupIndex++ {
			var rows []manifest.Row
			rows, err = v.ReadRowGroup(ctx, b, groupIndex)
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(manifest.Row{}, err)
		}
	}
}

// OpenManifest is Catalog.OpenManifest through the view's cache.
func (v *View) OpenManifest(ctx context.Context, listed File) (*manifest.File, error) {
	return v.manifests.openFile(ctx, &Bundle{ID: listed.ID, ManifestBytes: listed.Size})
}

// ListRowGroups returns the key range of each row group in the manifest of b.
func (v *View) ListRowGroups(ctx context.Context, b *Bundle) ([]manifest.Group, error) {
	file, err := v.manifests.openFile(ctx, b)
	if err != nil {
		return nil, err
	}
	return file.Groups(), nil
}

// ReadRowGroup returns the rows of one row group of b that are neither erased nor expired.
func (v *View) ReadRowGroup(ctx context.Context, b *Bundle, groupIndex int) ([]manifest.Row, error) {
	tombstones, err := v.loadRowFilter(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := v.manifests.readGroup(ctx, b, groupIndex)
	if err != nil {
		return nil, err
	}
	return tombstones.FilterLiveRows(ctx, b, rows)
}

// loadRowFilter is LoadTombstones without the cost of setting the exported fields.
func (v *View) loadRowFilter(ctx context.Context) (*Tombstones, error) {
	return v.readFromSource(ctx, func(source *viewSource) (*Tombstones, error) { return v.loadTombstones(ctx, source, nil) })
}

// EnsureTableRow writes the DynamoDB row of a bundle whose commit may have stopped before that step.
func (v *View) EnsureTableRow(ctx context.Context, b *Bundle) error {
	c := v.catalog
	if listing := v.source.Load().listing; listing != nil {
		if !slices.ContainsFunc(listing.pendingBundles, func(pending *Bundle) bool { return pending.ID == b.ID }) {
			return nil
		}
		return c.addToTable(ctx, b)
	}
	if c.TableName() == "" {
		return nil
	}
	if isPending, err := c.objectExists(ctx, c.getPendingKey(b.ID)); !isPending {
		return err
	}
	return c.addToTable(ctx, b)
}
