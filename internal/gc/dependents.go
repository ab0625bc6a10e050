package gc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// purgeDependents purges the tombstoned bundles whose last-copy check may need the candidate's manifest, which must
// therefore outlast them. A replaced candidate has none, since its replacement inherits them.
//
// The recursion has no cycle: a bundle whose rows were dropped is never a dependent, and the dependents of any other
// are bundles that it superseded.
func (p *Purger) purgeDependents(ctx context.Context, candidate *purgeCandidate, forErasure bool) (Delay, error) {
	if candidate.bundle == nil || candidate.reason == catalog.Replaced {
		return Delay{}, nil
	}
	overlappingIDs, err := p.listOverlappingIDs(ctx, candidate)
	if err != nil {
		return Delay{}, err
	}
	for _, id := range slices.Concat(candidate.bundle.Supersedes, overlappingIDs) {
		isSuperseded := slices.Contains(candidate.bundle.Supersedes, id)
		isDependent, err := p.isDependent(ctx, id, isSuperseded)
		var result PurgeResult
		if isDependent {
			result, err = p.Purge(ctx, id, forErasure)
		}
		switch {
		case isDependent && !isSuperseded && errors.Is(err, catalog.ErrUnverified):
			// The check has failed with the candidate's manifest, and the other bundle's own purge reports that.
		case err != nil:
			return Delay{}, fmt.Errorf("bundle %s must be purged first: %w", id, err)
		case result.For != "":
			return result.Delay, nil
		}
	}
	return Delay{}, nil
}

// listOverlappingIDs returns the other tombstoned bundles for which areCopiedElsewhere would read the candidate.
func (p *Purger) listOverlappingIDs(ctx context.Context, candidate *purgeCandidate) (ids []string, _ error) {
	if !dropsAllRows(candidate.reason) {
		return nil, nil
	}
	inventory, err := p.loadInventory(ctx)
	if err != nil {
		return nil, err
	}
	for _, other := range inventory.tombstoned {
		if other.ID != candidate.id && mayShareObjects(other, candidate.bundle) {
			ids = append(ids, other.ID)
		}
	}
	return ids, nil
}

// isDependent reports whether the purge of bundle id needs a proof that its objects are in the candidate, which
// supersedes it or only overlaps it.
func (p *Purger) isDependent(ctx context.Context, id string, isSuperseded bool) (bool, error) {
	reason, _, err := p.catalog.ReadBundleTombstone(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return false, nil
	case err != nil || dropsAllRows(reason):
		return false, err
	case isSuperseded || reason != catalog.ArchivedAgain:
		return isSuperseded, nil
	}
	// Such a bundle is usually lost, and then needs no proof.
	other, err := p.loadCandidate(ctx, id)
	if other == nil {
		return false, err
	}
	return p.hasVersions(ctx, other.keys...)
}
