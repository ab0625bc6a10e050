package usage

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxRecentPruneIDs is how many other updates may come between an update and its retry.
const maxRecentPruneIDs = 16

// unmeasuredRequests are those that a prune sends outside a Recorder's measurement: opening the archive, and reading
// and writing the ledger.
var unmeasuredRequests = store.RequestCounts{Head: 1, Get: 2, Put: 1}

// Recorder adds one prune to the ledger of an archive.
type Recorder struct {
	catalog         *catalog.Catalog
	initialRequests store.RequestCounts
}

// NewRecorder starts to count the requests that are sent through the opener of c.
func NewRecorder(c *catalog.Catalog) *Recorder {
	return &Recorder{catalog: c, initialRequests: c.CountRequests()}
}

// RecordStorage adds the storage of every file up to now. Call it before bundles are purged.
func (r *Recorder) RecordStorage(ctx context.Context) error {
	files, err := listFiles(ctx, r.catalog)
	if err != nil {
		return err
	}
	return r.updateLedger(ctx, func(l *ledger) { l.addStorage(files) })
}

// NewStorageHook returns a function that calls RecordStorage on its first call, for a purge outside a prune. It never
// fails, because accounting must not delay an erasure.
func (r *Recorder) NewStorageHook() func(context.Context) error {
	var once sync.Once
	return func(ctx context.Context) error {
		once.Do(func() {
			if err := r.RecordStorage(ctx); err != nil {
				hclog.FromContext(ctx).Debug("storage not recorded in the usage ledger", "error", err)
			}
		})
		return nil
	}
}

// RecordRuns adds the runs whose records were last written before cutoff. Delete those records only after it succeeds.
func (r *Recorder) RecordRuns(ctx context.Context, cutoff time.Time) error {
	reports, err := coordinator.ListReports(ctx, r.catalog, func(writtenAt time.Time) bool { return writtenAt.Before(cutoff) })
	if err != nil || len(reports) == 0 {
		return err
	}
	return r.updateLedger(ctx, func(l *ledger) {
		l.addRuns(reports, cutoff)
		if cutoff.After(l.RunsBefore) {
			l.RunsBefore = cutoff
		}
	})
}

// RecordPrune adds the objects that expired at now, the charges of repacks, and the requests since NewRecorder.
func (r *Recorder) RecordPrune(ctx context.Context, now time.Time, expired pricing.ObjectStats, repackCharges pricing.Dollars) error {
	requests := r.catalog.CountRequests().Minus(r.initialRequests).Plus(unmeasuredRequests)
	pruneID := catalog.NewID(now)
	return r.updateLedger(ctx, func(l *ledger) {
		if slices.Contains(l.RecentPruneIDs, pruneID) {
			return
		}
		l.RecentPruneIDs = append(l.RecentPruneIDs[max(0, len(l.RecentPruneIDs)+1-maxRecentPruneIDs):], pruneID)
		month, fraction := l.getMonth(now)
		month.Expired = month.Expired.addObjects(expired, fraction)
		month.Requests = month.Requests.Plus(requests)
		month.RepackCharges += repackCharges
	})
}

// updateLedger applies update, which must be idempotent, by compare-and-swap.
func (r *Recorder) updateLedger(ctx context.Context, update func(*ledger)) error {
	_, err := r.catalog.State().UpdateJSON(ctx, layout.UsageLedger, func(l *ledger, _ state.Revision) error {
		if err := l.checkVersion(); err != nil {
			return err
		}
		l.Version = ledgerVersion
		update(l)
		return nil
	})
	if err != nil {
		return fmt.Errorf("update the usage ledger: %w", err)
	}
	return nil
}
