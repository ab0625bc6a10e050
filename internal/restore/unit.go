package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const reasonRemoved = "erased or expired since the restore was requested"

// errRetryLater is wrapped by the conditions that leave a unit to a later attempt without failing this one.
var errRetryLater = errors.New("a later attempt will retry")

func newBundleOfflineError(b *catalog.Bundle) error {
	return fmt.Errorf("bundle %s is offline, and its retrieval is in progress: %w", b.ID, errRetryLater)
}

// batch is a set of rows, with the bundle that contains them now.
type batch struct {
	bundle *catalog.Bundle
	rows   []manifest.Row
	// suffix is appended to the key of each row at the destination.
	suffix string
}

// restoreUnit restores unit n and commits its results, unless another process holds its lease.
func (a *attempt) restoreUnit(ctx context.Context, w *writer, n int) error {
	directory := a.record.Plan
	isAcquired, err := a.withLease(ctx, directory.getLeaseName(n), func(ctx context.Context, isRetry bool) error {
		// This check follows the acquisition, because a finished unit's lease is removed when its request ends.
		if err := a.checkRequestOpen(ctx); err != nil {
			return err
		}
		if isRetry {
			results, err := a.state.ReadLines[Result](ctx, directory.getReportName(n))
			if err == nil {
				return a.state.WriteJSON(ctx, directory.getStatsName(n), sumResults(results))
			}
			if !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		results, err := a.restoreRows(ctx, w, n, isRetry)
		if err != nil {
			return err
		}
		return a.commitUnit(ctx, n, results)
	})
	switch {
	case !isAcquired:
		a.hasActiveWorker.Store(true)
	case err == nil:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.committedUnits[n] = true
	case errors.Is(err, errRetryLater):
		hclog.FromContext(ctx).Debug("postponed restore unit", "request_id", a.record.ID, "unit", n, "reason", err)
		return nil
	}
	return err
}

// commitUnit stores the results of unit n, unless another process stored its own first, and then their stats.
func (a *attempt) commitUnit(ctx context.Context, n int, results []Result) error {
	data, err := state.EncodeLines(results)
	if err != nil {
		return err
	}
	name := a.record.Plan.getReportName(n)
	_, err = a.state.CompareAndSwap(ctx, name, state.Revision{}, data)
	if errors.Is(err, store.ErrPreconditionFailed) {
		results, err = a.state.ReadLines[Result](ctx, name)
	}
	if err != nil {
		return err
	}
	hclog.FromContext(ctx).Debug("committed restore unit", "request_id", a.record.ID, "unit", n, "object_count", len(results))
	return a.state.WriteJSON(ctx, a.record.Plan.getStatsName(n), sumResults(results))
}

// restoreRows reads the stored rows of unit n, writes those that are still archived, and returns a result for
// each. It fails with errRetryLater if a bundle must be retrieved first.
func (a *attempt) restoreRows(ctx context.Context, w *writer, n int, isRetry bool) ([]Result, error) {
	rows, err := a.readUnit(ctx, a.record.Plan.getUnitName(n))
	if err != nil {
		return nil, err
	}
	u := &a.plan.Units[n]
	batches, results, err := a.locateRows(ctx, batch{a.plan.Bundles[u.BundleIndex], rows, u.getSuffix()}, a.bundleStates[u.BundleIndex].Missing)
	if err != nil {
		return nil, err
	}
	a.options.Progress.Objects.Add(int64(len(results)))
	for _, b := range batches {
		written, err := w.writeBatch(ctx, b, isRetry)
		if errors.Is(err, store.ErrOffline) {
			// The retrieved copy expired during the read.
			_, err = a.requestBundles(ctx, []*catalog.Bundle{b.bundle})
			err = cmp.Or(err, newBundleOfflineError(b.bundle))
		}
		if err != nil {
			return nil, err
		}
		results = append(results, written...)
	}
	return results, nil
}

// locateRows applies the erasures, expiries and repacks since the request was resolved to planned, whose rows are sorted
// by key. It returns the batches to read, and the results of the rows that cannot be read.
func (a *attempt) locateRows(ctx context.Context, planned batch, isBundleMissing bool) ([]batch, []Result, error) {
	view, err := a.reader.GetView(ctx)
	if err != nil {
		return nil, nil, err
	}
	if view == a.resolvedView && !isBundleMissing {
		return []batch{planned}, nil, nil
	}
	bundles := []*catalog.Bundle{planned.bundle}
	liveIDs, err := findLiveBundleIDs(ctx, view, bundles)
	if err != nil {
		return nil, nil, err
	}
	addresses := make([]address.Address, len(planned.rows))
	for i := range planned.rows {
		addresses[i] = planned.bundle.Root.Join(planned.rows[i].Key)
	}
	var found []catalog.Versions
	isInPlace := liveIDs[planned.bundle.ID] && !isBundleMissing
	if isInPlace {
		found, err = view.LookupInBundles(ctx, bundles, addresses)
	} else {
		found, err = view.Lookup(ctx, addresses)
	}
	if err != nil {
		return nil, nil, err
	}
	batches, results := a.groupByBundle(planned, found)
	if isInPlace {
		return batches, results, nil
	}
	batches, failures, err := a.requestReplacements(ctx, batches)
	return batches, append(results, failures...), err
}

// groupByBundle groups the planned rows by the bundle that has them now, according to found. A row that is gone gets a Missing result.
func (a *attempt) groupByBundle(planned batch, found []catalog.Versions) (batches []batch, results []Result) {
	for i, versions := range found {
		row := &planned.rows[i]
		index := slices.IndexFunc(versions, func(c catalog.Copy) bool { return c.Bundle.Root == planned.bundle.Root && isSameCopy(&c.Row, row) })
		if index < 0 {
			results = append(results, a.request.newResult(planned, row, Missing, reasonRemoved))
			continue
		}
		c := &versions[index]
		batchIndex := slices.IndexFunc(batches, func(b batch) bool { return b.bundle.ID == c.Bundle.ID })
		if batchIndex < 0 {
			batchIndex = len(batches)
			batches = append(batches, batch{bundle: c.Bundle, suffix: planned.suffix})
		}
		located := *row
		located.Position = c.Position
		batches[batchIndex].rows = append(batches[batchIndex].rows, located)
	}
	return batches, results
}

// requestReplacements requests the bundles that replaced a planned one. It returns the batches that are readable, and
// the results of those whose bundle is missing.
func (a *attempt) requestReplacements(ctx context.Context, batches []batch) (readable []batch, failures []Result, err error) {
	bundles := make([]*catalog.Bundle, len(batches))
	for i, b := range batches {
		bundles[i] = b.bundle
	}
	states, err := a.requestBundles(ctx, bundles)
	if err != nil {
		return nil, nil, err
	}
	for i, b := range batches {
		switch {
		case states[i].IsUnavailable():
			return nil, nil, newBundleOfflineError(b.bundle)
		case states[i].Missing:
			reason := fmt.Sprintf("its bundle %s is missing: put it back from a copy", a.archive.Address().Join(b.bundle.Name()).Printable())
			for j := range b.rows {
				failures = append(failures, a.request.newResult(b, &b.rows[j], NotRestored, reason))
			}
		default:
			readable = append(readable, b)
		}
	}
	return readable, failures, nil
}
