package sideeffect

import (
	"context"
	"fmt"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// FindRetainedSources returns what soft delete leaves billed after a run of p has deleted its sources.
func FindRetainedSources(ctx context.Context, stores store.Opener, p *policy.Policy) []Effect {
	source, _, err := stores.Open(ctx, p.Source, store.Access{RequesterPays: p.RequesterPays, ExpectedBucketOwner: p.ExpectedBucketOwner})
	if err != nil {
		return nil // The run and doctor report it.
	}
	return describeSoftDelete(ctx, source, "Soft delete keeps each deleted source in %s, billed, for %s: the saving starts after that.")
}

// FindRetainedArchiveFiles returns how long the files that are deleted from archive stay recoverable and billed.
func FindRetainedArchiveFiles(ctx context.Context, archive store.Store) []Effect {
	return describeSoftDelete(ctx, archive,
		"Soft delete keeps each purged bundle and each replaced state file in %s recoverable, and billed, for %s more. That includes erased objects.")
}

// describeSoftDelete returns the effect of the bucket's soft delete. format takes the bucket and the duration.
func describeSoftDelete(ctx context.Context, objects store.Store, format string) []Effect {
	if !objects.Properties().RetainsDeletedObjects {
		return nil
	}
	settings, err := store.GetSettings(ctx, objects)
	var details []string
	if settings.SoftDeleteDays > 0 {
		details = append(details, fmt.Sprintf(format, objects.Root().Printable(), policy.FormatCount(settings.SoftDeleteDays, "day")))
	}
	return buildEffects(RetainedStorage, details, err)
}
