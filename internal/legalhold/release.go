package legalhold

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
)

// ErrNotFound is the error for releasing a hold that is not stored.
var ErrNotFound = errors.New("there is no hold")

// Release releases the holds on prefixes under the source of p, whichever tool placed them and under any of the names
// of p. If one of them is not stored, it releases none and fails with ErrNotFound.
func Release(ctx context.Context, documents *state.Store, p *policy.Policy, prefixes []string) error {
	requested := FromPolicy(&policy.Policy{Name: p.Name, Source: p.Source, Retention: &policy.Retention{LegalHolds: prefixes}})
	isSameHold := func(stored, hold Hold) bool {
		return p.HasName(stored.Policy) && stored.Source == hold.Source && stored.Prefix == hold.Prefix
	}
	placed, err := Read(ctx, documents)
	if err != nil {
		return err
	}
	for _, hold := range requested {
		if !slices.ContainsFunc(placed, func(stored Hold) bool { return isSameHold(stored, hold) }) {
			return fmt.Errorf("%w on %s: the archive's holds are %s", ErrNotFound, hold, placed)
		}
	}
	return Update(ctx, documents, func(holds Holds) Holds {
		return slices.DeleteFunc(holds, func(stored Hold) bool {
			return slices.ContainsFunc(requested, func(hold Hold) bool { return isSameHold(stored, hold) })
		})
	})
}
