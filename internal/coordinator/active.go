package coordinator

import (
	"context"
	"errors"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// ListActiveSources returns the source of each run that may still commit. That includes an interrupted run for
// catalog.PurgeDelay after its last write, because a process that has stopped writing may only be slow.
func ListActiveSources(ctx context.Context, archive *catalog.Catalog) ([]address.Address, error) {
	records, err := listRunRecords(ctx, archive.State())
	if err != nil {
		return nil, err
	}
	now, err := archive.State().Now(ctx)
	if err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	var sources []address.Address
	err = task.Each(ctx, maxConcurrentStateReads, records, func(ctx context.Context, record store.Object) error {
		current, err := readRunState(ctx, archive, record.Key)
		if errors.Is(err, ErrNoRun) {
			return nil
		}
		if err == nil && current.isUnfinished() && !current.DryRun && now.Sub(current.lastWriteTime) < catalog.PurgeDelay {
			mutex.Lock()
			defer mutex.Unlock()
			sources = append(sources, current.Source)
		}
		return err
	})
	return sources, err
}
