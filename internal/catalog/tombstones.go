package catalog

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog/index"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// Every tombstone file is immutable JSON Lines, so that SQL engines can apply it too. Its name starts with the id of
// its bundle or its erasure.
const tombstoneExtension = ".jsonl"

// Tombstones is what had been erased or expired at one time. It is safe for concurrent use.
type Tombstones struct {
	// Bundles has the time at which each tombstoned bundle's tombstone was written.
	Bundles map[string]time.Time
	// Erasures has the files of each erasure, by its id. Their keys are relative to tombstones/.
	Erasures map[string][]store.Object

	catalog  *Catalog
	erasures erasureSets
	rowSets  *rowTombstoneCache

	// index and contents are set if the tombstones come from the key index.
	index    *indexView
	contents *indexContents
	// Otherwise they come from a listing, and rowFiles has each bundle's files of row tombstones and delete markers.
	rowFiles   map[string][]change
	listedSize backlogSize
	// unindexedChanges is the journal, if ReadTombstones found no usable key index.
	unindexedChanges []change
}

// ReadTombstones returns the current tombstones, from the key index if it is usable. Doing so again costs one listing.
func (c *Catalog) ReadTombstones(ctx context.Context) (*Tombstones, error) {
	t, view, err := c.readIndexedTombstones(ctx)
	if t != nil || err != nil {
		return t, err
	}
	if t, err = c.ListTombstones(ctx); err == nil {
		t.unindexedChanges = view.changes
	}
	return t, err
}

// FindCommittedBundleIDs returns the IDs of the bundles within filter that were committed, or were about to be, when
// ReadTombstones returned t. Without a usable key index it returns those in the journal instead, whatever their range.
func (t *Tombstones) FindCommittedBundleIDs(filter Filter) []string {
	var ids []string
	if t.contents != nil {
		ids = GetBundleIDs(filter.selectBundles(t.contents.bundles))
	}
	for _, ch := range t.unindexedChanges {
		if ch.kind == manifestChange {
			ids = append(ids, ch.name)
		}
	}
	return ids
}

// readIndexedTombstones returns the current view of the key index, and its tombstones, which are nil if it is not usable.
func (c *Catalog) readIndexedTombstones(ctx context.Context) (*Tombstones, *indexView, error) {
	view, err := c.loadIndexView(ctx)
	if err != nil || !c.isIndexUsable(view) {
		return nil, view, err
	}
	t, err := view.loadAllTombstones(ctx, nil, newRowTombstoneCache())
	if errors.Is(err, index.ErrUnreadable) || errors.Is(err, manifest.ErrCorrupt) {
		return nil, view, nil
	}
	return t, view, err
}

// ListTombstones returns the current tombstones from their files, without the key index.
func (c *Catalog) ListTombstones(ctx context.Context) (*Tombstones, error) {
	files, err := c.listTombstoneFiles(ctx, "")
	if err != nil {
		return nil, err
	}
	return c.newListedTombstones(ctx, files)
}

// ReadBundleTombstones returns the current tombstones that apply to some bundles, and none of other bundles. It lists
// their files, since a repack makes the result permanent. It takes the erasures' content from the key index only if the
// index has exactly the listed files.
func (c *Catalog) ReadBundleTombstones(ctx context.Context, ids ...string) (*Tombstones, error) {
	var files, erasureFiles []change
	var indexed *Tombstones
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		// The inputs of a merge have one partition, so their ids start with one date.
		files, err = c.listBundleTombstoneFiles(groupCtx, findCommonPrefix(slices.Min(ids), slices.Max(ids)), bundleTombstoneChange, rowTombstoneChange, rowMarkerChange)
		files = slices.DeleteFunc(files, func(file change) bool { return !slices.Contains(ids, file.getBundleID()) })
		return err
	})
	group.Go(func() (err error) {
		erasureFiles, err = c.listTombstoneFiles(groupCtx, layout.ErasureTombstones)
		return err
	})
	group.Go(func() (err error) {
		indexed, _, err = c.readIndexedTombstones(groupCtx)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if indexed == nil || !indexed.contents.hasExactErasureFiles(erasureFiles) {
		return c.newListedTombstones(ctx, append(files, erasureFiles...))
	}
	t, err := c.newListedTombstones(ctx, files)
	if err == nil {
		t.Erasures = indexed.Erasures
		t.erasures = indexed.erasures
	}
	return t, err
}

// hasExactErasureFiles reports whether v has the listed erasure files, with the same sizes, and no others.
func (v *inventory) hasExactErasureFiles(listed []change) bool {
	return len(listed) == len(v.erasureFiles) && !slices.ContainsFunc(listed, func(file change) bool {
		indexed, isIndexed := v.erasureFiles[file.getTombstoneFile()]
		return !isIndexed || indexed.Size != file.byteCount
	})
}

func findCommonPrefix[T ~string](a, b T) T {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return a[:length]
}

// listBundleTombstoneFiles lists the tombstone files of some kinds, concurrently, of the bundles whose ids start with idPrefix.
func (c *Catalog) listBundleTombstoneFiles(ctx context.Context, idPrefix string, kinds ...changeKind) ([]change, error) {
	files := make([][]change, len(kinds))
	err := task.EachIndexed(ctx, maxConcurrentGroupReads, kinds, func(ctx context.Context, i int, kind changeKind) (err error) {
		files[i], err = c.listTombstoneFiles(ctx, tombstonePrefixes[kind]+idPrefix)
		return err
	})
	return slices.Concat(files...), err
}

// newListedTombstones builds Tombstones from listed tombstone files. It reads the erasure files now, and row files on first use.
func (c *Catalog) newListedTombstones(ctx context.Context, files []change) (*Tombstones, error) {
	t := &Tombstones{
		Bundles: map[string]time.Time{}, catalog: c, rowSets: newRowTombstoneCache(),
		rowFiles: map[string][]change{}, listedSize: measureChanges(files),
	}
	var erasureFiles []store.Object
	var erasureNames []string
	for _, file := range files {
		switch id := file.getBundleID(); file.kind {
		case bundleTombstoneChange:
			t.Bundles[id] = file.entry.WrittenAt
		case erasureChange:
			erasureNames = append(erasureNames, file.getTombstoneFile())
			erasureFiles = append(erasureFiles, store.Object{Key: file.getTombstoneFile(), Size: file.byteCount, LastModified: file.entry.WrittenAt})
		default:
			t.rowFiles[id] = append(t.rowFiles[id], file)
		}
	}
	t.Erasures = groupErasureFiles(erasureFiles)
	erasures, err := c.erasureFiles.loadFiles(ctx, c, erasureNames)
	t.erasures = erasureSets{erasures}
	return t, err
}

// groupErasureFiles returns the files of each erasure in name order, by its id.
func groupErasureFiles(files []store.Object) map[string][]store.Object {
	slices.SortFunc(files, func(a, b store.Object) int { return cmp.Compare(a.Key, b.Key) })
	byID := map[string][]store.Object{}
	for _, file := range files {
		id, _, _ := strings.Cut(strings.TrimPrefix(file.Key, layout.ErasureTombstones), ".")
		byID[id] = append(byID[id], file)
	}
	return byID
}

// CountRowTombstoneFiles returns a number that changes whenever rows of a live bundle are expired.
func (t *Tombstones) CountRowTombstoneFiles(id string) int {
	if t.contents != nil && t.contents.records[id] != nil {
		return t.contents.records[id].rowFileCount
	}
	count := 0
	for _, file := range t.rowFiles[id] {
		if file.kind == rowTombstoneChange {
			count++
		}
	}
	return count
}

// VisitErasure calls visit with each line of one of Erasures.
func (t *Tombstones) VisitErasure(ctx context.Context, id string, visit func(Erasure)) error {
	for _, file := range t.Erasures[id] {
		if _, err := t.catalog.visitTombstoneLines(ctx, file.Key, visit); err != nil {
			return err
		}
	}
	return nil
}

// IsBundleTombstoned reports whether a whole bundle is hidden.
func (t *Tombstones) IsBundleTombstoned(id string) bool {
	_, found := t.Bundles[id]
	return found
}

// HasBundleTombstone reports whether a bundle's tombstone file exists now. It does not use the key index.
func (c *Catalog) HasBundleTombstone(ctx context.Context, id string) (bool, error) {
	return c.objectExists(ctx, c.getBundleTombstoneKey(id))
}

func (c *Catalog) getBundleTombstoneKey(id string) string {
	return c.prefix + getBundleTombstoneName(id)
}

func getBundleTombstoneName(id string) string {
	return layout.Tombstones + layout.BundleTombstones + id + tombstoneExtension
}

// IsErased reports whether an erasure covers the object at root+key that was modified, or observed, at existedAt.
func (t *Tombstones) IsErased(root address.Address, key string, existedAt time.Time) bool {
	return !t.erasures.isEmpty() && t.erasures.coversAddress(root.Join(key), existedAt)
}

// IsRowErased reports whether an erasure covers an archived object.
func (t *Tombstones) IsRowErased(root address.Address, row *manifest.Row) bool {
	return t.erasures.coversRow(root, row)
}

// FilterLiveRows removes the erased and the expired from some rows of a bundle, in place, and sets the delete markers of
// the others. It ignores a tombstone of the whole bundle, which may only mean that the rows have moved.
func (t *Tombstones) FilterLiveRows(ctx context.Context, b *Bundle, rows []manifest.Row) ([]manifest.Row, error) {
	sets, err := t.loadRowTombstones(ctx, b.ID, rows)
	if err != nil {
		return nil, err
	}
	if len(sets) == 0 && t.erasures.isEmpty() {
		return rows, nil
	}
	live := rows[:0]
	for _, row := range rows {
		if applyRowTombstones(sets, &row) && !t.IsRowErased(b.Root, &row) {
			live = append(live, row)
		}
	}
	return live, nil
}

// visitTombstoneLines streams the lines of a file, which is named relative to tombstones/.
func (c *Catalog) visitTombstoneLines[T any](ctx context.Context, file string, visit func(T)) (store.Info, error) {
	name := layout.Tombstones + file
	info, body, err := c.store.Get(ctx, store.Ref{Key: c.prefix + name})
	if err != nil {
		return info, err
	}
	defer func() { _ = body.Close() }()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		var line T
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil && lines.Err() == nil {
			return info, fmt.Errorf("%s is damaged, so what it hides is unknown; put it back from a copy: %w", c.formatAddress(name), err)
		} else if err == nil {
			visit(line)
		}
	}
	if err := lines.Err(); err != nil {
		return info, fmt.Errorf("read %s: %w", c.formatAddress(name), err)
	}
	return info, nil
}
