// Package retention expires the archived objects of one policy: it writes the tombstones and delete markers that the
// policy's retention rules call for. Package gc reclaims their storage.
package retention

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// maxBufferedKeyBytes is the total key length of the due rows at which their tombstones are written.
const maxBufferedKeyBytes = 8 << 20

// Stats counts what an Expirer examined and expired.
type Stats struct {
	// InScope are the live bundles that the retention rules applied to, and OutOfScope the rest.
	InScope    gc.BundleStats `json:"own"`
	OutOfScope gc.BundleStats `json:"others"`
	// Expired are the objects that were tombstoned.
	Expired pricing.ObjectStats `json:"expired"`
	// HeldCount counts the objects that are due and under a legal hold.
	HeldCount int64 `json:"held"`
	// UnmatchedLegalHolds are the policy's holds that overlap no bundle, as a mistyped one does.
	UnmatchedLegalHolds legalhold.Holds `json:"idle_holds,omitempty"`
	// UnreadableTTLCount counts the objects that are kept because their TTL tag does not parse.
	UnreadableTTLCount int64 `json:"unreadable_ttl"`
}

// Expirer applies a policy's retention rules to the objects that were archived under its name or a previous one, from
// under its source if it has one.
type Expirer struct {
	session *gc.Session
	policy  *policy.Policy
	rules   *policy.Retention
	// scope is the prefix of every address that the rules apply to.
	scope address.Address
	// holds are the stored holds when Expire began, and the session's ExtraHolds.
	holds legalhold.Holds
	// markerMutex serializes the writers of delete markers, since a lease does not exclude its own process.
	markerMutex sync.Mutex

	mu    sync.Mutex
	stats Stats
	cache expiryCache
	// postponed has the IDs of the bundles that the next prune must examine again, and that are therefore not cached.
	postponed map[string]bool
}

// NewExpirer returns an Expirer for p, which may have no retention rules.
func NewExpirer(session *gc.Session, p *policy.Policy) *Expirer {
	e := &Expirer{session: session, policy: p, rules: cmp.Or(p.Retention, &policy.Retention{}), postponed: map[string]bool{}}
	if p.Source != "" {
		e.scope = p.Scope()
	}
	return e
}

// Expire tombstones every object that is due and under no legal hold. The session must be loaded.
func (e *Expirer) Expire(ctx context.Context) error {
	holds, err := legalhold.Read(ctx, e.session.Catalog.State())
	if err != nil {
		return err
	}
	e.holds = holds.With(e.session.ExtraHolds)
	e.countBundles()
	if err := e.loadCache(ctx); err != nil {
		return err
	}
	if err := e.expireExcessCopies(ctx); err != nil {
		return err
	}
	if err := e.expireDueObjects(ctx); err != nil {
		return err
	}
	return e.saveCache(ctx)
}

// GetStats returns the counts so far. It must not run concurrently with Expire.
func (e *Expirer) GetStats() Stats { return e.stats }

// ListCompactionCandidates returns the policy's live bundles with what the rules imply for each. Bundles are mergeable
// only for a policy that has its defaults, since only that defines their groups.
func (e *Expirer) ListCompactionCandidates() []gc.Candidate {
	var candidates []gc.Candidate
	for _, b := range e.session.FilterLiveBundles(e.mayOwnObjects) {
		remaining, _ := e.getBundleExpiry(b)
		candidate := gc.Candidate{Bundle: b, Live: remaining.getObjectStats(), ExpiresAt: remaining.LastExpiry, TargetClass: b.StorageClass}
		if e.ownsAllObjects(b) {
			groupBy := e.policy.Bundle.GroupBy
			candidate.TargetClass = e.rules.ClassAt(b.StorageClass, e.session.Now.Sub(b.FirstArchivedAt()))
			candidate.Group = groupBy.Group(string(b.First()[len(e.scope):]), b.ModifiedFrom)
			candidate.IsMergeable = e.policy.Bundle.Size > 0 && candidate.Group == groupBy.Group(string(b.Last()[len(e.scope):]), b.ModifiedTo)
		}
		candidates = append(candidates, candidate)
	}
	return candidates
}

// countBundles sets InScope, OutOfScope and UnmatchedLegalHolds.
func (e *Expirer) countBundles() {
	e.stats.UnmatchedLegalHolds = legalhold.FromPolicy(e.policy)
	for _, b := range e.session.FilterLiveBundles(func(*catalog.Bundle) bool { return true }) {
		e.stats.UnmatchedLegalHolds = slices.DeleteFunc(e.stats.UnmatchedLegalHolds, func(hold legalhold.Hold) bool {
			return legalhold.Holds{hold}.MayCoverRange(b.First(), b.Last())
		})
		if e.mayOwnObjects(b) {
			e.stats.InScope.Add(b)
		} else {
			e.stats.OutOfScope.Add(b)
		}
	}
}

// mayOwnObjects reports whether the rules may apply to some of b's objects.
func (e *Expirer) mayOwnObjects(b *catalog.Bundle) bool {
	return e.policy.HasName(b.Policy) && b.Last() >= e.scope && b.First() <= catalog.NewPrefixFilter(e.scope).Through
}

// ownsAllObjects reports whether b was archived under one of the policy's names and lies wholly within its scope.
func (e *Expirer) ownsAllObjects(b *catalog.Bundle) bool {
	return e.policy.HasName(b.Policy) && e.scope.Contains(b.First()) && e.scope.Contains(b.Last())
}

// getExpiry returns when an object of b expires if it is not held; zero means never. It fails for an unreadable TTL.
func (e *Expirer) getExpiry(b *catalog.Bundle, lastModified time.Time, tags map[string]string) (time.Time, error) {
	objectExpiry, err := e.rules.Expiry(lastModified, tags)
	return gc.MinDeadline(objectExpiry, e.rules.PartitionExpiry(b.FirstArchivedAt())), err
}

// isDue reports whether expiry, where zero means never, is at or before the session's time.
func (e *Expirer) isDue(expiry time.Time) bool {
	return !expiry.IsZero() && !e.session.Now.Before(expiry)
}

// estimateFromSummary derives b's expiry times without reading its rows. LastExpiry is zero unless it is certain.
func (e *Expirer) estimateFromSummary(b *catalog.Bundle) bundleExpiry {
	estimate := bundleExpiry{ObjectCount: b.ObjectCount, ByteCount: b.ByteCount}
	estimate.FirstExpiry, _ = e.getExpiry(b, b.ModifiedFrom, nil)
	switch {
	case !e.ownsAllObjects(b) || e.holds.MayCoverRange(b.First(), b.Last()):
	case e.rules.TTLTag != "":
		estimate.LastExpiry = e.rules.PartitionExpiry(b.FirstArchivedAt())
	default:
		estimate.LastExpiry, _ = e.getExpiry(b, b.ModifiedTo, nil)
	}
	return estimate
}

// getBundleExpiry returns b's cache entry, or else an estimate from its summary.
func (e *Expirer) getBundleExpiry(b *catalog.Bundle) (_ bundleExpiry, isCached bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cached, isCached := e.cache.Bundles[b.ID]; isCached {
		return cached, true
	}
	return e.estimateFromSummary(b), false
}

// expireDueObjects expires the due objects of every bundle. It takes overlapping bundles oldest first, so that a version
// which expires now seldom needs a delete marker.
func (e *Expirer) expireDueObjects(ctx context.Context) error {
	groups := groupOverlapping(e.session.FilterLiveBundles(e.mayOwnObjects))
	getLiveIndex := sync.OnceValue(e.session.IndexLiveBundles) // An expiry adds no bundle.
	return task.Each(ctx, gc.MaxConcurrentManifests, groups, func(ctx context.Context, bundles []*catalog.Bundle) error {
		slices.SortFunc(bundles, func(a, b *catalog.Bundle) int { return cmp.Compare(a.ID, b.ID) })
		for _, b := range bundles {
			err := e.session.RecordProblem(b.ID, e.expireBundle(ctx, b, getLiveIndex))
			if errors.Is(err, errExpiryPostponed) {
				hclog.FromContext(ctx).Debug("expiry postponed", "bundle", b.ID)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// expireBundle tombstones b's due objects. It reads the rows only if the summary and the cache do not settle the result.
func (e *Expirer) expireBundle(ctx context.Context, b *catalog.Bundle, getLiveIndex func() *gc.RangeIndex) error {
	known, isCached := e.getBundleExpiry(b)
	isCurrent := known.TombstoneFileCount == e.session.Tombstones.CountRowTombstoneFiles(b.ID)
	isAllDue := isCurrent && e.isDue(e.estimateFromSummary(b).LastExpiry)
	if !isAllDue && isCurrent && !e.isDue(known.FirstExpiry) && (isCached || !e.comparesCopies()) {
		return nil
	}
	olderBundles := e.findOlderBundles(b, getLiveIndex())
	if isAllDue && len(olderBundles) == 0 {
		return e.tombstoneBundle(ctx, b, known.getObjectStats())
	}
	return e.expireRows(ctx, b, olderBundles)
}

// recheckHolds runs BeforeDelete and reads the holds again, since a prune can take hours. If a hold that was placed
// since Expire began may cover b, it returns false and postpones b.
func (e *Expirer) recheckHolds(ctx context.Context, b *catalog.Bundle) (mayExpire bool, _ error) {
	if e.session.DryRun {
		return true, nil
	}
	if err := e.session.BeforeDelete(ctx); err != nil {
		return false, err
	}
	holds, err := legalhold.Read(ctx, e.session.Catalog.State())
	newHolds := slices.DeleteFunc(holds, func(hold legalhold.Hold) bool { return slices.Contains(e.holds, hold) })
	if err != nil || newHolds.MayCoverRange(b.First(), b.Last()) {
		e.postponeBundle(b)
		return false, err
	}
	return true, nil
}

// postponeBundle keeps b out of the cache, so that the next prune examines it again.
func (e *Expirer) postponeBundle(b *catalog.Bundle) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.postponed[b.ID] = true
}

// tombstoneBundle expires all of b, whose visible objects are counted in objects, unless a new legal hold may cover it.
func (e *Expirer) tombstoneBundle(ctx context.Context, b *catalog.Bundle, objects pricing.ObjectStats) error {
	if mayExpire, err := e.recheckHolds(ctx, b); !mayExpire {
		return err
	}
	if err := e.session.TombstoneBundle(ctx, b, catalog.Expired); err != nil {
		return err
	}
	e.addExpiredStats(objects)
	return nil
}

// tombstoneRows expires objects, which are rows of b, unless a new legal hold may cover b. It then merges b's old row
// tombstone files.
func (e *Expirer) tombstoneRows(ctx context.Context, b *catalog.Bundle, objects []store.Object) error {
	if mayExpire, err := e.recheckHolds(ctx, b); !mayExpire {
		return err
	}
	if !e.session.DryRun {
		if err := e.session.Catalog.ExpireRows(ctx, b, objects); err != nil {
			return err
		}
	}
	hclog.FromContext(ctx).Debug("tombstoned rows", "bundle", b.ID, "row_count", len(objects), "dry_run", e.session.DryRun)
	e.addExpiredStats(sumObjects(objects))
	if e.session.DryRun {
		return nil
	}
	return e.session.Catalog.MergeRowTombstones(ctx, e.session.Tombstones, b.ID)
}

func (e *Expirer) addExpiredStats(objects pricing.ObjectStats) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stats.Expired.ObjectCount += objects.ObjectCount
	e.stats.Expired.ByteCount += objects.ByteCount
}

func sumObjects(objects []store.Object) pricing.ObjectStats {
	sum := pricing.ObjectStats{ObjectCount: int64(len(objects))}
	for _, object := range objects {
		sum.ByteCount += object.Size
	}
	return sum
}

// expireRows reads b's rows, tombstones those that are due, and caches the expiry times of the rest.
func (e *Expirer) expireRows(ctx context.Context, b *catalog.Bundle, olderBundles []*catalog.Bundle) error {
	tombstones := e.session.Tombstones
	remaining := bundleExpiry{TombstoneFileCount: tombstones.CountRowTombstoneFiles(b.ID)}
	var due []store.Object
	var keyByteCount int
	err := e.session.VisitLiveRows(ctx, tombstones, b, func(rows []manifest.Row) error {
		if keyByteCount > maxBufferedKeyBytes {
			if err := e.tombstoneRows(ctx, b, due); err != nil {
				return err
			}
			due = nil
			keyByteCount = 0
			remaining.TombstoneFileCount++
		}
		expiries, unreadableCount := e.getRowExpiries(b, rows)
		remaining.UnreadableTTLCount += unreadableCount
		previousDueCount := len(due)
		for i := range rows {
			row := &rows[i]
			id := rowID{row.Key, row.Version}
			if e.holds.Cover(b.Root.Join(row.Key)) {
				if e.isDue(expiries[id]) {
					remaining.HeldCount++
				}
				remaining.addObject(row.Size, time.Time{})
			} else if e.isDue(expiries[id]) {
				due = append(due, row.Object)
				keyByteCount += len(row.Key)
			} else {
				remaining.addObject(row.Size, expiries[id])
			}
		}
		if len(due) == previousDueCount {
			return nil
		}
		// A hold placed since Expire began must not leave a marker under a version that stays.
		if mayExpire, err := e.recheckHolds(ctx, b); !mayExpire {
			return cmp.Or(err, errExpiryPostponed)
		}
		return e.markOlderVersions(ctx, b, rows, func(row *manifest.Row) bool {
			return e.isDue(expiries[rowID{row.Key, row.Version}]) && !e.holds.Cover(b.Root.Join(row.Key))
		}, olderBundles)
	})
	if err != nil {
		return err
	}
	if remaining.ObjectCount == 0 {
		return e.tombstoneBundle(ctx, b, sumObjects(due))
	}
	if len(due) > 0 {
		if err := e.tombstoneRows(ctx, b, due); err != nil {
			return err
		}
		remaining.TombstoneFileCount++
	}
	e.cacheBundleExpiry(b, remaining)
	return nil
}

// rowID is what a row tombstone records of a row. It hides every row of its bundle with that key and version.
type rowID struct{ key, version string }

// getRowExpiries returns the latest expiry among the in-scope rows of each rowID, and counts the unreadable TTLs.
func (e *Expirer) getRowExpiries(b *catalog.Bundle, rows []manifest.Row) (expiries map[rowID]time.Time, unreadableCount int64) {
	expiries = make(map[rowID]time.Time, len(rows))
	for i := range rows {
		row := &rows[i]
		if !e.scope.Contains(b.Root.Join(row.Key)) {
			continue
		}
		expiry, err := e.getExpiry(b, row.LastModified, row.Attributes.Tags)
		if err != nil {
			unreadableCount++
		}
		id := rowID{row.Key, row.Version}
		if other, isRepeated := expiries[id]; !isRepeated || gc.MinDeadline(other, expiry).Equal(other) {
			expiries[id] = expiry
		}
	}
	return expiries, unreadableCount
}
