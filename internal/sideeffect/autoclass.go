package sideeffect

import (
	"context"
	"fmt"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// FindAutoclass reports an archive whose bucket ignores the storage class of its bundles. Errors are left to the run
// and to doctor's other checks.
func FindAutoclass(ctx context.Context, stores store.Opener, archive policy.Archive) []Effect {
	objects, _, err := stores.Open(ctx, archive.Address, store.Access{RequesterPays: archive.RequesterPays, ExpectedBucketOwner: archive.ExpectedBucketOwner})
	if err != nil || !objects.Properties().MayHaveAutoclass {
		return nil
	}
	if settings, _ := store.GetSettings(ctx, objects); !settings.HasAutoclass {
		return nil
	}
	return buildEffects(Autoclass, []string{fmt.Sprintf("Autoclass is enabled in %s, so bundles start in STANDARD whatever their "+
		"storage class, and the reported storage costs do not apply. Use a bucket without Autoclass to choose the class.", objects.Root().Printable())}, nil)
}
