package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// A request that names at most maxDirectObjects readable objects, of at most maxDirectBytes, is restored without a
// stored plan. It takes seconds, so after a crash it is resolved again.
const (
	maxDirectObjects = 100
	maxDirectBytes   = 64 << 20
)

// resolvePlan resolves a pending request, unless another process holds the lease for that, and updates a.record.
func (a *attempt) resolvePlan(ctx context.Context) error {
	id := a.record.ID
	_, err := a.withLease(ctx, getRequestDirectory(id)+"pinning", func(ctx context.Context, isRetry bool) error {
		if isRetry {
			current, err := a.readRecord(ctx, id)
			if err != nil {
				return err
			}
			if a.isReplaced(current) {
				return errRequestReplaced
			}
			if current.Phase != Pending {
				a.record = current
				return nil
			}
		}
		return a.resolveAndStore(ctx, isRetry)
	})
	if errors.Is(err, errRetryLater) || errors.Is(err, errRequestEnded) {
		return nil
	}
	return err
}

// resolveAndStore resolves the request, stores its plan and moves the record to Restoring. A small request whose
// bundles are readable is restored and completed instead, without a stored plan.
func (a *attempt) resolveAndStore(ctx context.Context, isRetry bool) error {
	request := a.request
	isSmall := request.ObjectsFrom == "" && len(request.Prefixes) == 0 && !request.All && !request.AllVersions && len(request.Objects) <= maxDirectObjects
	p := a.newPlanWriter(ctx, isSmall)
	resolved, err := a.resolveAndPrice(p.ctx, a.reader, request, p.addUnresolved, p.addUnit)
	if err != nil {
		return cmp.Or(p.waitForWrites(), err)
	}
	stats := resolved.preview.Stats
	isDirect := p.isDeferring && resolved.preview.Quote.ByteCount <= maxDirectBytes &&
		!slices.ContainsFunc(resolved.states, func(state retrieval.BundleState) bool { return state.Missing || state.IsUnavailable() })
	if isDirect {
		err = cmp.Or(p.waitForWrites(), a.restoreDirectly(ctx, p, &stats, isRetry))
	} else {
		err = p.storePlan(ctx, resolved.plan)
	}
	if err != nil {
		return err
	}
	updated, err := a.updateKnownRecord(ctx, a.record, func(r *record) bool {
		if r.Phase != Pending || a.isReplaced(r) {
			return false
		}
		r.Phase = Restoring
		r.Plan = p.directory
		r.UnitCount = p.unitCount
		r.Stats = stats
		r.Quote = resolved.preview.Quote
		r.Report = a.stateArchive.Address().Join(layout.State + p.directory.getReportsPrefix())
		if isDirect {
			r.markEnded(Completed, "", time.Now().Add(a.clockOffset).UTC())
		}
		return true
	})
	if err != nil {
		return err
	}
	if a.isReplaced(updated) {
		return errRequestReplaced
	}
	a.record = updated
	if updated.Plan == p.directory {
		a.plan = resolved.plan
		a.resolvedView = resolved.view
		a.bundleStates = resolved.states
	}
	return nil
}

// restoreDirectly restores the units that p has deferred, stores the whole report, and adds the results to stats.
func (a *attempt) restoreDirectly(ctx context.Context, p *planWriter, stats *Stats, isRetry bool) error {
	if err := a.checkRequestOpen(ctx); err != nil {
		return err
	}
	a.options.Progress.setCounts(stats.Counts)
	w := a.newWriter()
	defer w.stopWorkers()
	unitResults := make([][]Result, len(p.deferred))
	err := task.EachIndexed(ctx, maxConcurrentUnits, p.deferred, func(ctx context.Context, i int, b batch) (err error) {
		unitResults[i], err = w.writeBatch(ctx, b, isRetry)
		return err
	})
	if errors.Is(err, store.ErrOffline) {
		return errRetryLater // The retrieved copy expired during the read. The next attempt requests it again.
	}
	if err != nil {
		return err
	}
	results := slices.Concat(unitResults...)
	stats.addStats(sumResults(results))
	return p.writeResults(ctx, p.directory.getReportName(0), append(results, p.unresolved...))
}

// planWriter stores the units and the unresolved names of one attempt to resolve a request.
type planWriter struct {
	*Service
	request   *Request
	directory planDirectory

	// ctx ends when one of writes fails.
	ctx       context.Context
	writes    *errgroup.Group
	rowBudget *semaphore.Weighted

	// isDeferring is true while the units are only kept in deferred.
	isDeferring bool
	deferred    []batch

	unitCount, unresolvedFileCount int
	unresolved                     []Result
}

func (a *attempt) newPlanWriter(ctx context.Context, isDeferring bool) *planWriter {
	p := &planWriter{
		Service: a.Service, request: a.request, isDeferring: isDeferring, rowBudget: semaphore.NewWeighted(2 * maxUnitObjects),
		directory: planDirectory(getRequestDirectory(a.record.ID) + catalog.NewID(time.Now()) + "/"),
	}
	p.writes, p.ctx = errgroup.WithContext(ctx)
	p.writes.SetLimit(maxConcurrentStateRequests)
	return p
}

func (p *planWriter) waitForWrites() error { return p.writes.Wait() }

// addUnit checks the destination of b, and then defers b or starts to store it with all the deferred units.
func (p *planWriter) addUnit(b batch) error {
	opened, err := openDestination(p.ctx, p.stores, p.request, p.request.getDestination(b.bundle))
	if err == nil {
		err = p.checkOriginalAccount(p.ctx, p.request, opened)
	}
	if err != nil {
		return err
	}
	p.deferred = append(p.deferred, b)
	deferredRowCount := 0
	for _, deferred := range p.deferred {
		deferredRowCount += len(deferred.rows)
	}
	// One local path can stand for a directory of any size.
	p.isDeferring = p.isDeferring && deferredRowCount <= maxDirectObjects
	if p.isDeferring {
		return nil
	}
	return p.flushUnits()
}

// flushUnits starts a background write of each deferred unit. waitForWrites returns their error.
func (p *planWriter) flushUnits() error {
	for _, b := range p.deferred {
		if err := p.rowBudget.Acquire(p.ctx, int64(len(b.rows))); err != nil {
			return err
		}
		name := p.directory.getUnitName(p.unitCount)
		p.unitCount++
		p.writes.Go(func() error {
			defer p.rowBudget.Release(int64(len(b.rows)))
			return p.writeUnit(p.ctx, name, b)
		})
	}
	p.deferred = nil
	return nil
}

// storePlan stores all that is outstanding, and then resolved.
func (p *planWriter) storePlan(ctx context.Context, resolved *plan) error {
	err := cmp.Or(p.flushUnits(), p.flushUnresolved())
	if err := cmp.Or(p.waitForWrites(), err); err != nil {
		return err
	}
	return p.state.WriteJSON(ctx, p.directory.getPlanName(), resolved)
}

// writeUnit stores the rows of b as a manifest in the state file name.
func (s *Service) writeUnit(ctx context.Context, name string, b batch) error {
	encoded, err := manifest.Encode(b.bundle.Summary, b.rows)
	if err != nil {
		return err
	}
	data, err := encoded.Bytes()
	if err != nil {
		return err
	}
	return s.state.Write(ctx, name, data)
}

// readUnit returns the rows that writeUnit stored in the state file name.
func (s *Service) readUnit(ctx context.Context, name string) ([]manifest.Row, error) {
	data, _, err := s.state.Read(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := manifest.OpenBytes(ctx, data)
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", layout.State, name, err)
	}
	return file.ReadAll(ctx)
}

// addUnresolved buffers the result of a name that will not be restored. A full buffer is stored, which ends the deferring of units.
func (p *planWriter) addUnresolved(result Result) error {
	p.unresolved = append(p.unresolved, result)
	if len(p.unresolved) < maxUnitObjects {
		return nil
	}
	p.isDeferring = false
	return p.flushUnresolved()
}

// flushUnresolved stores the buffered unresolved results, if any, as the next file of the report.
func (p *planWriter) flushUnresolved() error {
	if len(p.unresolved) == 0 {
		return nil
	}
	p.unresolvedFileCount++
	err := p.writeResults(p.ctx, p.directory.getUnresolvedName(p.unresolvedFileCount), p.unresolved)
	p.unresolved = p.unresolved[:0]
	return err
}

func (p *planWriter) writeResults(ctx context.Context, name string, results []Result) error {
	data, err := state.EncodeLines(results)
	if err != nil {
		return err
	}
	return p.state.Write(ctx, name, data)
}
