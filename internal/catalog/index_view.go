package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog/index"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// A larger erasureTable is not loaded whole for a lookup of at most maxErasureProbes addresses.
	maxPreloadedErasureBytes = 128 << 10
	maxErasureProbes         = 64
	// maxPreloadAge is how long after Open a preloaded snapshot counts as current.
	maxPreloadAge = time.Second
)

// memo caches the latest result of a function, under a key that identifies its input. Errors are not cached.
type memo[T any] struct {
	mu    sync.Mutex
	key   string
	value *T
}

func (m *memo[T]) getOrLoad(key string, load func() (*T, error)) (*T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value == nil || m.key != key {
		value, err := load()
		if err != nil {
			return nil, err
		}
		m.key, m.value = key, value
	}
	return m.value, nil
}

// indexCache keeps what successive views of one archive can share. Everything in it derives from immutable objects.
type indexCache struct {
	inventory memo[inventory]
	erasures  memo[erasureSet]

	mu     sync.Mutex
	latest *indexView
	// preloadedAt is when Open loaded latest. It is zero once a view has used that, or a change was announced.
	preloadedAt time.Time
	// changes has the applied changes of the journal, by entry name.
	changes map[string]*loadedChange
}

// loadedChange is a journal entry's file, in the form that readers need.
type loadedChange struct {
	changeResult
	erasures *erasureSet
	rows     *rowTombstones
}

// indexView reads one snapshot of the key index, and loads its parts on first use. It is safe for concurrent use.
type indexView struct {
	catalog  *Catalog
	snapshot *index.Snapshot
	changes  []change
	contents memo[indexContents]
	erasures memo[erasureSet]
	// hasAllChanges is set once contents is loaded, if every announced change had happened by then.
	hasAllChanges atomic.Bool
}

// indexContents is the snapshot's inventory with the journal applied.
type indexContents struct {
	*inventory
	recordsByNumber map[uint64]*bundleRecord
	// bundles are the live bundles in sortBundles order, and manifestBundles those whose rows are not in keyTable.
	bundles, manifestBundles []*Bundle
	journalErasures          erasureSets
	// journalRows has the row tombstones and delete markers that keyTable lacks, by bundle id.
	journalRows map[string][]*rowTombstones
}

// loadIndexView lists the journal, and reads the root if it has changed. The snapshot may not be valid.
func (c *Catalog) loadIndexView(ctx context.Context) (*indexView, error) {
	cache := &c.indexCache
	cache.mu.Lock()
	previous, isPreloaded := cache.latest, time.Since(cache.preloadedAt) < maxPreloadAge
	cache.preloadedAt = time.Time{}
	cache.mu.Unlock()
	if isPreloaded {
		return previous, nil
	}
	var previousSnapshot *index.Snapshot
	if previous != nil {
		previousSnapshot = previous.snapshot
	}
	snapshot, err := c.keyIndex.Load(ctx, previousSnapshot)
	if err != nil {
		return nil, err
	}
	view := &indexView{catalog: c, snapshot: snapshot, changes: parseJournal(snapshot.Journal)}
	if snapshot.IsValid {
		c.backlog.setSize(measureChanges(view.changes))
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if previous != nil && snapshot.Equal(previous.snapshot) && previous.hasAllChanges.Load() {
		view = previous
	}
	cache.latest = view
	return view, nil
}

// preloadIndexView loads the index view ahead of its use. It ignores errors, which the next loadIndexView returns.
func (c *Catalog) preloadIndexView(ctx context.Context) {
	if _, err := c.loadIndexView(ctx); err == nil {
		c.indexCache.setPreloadedAt(time.Now())
	}
}

// prefetchIndex caches the inventory of snapshot, and the block indexes for Config.PreloadAddress. It ignores errors, since
// a view reads them again and reports those.
func (c *Catalog) prefetchIndex(ctx context.Context, snapshot *index.Snapshot) {
	var reads sync.WaitGroup
	defer reads.Wait()
	if at := c.config.PreloadAddress; at != "" {
		reads.Go(func() { _ = snapshot.LoadBlockIndexes(ctx, keyTable, encodeLookupPrefixes([]address.Address{at})) })
	}
	_, _ = c.indexCache.loadInventory(ctx, snapshot)
}

// getLatestView returns nil before the first loadIndexView.
func (cache *indexCache) getLatestView() *indexView {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	return cache.latest
}

func (cache *indexCache) setPreloadedAt(preloadedAt time.Time) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.preloadedAt = preloadedAt
}

func (v *indexView) loadInventory(ctx context.Context) (*inventory, error) {
	return v.catalog.indexCache.loadInventory(ctx, v.snapshot)
}

// loadInventory reads the bundleTable of snapshot, unless the previous call read the same segments.
func (cache *indexCache) loadInventory(ctx context.Context, snapshot *index.Snapshot) (*inventory, error) {
	return cache.inventory.getOrLoad(snapshot.GetFingerprint(bundleTable), func() (*inventory, error) { return readInventory(ctx, snapshot) })
}

// loadContents reads bundleTable and the journal's files concurrently. It adds the manifests that it opens to
// manifests, unless that is nil.
func (v *indexView) loadContents(ctx context.Context, manifests *manifestCache) (*indexContents, error) {
	return v.contents.getOrLoad("", func() (*indexContents, error) {
		var base *inventory
		var loaded []*loadedChange
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			base, err = v.loadInventory(ctx)
			return err
		})
		group.Go(func() (err error) {
			loaded, err = v.loadChanges(ctx, manifests)
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		return v.applyJournal(base, loaded)
	})
}

// loadChanges returns the content of each of v.changes. It caches the applied ones, and adds opened manifests to
// manifests, unless that is nil.
func (v *indexView) loadChanges(ctx context.Context, manifests *manifestCache) ([]*loadedChange, error) {
	cache := &v.catalog.indexCache
	cache.mu.Lock()
	cached := cache.changes
	cache.mu.Unlock()
	loaded := make([]*loadedChange, len(v.changes))
	err := task.EachIndexed(ctx, maxConcurrentSmallReads, v.changes, func(ctx context.Context, i int, ch change) (err error) {
		if loaded[i] = cached[ch.entry.Name]; loaded[i] != nil {
			return nil
		}
		content := &loadedChange{erasures: newErasureSet(), rows: newRowTombstones()}
		visitor := changeVisitor{
			visitErasure: content.erasures.addErasure,
			visitRow:     func(line markerLine) { content.rows.addLine(line, ch.kind == rowMarkerChange) },
		}
		if manifests != nil {
			visitor.visitManifest = manifests.addFile
		}
		content.changeResult, err = v.catalog.readChange(ctx, ch, visitor)
		loaded[i] = content
		return err
	})
	if err != nil {
		return nil, err
	}
	applied := map[string]*loadedChange{}
	for i, content := range loaded {
		if content.isApplied {
			applied[v.changes[i].entry.Name] = content
		}
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.changes = applied
	return loaded, nil
}

// applyJournal returns base with each of v.changes applied. loaded has the content of each change.
func (v *indexView) applyJournal(base *inventory, loaded []*loadedChange) (*indexContents, error) {
	contents := &indexContents{inventory: base.cloneInventory(), journalRows: map[string][]*rowTombstones{}}
	hasAllChanges := true
	for i, ch := range v.changes {
		content := loaded[i]
		switch {
		case !contents.applyChange(ch, content.changeResult):
			if content.manifestErr != nil {
				return nil, content.manifestErr
			}
			hasAllChanges = false
		case ch.kind == erasureChange:
			contents.journalErasures = append(contents.journalErasures, content.erasures)
		case ch.isRowChange():
			contents.journalRows[ch.getBundleID()] = append(contents.journalRows[ch.getBundleID()], content.rows)
		}
	}
	contents.recordsByNumber = contents.getRecordsByNumber()
	for _, record := range contents.records {
		contents.bundles = append(contents.bundles, record.bundle)
	}
	contents.bundles = sortBundles(contents.bundles)
	contents.manifestBundles = slices.DeleteFunc(slices.Clone(contents.bundles), func(b *Bundle) bool { return contents.records[b.ID].hasRows })
	v.hasAllChanges.Store(hasAllChanges)
	return contents, nil
}

// loadErasures returns the part of erasureTable that can apply to addresses, or all of it if addresses is nil.
func (v *indexView) loadErasures(ctx context.Context, addresses []address.Address) (*erasureSet, error) {
	if addresses != nil && len(addresses) <= maxErasureProbes && v.snapshot.GetStats(erasureTable).ByteCount > maxPreloadedErasureBytes {
		return lookUpErasures(ctx, v.snapshot, addresses)
	}
	return v.erasures.getOrLoad("", func() (*erasureSet, error) {
		return v.catalog.indexCache.erasures.getOrLoad(v.snapshot.GetFingerprint(erasureTable), func() (*erasureSet, error) {
			return readErasureTable(ctx, v.snapshot)
		})
	})
}

// loadTombstones returns tombstones that are complete for addresses, or for all addresses if that is nil. Their
// exported fields are not set. rowSets caches the row tombstones that they read.
func (v *indexView) loadTombstones(ctx context.Context, addresses []address.Address, manifests *manifestCache, rowSets *rowTombstoneCache) (*Tombstones, error) {
	t := &Tombstones{catalog: v.catalog, index: v, rowSets: rowSets}
	var erasures *erasureSet
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		t.contents, err = v.loadContents(ctx, manifests)
		return err
	})
	group.Go(func() (err error) {
		erasures, err = v.loadErasures(ctx, addresses)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	t.erasures = append(erasureSets{erasures}, t.contents.journalErasures...)
	return t, nil
}

// loadAllTombstones returns tombstones with their exported fields set.
func (v *indexView) loadAllTombstones(ctx context.Context, manifests *manifestCache, rowSets *rowTombstoneCache) (*Tombstones, error) {
	t, err := v.loadTombstones(ctx, nil, manifests, rowSets)
	if err != nil {
		return nil, err
	}
	t.Bundles = maps.Clone(t.contents.tombstonedAt)
	t.Erasures = groupErasureFiles(slices.Collect(maps.Values(t.contents.erasureFiles)))
	return t, nil
}

// decodeCopies returns the live copies among the entries of one address. t must come from an indexView.
func (t *Tombstones) decodeCopies(entries []index.Entry, attributes *attributeCache) ([]Copy, error) {
	var copies []Copy
	for _, entry := range entries {
		key := decodeEntryKey(entry.Key)
		record := t.contents.recordsByNumber[key.bundleNumber]
		if record == nil || !record.hasRows {
			continue
		}
		isSameVersion := func(c Copy) bool { return c.Bundle == record.bundle && c.Version == key.version }
		if key.isRow() {
			row, err := decodeRow(record, key, entry, attributes)
			if err != nil {
				return nil, err
			}
			if applyRowTombstones(t.contents.journalRows[record.bundle.ID], &row) && !t.IsRowErased(record.bundle.Root, &row) {
				copies = append(copies, Copy{row, record.bundle})
			}
		} else if marker, isMarker := key.decodeMarker(); isMarker {
			for i := range copies {
				if isSameVersion(copies[i]) {
					copies[i].Marker = copies[i].Marker.Merge(marker)
				}
			}
		} else {
			copies = slices.DeleteFunc(copies, isSameVersion)
		}
	}
	return copies, nil
}

// lookUpRowTombstones returns the row tombstones and delete markers that keyTable has for some rows of a bundle.
func (v *indexView) lookUpRowTombstones(ctx context.Context, record *bundleRecord, rows []manifest.Row) (*rowTombstones, error) {
	addresses := make([]address.Address, len(rows))
	for i := range rows {
		addresses[i] = record.bundle.Root.Join(rows[i].Key)
	}
	found, err := v.snapshot.Lookup(ctx, keyTable, encodeLookupPrefixes(addresses))
	set := newRowTombstones()
	for i, entries := range found {
		for _, entry := range entries {
			if key := decodeEntryKey(entry.Key); key.bundleNumber == record.number && !key.isRow() {
				marker, isMarker := key.decodeMarker()
				set.addLine(markerLine{RowTombstone{Key: rows[i].Key, Version: key.version}, marker}, isMarker)
			}
		}
	}
	return set, err
}
