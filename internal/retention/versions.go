package retention

import (
	"context"
	"fmt"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxBufferedCopyBytes is the heap size of the excess copies at which their tombstones are written.
const maxBufferedCopyBytes = 32 << 20

// comparesCopies reports whether the rules need each new bundle read once and compared with those that overlap it.
func (e *Expirer) comparesCopies() bool { return e.rules.MaxVersions > 0 || e.rules.TTLTag != "" }

// expireExcessCopies expires the versions beyond max_versions, and the earlier copies of an object that was archived
// again with another TTL, which would become visible when it expires.
func (e *Expirer) expireExcessCopies(ctx context.Context) error {
	if !e.comparesCopies() {
		return nil
	}
	finder := &excessFinder{Expirer: e, isVerified: map[string]bool{}, excess: map[*catalog.Bundle][]store.Object{}}
	for _, group := range groupOverlapping(e.session.FilterLiveBundles(e.mayOwnObjects)) {
		bundles := e.selectBundlesToCompare(group)
		if len(bundles) == 0 {
			continue
		}
		if err := finder.scanBundles(ctx, bundles); err != nil {
			if err := e.session.RecordProblem(bundles[0].ID+" or one that overlaps it", err); err != nil {
				return err
			}
			for _, b := range bundles {
				e.postponeBundle(b)
			}
		}
	}
	if err := finder.flushTombstones(ctx); err != nil || e.stats.Expired.ObjectCount == 0 {
		return err
	}
	return e.session.ReopenView(ctx)
}

// groupOverlapping splits bundles, which are sorted by first address, into groups whose key ranges are disjoint.
func groupOverlapping(bundles []*catalog.Bundle) (groups [][]*catalog.Bundle) {
	for len(bundles) > 0 {
		end := 1
		for last := bundles[0].Last(); end < len(bundles) && bundles[end].First() <= last; end++ {
			last = max(last, bundles[end].Last())
		}
		groups = append(groups, bundles[:end])
		bundles = bundles[end:]
	}
	return groups
}

// selectBundlesToCompare returns the bundles of group that are not cached, and those that may contain copies of their objects.
func (e *Expirer) selectBundlesToCompare(group []*catalog.Bundle) []*catalog.Bundle {
	if e.rules.MaxVersions == 0 && len(group) == 1 {
		return nil
	}
	uncached := slices.DeleteFunc(slices.Clone(group), func(b *catalog.Bundle) bool {
		_, isCached := e.cache.Bundles[b.ID]
		return isCached
	})
	if len(uncached) == len(group) {
		return uncached
	}
	index := gc.NewRangeIndex(uncached)
	return slices.DeleteFunc(slices.Clone(group), func(b *catalog.Bundle) bool {
		return !index.ContainsOverlapping(b, func(other *catalog.Bundle) bool { return e.rules.MaxVersions > 0 || other.MayShareVersions(b) })
	})
}

// excessFinder collects the copies that expireExcessCopies tombstones.
type excessFinder struct {
	*Expirer
	// isVerified has the IDs of the bundles that are known to be stored intact.
	isVerified      map[string]bool
	excess          map[*catalog.Bundle][]store.Object
	excessHeapBytes int64
}

// scanBundles collects the excess copies of each address in bundles, and tombstones them whenever the buffer is full.
func (f *excessFinder) scanBundles(ctx context.Context, bundles []*catalog.Bundle) error {
	for copies, err := range f.session.View.ScanCopies(ctx, bundles) {
		if err == nil && len(copies) > 1 {
			err = f.collectExcess(ctx, copies)
		}
		if err == nil && f.excessHeapBytes >= maxBufferedCopyBytes {
			err = f.flushTombstones(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collectExcess adds to f.excess those of one address's copies that no kept version needs.
func (f *excessFinder) collectExcess(ctx context.Context, copies []catalog.Copy) error {
	if at := copies[0].Address(); !f.scope.Contains(at) || f.holds.Cover(at) {
		return nil
	}
	kept := slices.DeleteFunc(catalog.NewVersions(copies), f.isCopyDue)
	if f.rules.MaxVersions > 0 {
		kept = kept[:min(len(kept), f.rules.MaxVersions)]
	}
	keptByIdentity := make(map[catalog.Identity]catalog.Copy, len(kept))
	for _, version := range kept {
		keptByIdentity[version.Identity()] = version
	}
	// A row tombstone hides every row with its bundle, key and version.
	type tombstoneID struct{ bundle, version string }
	isNeeded := map[tombstoneID]bool{}
	for _, c := range copies {
		if version, isKept := keptByIdentity[c.Identity()]; isKept && (f.getTTL(c) == f.getTTL(version) || !c.ObservedAt.Before(version.ObservedAt)) {
			isNeeded[tombstoneID{c.Bundle.ID, c.Version}] = true
		}
	}
	copies = slices.DeleteFunc(copies, func(c catalog.Copy) bool { return isNeeded[tombstoneID{c.Bundle.ID, c.Version}] || f.isCopyDue(c) })
	if len(copies) == 0 {
		return nil
	}
	if err := f.verifyStored(ctx, kept); err != nil {
		return err
	}
	for _, c := range copies {
		f.excess[c.Bundle] = append(f.excess[c.Bundle], c.Object)
		f.excessHeapBytes += c.HeapBytes()
	}
	return nil
}

func (f *excessFinder) isCopyDue(c catalog.Copy) bool {
	expiry, _ := f.getExpiry(c.Bundle, c.LastModified, c.Attributes.Tags) // An unreadable TTL gives no expiry.
	return f.isDue(expiry)
}

// getTTL returns the unparsed value of the TTL tag of c, or "".
func (f *excessFinder) getTTL(c catalog.Copy) string { return c.Attributes.Tags[f.rules.TTLTag] }

// verifyStored fails with bundle.ErrCorrupt unless the bundle of each of kept has its committed size and checksum.
func (f *excessFinder) verifyStored(ctx context.Context, kept []catalog.Copy) error {
	for _, c := range kept {
		if f.isVerified[c.Bundle.ID] {
			continue
		}
		isStored, err := f.session.Catalog.IsStored(ctx, c.Bundle)
		if err != nil {
			return err
		}
		if !isStored {
			return fmt.Errorf("older versions are kept because %s is missing or changed: %w", f.session.FormatBundleAddress(c.Bundle), bundle.ErrCorrupt)
		}
		f.isVerified[c.Bundle.ID] = true
	}
	return nil
}

// flushTombstones tombstones the rows in f.excess, and empties it.
func (f *excessFinder) flushTombstones(ctx context.Context) error {
	for b, objects := range f.excess {
		if err := f.tombstoneRows(ctx, b, objects); err != nil {
			return err
		}
	}
	clear(f.excess)
	f.excessHeapBytes = 0
	return nil
}
