package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// Deadline is how long a request may stay open. It is shorter than the delay before a replaced bundle is purged.
	Deadline = 14 * 24 * time.Hour
	// maxDeniedAttempts consecutive attempts take longer than IAM needs to propagate a new role.
	maxDeniedAttempts = 6
	// rolePropagationTimeout is that propagation time, counted from the request's submission.
	rolePropagationTimeout = 5 * time.Minute
	// maxViewAge is how long after an erasure a unit can still begin to restore the erased objects.
	maxViewAge = 5 * time.Second

	maxConcurrentUnits = 32
	maxRowsInMemory    = 3 * maxUnitObjects
)

var (
	errRequestEnded    = errors.New("the request has ended")
	errRequestReplaced = fmt.Errorf("%w, and another process has resumed or replaced it", errRequestEnded)
)

// Options configures how one process advances requests. Every field is optional.
type Options struct {
	// Notify is called when a request has completed or failed. If it fails, a later Advance calls it again.
	Notify func(ctx context.Context, status *Status) error
	// FanOut starts workerCount processes, at least two, each of which advances the request without a FanOut.
	FanOut func(ctx context.Context, id string, workerCount int) error
	// OnResolved is called when this process has resolved and priced a request, before any retrieval.
	OnResolved func(status *Status)
	Progress   *Progress
	// NewRole leaves a write that is denied within rolePropagationTimeout to a later Advance.
	NewRole bool
	// LeaveOpen does not close a request that has ended, so that its owner's job still sends the notification.
	LeaveOpen bool
	// Writers is the number of concurrent writes to a bucket.
	Writers int
}

// Progress counts the objects that have a result, for a progress bar.
type Progress struct {
	Objects, Bytes, Total atomic.Int64
}

// Advance does all the work on a request that is possible now. It never waits for a retrieval or for another process.
// If the request fails in this call, it returns both the status and the cause.
func (s *Service) Advance(ctx context.Context, id string, options Options) (*Status, error) {
	r, err := s.readRecord(ctx, id)
	if err != nil {
		return nil, err
	}
	var cause error
	if !r.Phase.IsFinal() {
		a := s.newAttempt(r, options)
		cause = a.runSteps(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		r = a.record
		if !r.Phase.IsFinal() {
			r, err = s.updateProgress(ctx, id, func(r *record, now time.Time) { a.recordOutcome(r, cause, now) })
			if err != nil {
				return nil, errors.Join(cause, err)
			}
		}
		hclog.FromContext(ctx).Debug("advanced restore", "request_id", id, "phase", r.Phase, "remaining", r.Counts.Remaining, "error", cause)
		if r.Closed {
			// Another process closed the request while this one was still writing work files.
			if err := s.removeWorkFiles(ctx, &r.Status, r.Plan); err != nil && !errors.Is(err, errRequestReplaced) {
				return nil, err
			}
		}
		switch r.Phase {
		case Completed, Cancelled:
			cause = nil // The request no longer needs the work that failed.
		case Pending, Retrieving, Restoring:
			return r.getStatus(), cause
		}
	}
	if options.LeaveOpen {
		return r.getStatus(), cause
	}
	status, err := s.closeRequest(ctx, r, options.Notify)
	return status, errors.Join(cause, err)
}

// attempt is the state of one call of Advance.
type attempt struct {
	*Service
	options     Options
	record      *record
	submittedAt time.Time
	// request is the record's, with the destination layout that the plan chose.
	request *Request
	reader  *reader.Reader
	// clockOffset is how far the store's clock is ahead of the local one. Reading that clock costs a request.
	clockOffset time.Duration
	// writingSince is record.WritingSince by the local clock.
	writingSince time.Time

	plan *plan
	// resolvedView is the view from which this attempt made the plan, or nil.
	resolvedView *catalog.View
	// bundleStates has an element for each bundle of the plan. A tombstoned bundle counts as missing.
	bundleStates []retrieval.BundleState
	// hasActiveWorker is true if another process is restoring units.
	hasActiveWorker atomic.Bool

	mu                  sync.Mutex
	retrievingBundleIDs map[string]bool
	committedUnits      map[int]bool
}

func (s *Service) newAttempt(r *record, options Options) *attempt {
	options.Progress = cmp.Or(options.Progress, &Progress{})
	return &attempt{
		Service: s, options: options, record: r, submittedAt: r.SubmittedAt, request: new(r.Request),
		reader:              reader.New(s.archive, reader.Options{MaxViewAge: maxViewAge}),
		retrievingBundleIDs: map[string]bool{}, committedUnits: map[int]bool{},
	}
}

// isReplaced reports whether r is a later submission under the id of this attempt's request.
func (a *attempt) isReplaced(r *record) bool {
	return !r.SubmittedAt.Equal(a.submittedAt) || !r.Request.Equal(a.request)
}

// recordOutcome sets the phase and the error of r after an attempt that ended with cause, which may be nil.
func (a *attempt) recordOutcome(r *record, cause error, now time.Time) {
	if a.isReplaced(r) {
		return
	}
	_, isInvalid := errors.AsType[*ValidationError](cause)
	if errors.Is(cause, store.ErrAccessDenied) || errors.Is(cause, store.ErrNoBucket) {
		r.DeniedAttemptCount++
	} else {
		r.DeniedAttemptCount = 0
	}
	r.Error = ""
	if cause != nil {
		r.Error = cause.Error()
	}
	switch {
	case isInvalid, r.DeniedAttemptCount >= maxDeniedAttempts, errors.Is(cause, manifest.ErrCorrupt):
		r.markEnded(Failed, r.Error, now)
	case now.Sub(r.SubmittedAt) > Deadline:
		r.markEnded(Failed, fmt.Sprintf("not finished within %.0f days: %s", Deadline.Hours()/24, cmp.Or(r.Error, "submit it again")), now)
	case r.Plan != "" && a.bundleStates != nil:
		r.Phase = Restoring
		r.RetrievingBundleCount = len(a.retrievingBundleIDs)
		if r.RetrievingBundleCount > 0 && !a.hasActiveWorker.Load() {
			r.Phase = Retrieving
		}
	}
}

// runSteps resolves the request if it is pending, requests retrievals, and restores the units that are readable.
func (a *attempt) runSteps(ctx context.Context) error {
	now, err := a.state.Now(ctx)
	if err != nil || now.Sub(a.submittedAt) > Deadline {
		return err
	}
	a.clockOffset = time.Until(now)
	a.options.NewRole = a.options.NewRole && now.Sub(a.submittedAt) < rolePropagationTimeout
	if a.record.Phase == Pending {
		if err := a.resolvePlan(ctx); err != nil || a.record.Phase != Restoring {
			return err
		}
		if a.options.OnResolved != nil {
			a.options.OnResolved(a.record.getStatus())
		}
	}
	if a.plan == nil {
		if err := a.loadPlan(ctx); err != nil {
			return err
		}
	}
	a.options.Progress.setCounts(a.record.Counts)
	unfinished := a.listUnfinishedUnits()
	if err := a.requestRetrievals(ctx, unfinished); err != nil {
		return err
	}
	ready := a.filterReadyUnits(unfinished)
	if len(ready) == 0 {
		return nil
	}
	if workerCount := a.getWorkerCount(ready); workerCount > 1 && a.options.FanOut != nil {
		return a.startWorkers(ctx, ready, workerCount, now)
	}
	if err := cmp.Or(a.markRestoring(ctx), a.recordFirstWrite(ctx)); err != nil {
		return err
	}
	return a.restoreReadyUnits(ctx, unfinished)
}

func (p *Progress) setCounts(counts Counts) {
	p.Total.Store(counts.Requested)
	p.Objects.Store(counts.Requested - counts.Remaining)
	p.Bytes.Store(counts.Bytes)
}

// loadPlan reads the plan that an earlier attempt stored, and the results since the record was written.
func (a *attempt) loadPlan(ctx context.Context) error {
	finishedUnits, err := a.readUncountedStats(ctx, a.record)
	if err != nil {
		return err
	}
	a.record.addUnitStats(finishedUnits)
	stored, _, err := a.state.ReadJSON[plan](ctx, a.record.Plan.getPlanName())
	a.plan = &stored
	a.request.hasSourceDirectories = stored.HasSourceDirectories
	return err
}

// listUnfinishedUnits returns the indexes of the plan's units that the record has not counted.
func (a *attempt) listUnfinishedUnits() []int {
	var unfinished []int
	counted := a.record.getCountedUnits()
	for n := range a.plan.Units {
		if counted.Bit(n) == 0 {
			unfinished = append(unfinished, n)
		}
	}
	return unfinished
}

// requestRetrievals requests the offline bundles of units, and sets bundleStates.
func (a *attempt) requestRetrievals(ctx context.Context, units []int) error {
	if a.bundleStates != nil {
		// This attempt has just priced every bundle. Only now is a retrieval upgraded, so that it is requested once.
		tier, days := a.request.Tier, a.request.Days
		defer a.recordRetrieving(a.plan.Bundles, a.bundleStates)
		if err := retrieval.Upgrade(ctx, a.archive, a.plan.Bundles, a.bundleStates, tier, days); err != nil {
			return err
		}
		return retrieval.Request(ctx, a.archive, a.plan.Bundles, a.bundleStates, tier, days)
	}
	view, err := a.reader.GetView(ctx)
	if err != nil {
		return err
	}
	liveIDs, err := findLiveBundleIDs(ctx, view, a.plan.Bundles)
	if err != nil {
		return err
	}
	states := make([]retrieval.BundleState, len(a.plan.Bundles))
	var indexes []int
	for _, n := range units {
		index := a.plan.Units[n].BundleIndex
		states[index].Missing = !liveIDs[a.plan.Bundles[index].ID]
		if !states[index].Missing {
			indexes = append(indexes, index)
		}
	}
	indexes = slices.Compact(slices.Sorted(slices.Values(indexes)))
	bundles := make([]*catalog.Bundle, len(indexes))
	for i, index := range indexes {
		bundles[i] = a.plan.Bundles[index]
	}
	requested, err := a.requestBundles(ctx, bundles)
	if err != nil {
		return err
	}
	for i, index := range indexes {
		states[index] = requested[i]
	}
	a.bundleStates = states
	return nil
}

// findLiveBundleIDs returns a set that contains each of bundles that has no tombstone in view.
func findLiveBundleIDs(ctx context.Context, view *catalog.View, bundles []*catalog.Bundle) (map[string]bool, error) {
	if len(bundles) == 0 {
		return nil, nil
	}
	filter := catalog.Filter{From: bundles[0].First()}
	for _, b := range bundles {
		filter.From = min(filter.From, b.First())
		filter.Through = max(filter.Through, b.First())
	}
	live, err := view.FindBundles(ctx, filter)
	ids := make(map[string]bool, len(live))
	for _, b := range live {
		ids[b.ID] = true
	}
	return ids, err
}

// requestBundles requests the retrieval of the offline ones of bundles, records which are unavailable, and returns the state of each.
func (a *attempt) requestBundles(ctx context.Context, bundles []*catalog.Bundle) ([]retrieval.BundleState, error) {
	states, err := retrieval.RequestBundles(ctx, a.archive, bundles, a.request.Tier, a.request.Days)
	a.recordRetrieving(bundles, states)
	return states, err
}

// recordRetrieving adds to retrievingBundleIDs each of bundles whose element of states is unavailable.
func (a *attempt) recordRetrieving(bundles []*catalog.Bundle, states []retrieval.BundleState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, state := range states {
		if state.IsUnavailable() {
			a.retrievingBundleIDs[bundles[i].ID] = true
		}
	}
}

// filterReadyUnits returns those of unfinished that wait neither for a retrieval nor for older versions of their keys.
func (a *attempt) filterReadyUnits(unfinished []int) []int {
	lowestGeneration := math.MaxInt
	for _, n := range unfinished {
		lowestGeneration = min(lowestGeneration, a.plan.Units[n].Generation)
	}
	return slices.DeleteFunc(slices.Clone(unfinished), func(n int) bool {
		u := &a.plan.Units[n]
		return u.Generation > lowestGeneration || a.bundleStates[u.BundleIndex].IsUnavailable()
	})
}

// markRestoring changes the stored phase from Retrieving to Restoring.
func (a *attempt) markRestoring(ctx context.Context) error {
	if a.record.Phase != Retrieving {
		return nil
	}
	_, err := a.updateKnownRecord(ctx, a.record, func(r *record) bool {
		if r.Phase != Retrieving {
			return false
		}
		r.Phase = Restoring
		r.RetrievingBundleCount = len(a.retrievingBundleIDs)
		return true
	})
	return err
}

// restoreReadyUnits restores one generation of unfinished after another, until a unit has to wait.
func (a *attempt) restoreReadyUnits(parent context.Context, unfinished []int) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	defer task.RunPeriodically(lease.HeartbeatInterval, func() {
		if err := a.checkRequestOpen(ctx); errors.Is(err, errRequestEnded) {
			cancel(err)
		}
	})()
	w := a.newWriter()
	defer w.stopWorkers()
	for ready := a.filterReadyUnits(unfinished); len(ready) > 0; ready = a.filterReadyUnits(unfinished) {
		err := cmp.Or(a.restoreUnits(ctx, w, ready), context.Cause(ctx))
		if errors.Is(err, errRequestEnded) || errors.Is(context.Cause(ctx), errRequestEnded) {
			return nil
		}
		if err != nil || slices.ContainsFunc(ready, func(n int) bool { return !a.committedUnits[n] }) {
			return err
		}
		unfinished = slices.DeleteFunc(unfinished, func(n int) bool { return a.committedUnits[n] })
	}
	return nil
}

// restoreUnits calls restoreUnit concurrently for units, within maxRowsInMemory, and returns the first error. It may shuffle units.
func (a *attempt) restoreUnits(ctx context.Context, w *writer, units []int) error {
	// A random order spreads the writes over prefixes, which S3 limits separately, and reduces contention for leases.
	if len(units) > maxConcurrentUnits {
		rand.Shuffle(len(units), func(i, j int) { units[i], units[j] = units[j], units[i] })
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentUnits)
	rowBudget := semaphore.NewWeighted(maxRowsInMemory)
	for _, n := range units {
		// A unit of large rows or objects weighs as much as one of many rows, so that other workers get a share.
		u := &a.plan.Units[n]
		weight := min(max(u.ObjectCount, u.ByteCount/(maxUnitBytes/maxUnitObjects), u.RowBytes/(maxUnitRowBytes/maxUnitObjects)), maxUnitObjects)
		if rowBudget.Acquire(ctx, weight) != nil {
			break
		}
		group.Go(func() error {
			defer rowBudget.Release(weight)
			return a.restoreUnit(ctx, w, n)
		})
	}
	return group.Wait()
}

// checkRequestOpen fails with errRequestEnded if the request has ended, or was deleted or replaced.
func (a *attempt) checkRequestOpen(ctx context.Context) error {
	r, err := a.readRecord(ctx, a.record.ID)
	if errors.Is(err, ErrNoRequest) || err == nil && (r.Phase.IsFinal() || r.Plan != a.record.Plan || a.isReplaced(r)) {
		return errRequestEnded
	}
	return err
}
