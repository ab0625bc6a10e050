package gc

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// AcquireLeases takes the repack lease of each of bundles, and renews the leases until release is called. If another
// process has one of them, it takes none and fails with lease.ErrHeld.
func (s *Session) AcquireLeases(ctx context.Context, bundles ...*catalog.Bundle) (release func(), _ error) {
	releases := make([]func(), len(bundles))
	release = func() {
		_ = task.Each(context.WithoutCancel(ctx), MaxConcurrentRequests, releases, func(_ context.Context, releaseOne func()) error {
			if releaseOne != nil {
				releaseOne()
			}
			return nil
		})
	}
	err := task.EachIndexed(ctx, MaxConcurrentRequests, bundles, func(acquireCtx context.Context, i int, b *catalog.Bundle) error {
		acquired, err := lease.Acquire(acquireCtx, s.Catalog.State(), layout.RepackLeases+b.ID+".json", s.Catalog.Owner())
		if err != nil {
			return err
		}
		stopRenewal := acquired.KeepAlive(ctx)
		releases[i] = func() {
			stopRenewal()
			_ = acquired.Delete(ctx) // An undeleted lease expires.
		}
		return nil
	})
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// DeleteStaleLeases removes the repack leases that were last renewed more than catalog.PurgeDelay ago.
func (s *Session) DeleteStaleLeases(ctx context.Context) error {
	for file, err := range s.Catalog.State().List(ctx, layout.RepackLeases) {
		if err == nil && s.Now.Sub(file.LastModified) > catalog.PurgeDelay {
			err = s.Catalog.State().Remove(ctx, file.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
