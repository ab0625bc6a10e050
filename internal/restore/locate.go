package restore

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Versions returns an object's copies, newest first: none if it is not archived.
func (s *Service) Versions(ctx context.Context, at address.Address) (catalog.Versions, error) {
	return reader.New(s.archive, reader.Options{}).ListVersions(ctx, at)
}

// Location is an archived copy, with the state of its bundle and the price of restoring it.
type Location struct {
	catalog.Copy
	// IsNewest is true for the copy that a restore without a version id returns. No copy has it if the key is deleted.
	IsNewest bool
	State    retrieval.BundleState
	// Quotes has an element for each tier of the bundle's class, or one if no retrieval is needed.
	Quotes []*Quote
}

// Locate describes each of an object's versions. It needs only read access. Nil prices are the built-in ones.
func (s *Service) Locate(ctx context.Context, versions catalog.Versions, prices map[string]float64) ([]Location, error) {
	bundles := make([]*catalog.Bundle, len(versions))
	for i, c := range versions {
		bundles[i] = c.Bundle
	}
	states, err := retrieval.GetBundleStates(ctx, s.archive, bundles)
	if err != nil {
		return nil, err
	}
	locations := make([]Location, len(versions))
	for i, c := range versions {
		locations[i] = Location{Copy: c, IsNewest: i == 0 && !reader.IsDeleted(versions), State: states[i]}
		tiers := states[i].StorageClass.Tiers()
		if len(tiers) == 0 || states[i].Availability != store.Offline {
			tiers = []policy.Tier{DefaultTier}
		}
		for _, tier := range tiers {
			builder := quoteBuilder{archive: s.archive.Address(), request: new(Request{Tier: tier, Prices: prices}.WithDefaults())}
			builder.addRows(c.Bundle, []manifest.Row{c.Row})
			quote, err := builder.computeQuote(states[i : i+1])
			if err != nil {
				return nil, err
			}
			locations[i].Quotes = append(locations[i].Quotes, quote)
		}
	}
	return locations, nil
}

// Availability is "readable", "frozen", "thawing" or "missing".
func (l *Location) Availability() string {
	switch {
	case l.State.Missing:
		return "missing"
	case l.State.Availability == store.Offline:
		return "frozen"
	case l.State.Availability == store.Retrieving:
		return "thawing"
	}
	return "readable"
}
