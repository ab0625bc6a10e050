package importer

import (
	"context"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// maxConcurrentRetrievals keeps the rate under the 1,000 RestoreObject calls a second that S3 allows an account.
const maxConcurrentRetrievals = 32

// listUnavailableFiles returns the files that must be read and are offline or being retrieved.
func (im *Importer) listUnavailableFiles() []*inputFile {
	return slices.DeleteFunc(slices.Clone(im.files), func(file *inputFile) bool { return !file.needsRead() || file.availability == store.Online })
}

// GetQuote prices reading the files that are not imported yet, including the retrieval of offline ones at tier for days.
func (im *Importer) GetQuote(prices *pricing.Prices, tier policy.Tier, days int) (*retrieval.Quote, error) {
	quote := &retrieval.Quote{Tier: tier}
	for _, file := range im.files {
		if !file.needsRead() || !im.source.Store.Properties().IsBilled {
			continue
		}
		state := retrieval.BundleState{Availability: file.availability, StorageClass: file.StorageClass}
		if err := quote.AddBundle(prices.ForCloud(im.source.Store.Root().Cloud()), &catalog.Bundle{StoredBytes: file.Size}, state, pricing.ObjectStats{ObjectCount: 1, ByteCount: file.Size}, days); err != nil {
			return nil, err
		}
	}
	return quote, nil
}

// RequestRetrievals starts the retrievals that GetQuote priced. It does not wait for them.
func (im *Importer) RequestRetrievals(ctx context.Context, tier policy.Tier, days int) error {
	return task.Each(ctx, maxConcurrentRetrievals, im.listUnavailableFiles(), func(ctx context.Context, file *inputFile) error {
		if file.availability != store.Offline && !retrieval.CanUpgrade(retrieval.BundleState{Availability: file.availability}, tier) {
			return nil
		}
		file.availability = store.Retrieving
		return store.RequestRetrieval(ctx, im.source.Store, file.Key, retrieval.GetOfferedTier(file.StorageClass, tier), days)
	})
}

// WaitForRetrievals blocks until a file that is being retrieved is no longer, so that Run can read it before its copy expires.
func (im *Importer) WaitForRetrievals(ctx context.Context) error {
	files := slices.DeleteFunc(im.listUnavailableFiles(), func(file *inputFile) bool { return file.availability != store.Retrieving })
	return retrieval.Poll(ctx, func() (bool, error) {
		err := task.Each(ctx, maxConcurrentHeads, files, func(ctx context.Context, file *inputFile) error {
			info, err := im.source.Store.Head(ctx, store.Ref{Key: file.Key, ETag: file.ETag})
			file.availability = info.Availability
			return err
		})
		return len(files) == 0 || slices.ContainsFunc(files, func(file *inputFile) bool { return file.availability != store.Retrieving }), err
	})
}
