// Package erasure removes named objects from an archive permanently. It tombstones them at once, has package gc repack
// and purge their bundles, and keeps a record of each erasure's progress.
package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
)

// ErrLegalHold means that a target of an erasure is under a legal hold.
var ErrLegalHold = errors.New("a legal hold forbids the erasure")

// Options configure Erase and Advance. The zero value is valid.
type Options struct {
	gc.Options
	// Sleep advances the store's clock. It defaults to time.Sleep.
	Sleep func(time.Duration)
}

// Request names what to erase, by its original addresses. Every version of each object is erased.
type Request struct {
	Objects, Prefixes []address.Address
	// knownBundleIDs, if not nil, has the only bundles that may contain a target.
	knownBundleIDs map[string]bool
}

// Result is what a call of Erase did. Its ID is empty if nothing matched, so that no tombstone or record was stored.
type Result struct {
	*Record
	// Repeated means that an earlier erasure had the same request, and nothing has been archived at its targets since.
	Repeated bool `json:"repeated,omitempty"`
	// Unmatched are the addresses at which nothing is archived.
	Unmatched []address.Address `json:"unmatched,omitempty"`
	// DecodedMatches stay archived. Each is the URL-decoded form of one of Unmatched.
	DecodedMatches []address.Address `json:"decoded_matches,omitempty"`
	// Restored are up to maxRestoredAddresses of the RestoredCount erased addresses that a restore has written to.
	Restored      []address.Address `json:"restored,omitempty"`
	RestoredCount int               `json:"restored_count,omitempty"`
	// Price covers the bundles that this call replaced or, in a dry run, all that the erasure would.
	Price gc.Price `json:"price"`
}

// Erase hides objects from every reader, and then takes their removal from storage as far as it can go now.
// The same request advances the same erasure, unless something has been archived at its targets since.
// A result that comes with an error means that the objects are hidden.
func Erase(ctx context.Context, c *catalog.Catalog, request Request, options Options) (*Result, error) {
	result, targets, err := submitRequest(ctx, c, request, options)
	if err != nil || result.Phase == Complete {
		return result, err
	}
	session := gc.NewSession(c, options.Options)
	if err := session.Load(ctx); err != nil {
		return result, err
	}
	_, err = advanceErasures(ctx, session, []*openErasure{{Record: result.Record, targets: targets}})
	result.Price = session.GetReport().Price
	if err != nil || options.DryRun {
		return result, err
	}
	return result, c.UpdateIndex(ctx)
}

// Submit is the first half of Erase: it hides the objects and stores the record. A prune or Advance removes them from storage.
func Submit(ctx context.Context, c *catalog.Catalog, request Request, options Options) (*Result, error) {
	result, _, err := submitRequest(ctx, c, request, options)
	return result, err
}

// submitRequest is Submit, and also returns the targets that have tombstones.
func submitRequest(ctx context.Context, c *catalog.Catalog, request Request, options Options) (*Result, *targetSet, error) {
	if len(request.Objects)+len(request.Prefixes) == 0 {
		return nil, nil, errors.New("an erasure needs an object or a prefix")
	}
	var counter AddressCounter
	if err := cmp.Or(counter.AddAddresses(request.Objects...), counter.AddAddresses(request.Prefixes...)); err != nil {
		return nil, nil, fmt.Errorf("the request is %w", err)
	}
	if slices.Contains(request.Prefixes, "") {
		return nil, nil, errors.New("a prefix to erase is empty: name a bucket or a directory")
	}
	if options.Sleep == nil {
		options.Sleep = time.Sleep
	}
	session := gc.NewSession(c, options.Options)
	result, targets, err := beginErasure(ctx, session, newTargetSet(request), request.knownBundleIDs, options.Sleep)
	if err != nil || result.Phase == Complete {
		return result, targets, err
	}
	return result, targets, saveRecord(ctx, session, result.Record)
}

// beginErasure tombstones the requested targets, or finds their earlier erasure. It returns the compacted targets that
// have tombstones, so that the request's addresses can be freed before any repack.
func beginErasure(ctx context.Context, session *gc.Session, requested *targetSet, knownBundleIDs map[string]bool, sleep func(time.Duration)) (*Result, *targetSet, error) {
	search, work, err := findCopies(ctx, session, requested)
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(search.restored)
	result := &Result{Restored: search.restored, RestoredCount: len(search.restoredDigests)}
	unmatched := requested.filterTargets(func(at address.Address) bool { return !search.isMatched[at] }).listAddresses()
	result.DecodedMatches, err = findDecodedKeys(ctx, session, requested, unmatched)
	if err == nil && search.visible.ObjectCount == 0 {
		result.Record, err = findEarlierErasure(ctx, session, requested)
	}
	if err != nil {
		return nil, nil, err
	}
	if result.Record != nil {
		result.Repeated = true
		e, err := loadErasure(ctx, session.Tombstones, result.ID, result.Record)
		if e == nil {
			return nil, nil, cmp.Or(err, fmt.Errorf("the tombstones of erasure %s are empty: put them back from a copy", result.ID))
		}
		return result, e.targets, nil
	}
	// A tombstone is permanent, and would keep runs from archiving what is at a mistyped address.
	erased := requested.filterTargets(func(at address.Address) bool {
		return search.isMatched[at] || search.hasUnreadableManifest || work.mayCommit(at)
	})
	if knownBundleIDs != nil {
		if err := checkNoNewCopies(ctx, session, requested, knownBundleIDs); err != nil {
			return nil, nil, err
		}
	}
	result.Unmatched = unmatched
	result.Record, err = writeTombstones(ctx, session, search, erased, sleep)
	if err != nil {
		return nil, nil, err
	}
	erased.replaceWithHashes()
	return result, erased, nil
}

// checkHolds reads the legal holds, and fails with ErrLegalHold if one overlaps a target.
func checkHolds(ctx context.Context, c *catalog.Catalog, targets *targetSet) error {
	holds, err := legalhold.Read(ctx, c.State())
	for _, hold := range holds {
		var held address.Address
		if i := slices.IndexFunc(targets.prefixes, hold.Overlaps); i >= 0 {
			held = targets.prefixes[i]
		} else if i := slices.IndexFunc(targets.objects, hold.Covers); i >= 0 {
			held = targets.objects[i]
		}
		if held != "" {
			return fmt.Errorf("%w of %s: %s is held; nothing was erased: leave that out, or release the hold", ErrLegalHold, held.Printable(), hold)
		}
	}
	return err
}

// findCopies checks the legal holds, and searches the manifests for targets.
func findCopies(ctx context.Context, session *gc.Session, targets *targetSet) (_ *manifestSearch, work uncommittedWork, _ error) {
	if err := checkHolds(ctx, session.Catalog, targets); err != nil {
		return nil, work, err
	}
	if err := session.Refresh(ctx); err != nil {
		return nil, work, err
	}
	work, manifests, err := findUncommittedWork(ctx, session.Catalog)
	if err != nil {
		return nil, work, err
	}
	search := newManifestSearch(session, targets, time.Time{})
	search.restoreMarkers, err = session.Catalog.ReadRestoreMarkers(ctx)
	if err != nil {
		return nil, work, err
	}
	return search, work, search.searchManifests(ctx, manifests)
}

// findEarlierErasure returns the latest erasure of exactly these targets, or nil.
func findEarlierErasure(ctx context.Context, session *gc.Session, targets *targetSet) (*Record, error) {
	records, err := ListRecords(ctx, session.Catalog)
	if err != nil {
		return nil, err
	}
	requestDigest := targets.computeDigest()
	for _, record := range slices.Backward(records) {
		if record.RequestDigest == requestDigest && len(session.Tombstones.Erasures[record.ID]) > 0 {
			return record, nil
		}
	}
	return nil, nil
}

// writeTombstones hides targets, and returns a new record for the copies that search found. The tombstones alone make
// the erasure durable: a later session creates a missing record.
func writeTombstones(ctx context.Context, session *gc.Session, search *manifestSearch, targets *targetSet, sleep func(time.Duration)) (*Record, error) {
	now, err := session.Catalog.State().Now(ctx)
	if err != nil {
		return nil, err
	}
	// S3 dates objects in whole seconds, and a source's clock may be ahead of the archive's.
	upTo := gc.MaxTime(now, search.lastObservedAt).Truncate(time.Second).Add(time.Second - time.Microsecond).UTC()
	record := newRecord(catalog.NewID(now), search.targets, upTo)
	record.Hidden = search.visible
	record.DryRun = session.DryRun
	for _, id := range search.bundleIDs {
		record.Bundles[id] = gc.Delay{For: gc.WaitRepack, Until: now.Add(catalog.PurgeDelay)}
	}
	if !search.hasUnreadableManifest {
		record.SearchedAt = session.Now
	}
	addresses := targets.listAddresses()
	if len(addresses) == 0 {
		record.ID = ""
		record.Phase = Complete
		record.CompleteAt = now
		return record, nil
	}
	// The search can take minutes, and a hold may have been placed meanwhile.
	if err := checkHolds(ctx, session.Catalog, targets); err != nil || session.DryRun {
		return record, err
	}
	lines := make([]catalog.Erasure, len(addresses))
	for i, at := range addresses {
		lines[i] = catalog.Erasure{Address: at, Prefix: i >= len(targets.objects), UpTo: upTo}
	}
	for _, fileDigest := range slices.Compact(slices.Sorted(slices.Values(search.fileDigests))) {
		lines = append(lines, catalog.Erasure{Address: fileDigest, UpTo: upTo})
	}
	hclog.FromContext(ctx).Debug("writing erasure tombstones", "erasure", record.ID, "address_count", len(lines), "up_to", upTo)
	// An object that is written after Erase returns must be dated after upTo.
	defer sleep(time.Second)
	return record, session.Catalog.Erase(ctx, record.ID, lines)
}
