package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// minLockDuration keeps a carried-over lock from ending before its bundle is stored, which S3 would reject.
const minLockDuration = 24 * time.Hour

// RepackInterval is the minimum age at which an erasure repacks a bundle that a repack wrote, so that the erasures of
// that period share one repack. With a 48-hour retrieval and catalog.PurgeDelay, each still completes within 30 days.
const RepackInterval = 10 * 24 * time.Hour

// repackPlan describes the replacement of some bundles by one.
type repackPlan struct {
	inputs []*catalog.Bundle
	// class is the new bundle's storage class.
	class policy.StorageClass
	// liveFraction is the fraction of the inputs' size that is visible.
	liveFraction float64
	// forErasure means that minimum storage durations and locks do not delay the repack.
	forErasure bool
}

// getEarliestInput returns the input whose time the new bundle's ID gets. Readers take the time in an ID for one that
// precedes the reads of all the bundle's rows.
func (p *repackPlan) getEarliestInput() *catalog.Bundle {
	return slices.MinFunc(p.inputs, func(a, b *catalog.Bundle) int { return cmp.Compare(a.ID, b.ID) })
}

// RepackForErasure replaces each of the live bundles ids with a copy that lacks its tombstoned rows. A dry run has
// written no tombstone, so it also leaves out the rows for which isErased is true.
func (s *Session) RepackForErasure(ctx context.Context, ids []string, isErased func(*catalog.Bundle, *manifest.Row) bool) error {
	plans := make([]*repackPlan, len(ids))
	err := task.EachIndexed(ctx, MaxConcurrentManifests, ids, func(ctx context.Context, i int, id string) (err error) {
		plans[i], err = s.planErasureRepack(ctx, id, isErased)
		if err != nil {
			s.setRepackDelay(id, Delay{For: WaitProblem})
		}
		return s.RecordProblem(id, err)
	})
	if err != nil {
		return err
	}
	return s.runRepacks(ctx, slices.DeleteFunc(plans, func(plan *repackPlan) bool { return plan == nil }))
}

// planErasureRepack returns the plan that rewrites bundle id with its visible rows, or nil if it is purged. It reads the
// summary from the manifest, since the index may lack it.
func (s *Session) planErasureRepack(ctx context.Context, id string, isErased func(*catalog.Bundle, *manifest.Row) bool) (*repackPlan, error) {
	b, err := s.Catalog.DescribeBundle(ctx, id)
	if b == nil {
		return nil, err
	}
	var live pricing.ObjectStats
	err = s.VisitLiveRows(ctx, s.Tombstones, b, func(rows []manifest.Row) error {
		for i := range rows {
			if !s.DryRun || !isErased(b, &rows[i]) {
				live.ObjectCount++
				live.ByteCount += rows[i].Size
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &repackPlan{inputs: []*catalog.Bundle{b}, class: b.StorageClass, liveFraction: getLiveFraction(b, live), forErasure: true}, nil
}

// GetRepackDelay returns the result of the Session's attempt to repack bundle id.
func (s *Session) GetRepackDelay(id string) (_ Delay, wasAttempted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delay, wasAttempted := s.repackDelays[id]
	return delay, wasAttempted
}

func (s *Session) setRepackDelay(id string, delay Delay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.repackDelays[id] = delay
}

// runRepacks attempts each plan, and records the resulting delay of its inputs.
func (s *Session) runRepacks(ctx context.Context, plans []*repackPlan) error {
	return task.Each(ctx, MaxConcurrentManifests, plans, func(ctx context.Context, plan *repackPlan) error {
		r := &repacker{Session: s, repackPlan: plan}
		delay, err := r.replaceInputs(ctx)
		if errors.Is(err, store.ErrOffline) { // The retrieved copy expired during the read.
			delay = r.recordRetrieval()
			err = nil
		}
		if err != nil {
			delay = Delay{For: WaitProblem}
		}
		for _, b := range plan.inputs {
			hclog.FromContext(ctx).Debug("repack decision", "bundle", b.ID, "storage_class", plan.class, "for_erasure", plan.forErasure,
				"waits_for", delay.For, "until", delay.Until, "dry_run", s.DryRun, "error", err)
			s.setRepackDelay(b.ID, delay)
		}
		return s.RecordProblem(plan.inputs[0].ID, err)
	})
}

// repacker is one attempt to carry out a repackPlan.
type repacker struct {
	*Session
	*repackPlan
	// lock is the longest remaining Object Lock retention of the inputs.
	lock *policy.ObjectLock
	// hasFormat2Input is set if the manifest of an input does not have format 1.
	hasFormat2Input bool
	draft           *catalog.Draft
}

// replaceInputs commits the new bundle and tombstones the inputs, or returns what delays that.
func (r *repacker) replaceInputs(ctx context.Context) (Delay, error) {
	if err := r.BeforeDelete(ctx); err != nil {
		return Delay{}, err
	}
	var delay Delay
	if r.liveFraction > 0 {
		var err error
		delay, err = r.prepareInputs(ctx)
		if err != nil || delay.For == WaitObjectLock {
			return delay, err
		}
	}
	if r.DryRun {
		return delay, r.recordDryRun(ctx)
	}
	if delay.For != "" {
		return delay, nil
	}
	byteCount, err := r.readInputFooters(ctx)
	if err != nil {
		return Delay{}, err
	}
	releaseMemory, err := r.ReserveMemory(ctx, byteCount)
	if err != nil {
		return Delay{}, err
	}
	defer releaseMemory()
	otherRepackDelay := Delay{For: WaitRepack, Until: r.Now.Add(catalog.PurgeDelay)}
	releaseLeases, err := r.AcquireLeases(ctx, r.inputs...)
	if errors.Is(err, lease.ErrHeld) {
		return otherRepackDelay, nil
	}
	if err != nil {
		return Delay{}, err
	}
	defer releaseLeases()
	// The session's view may be hours old.
	inputIDs := catalog.GetBundleIDs(r.inputs)
	tombstones, err := r.Catalog.ReadBundleTombstones(ctx, inputIDs...)
	if err != nil || slices.ContainsFunc(inputIDs, tombstones.IsBundleTombstoned) {
		return otherRepackDelay, err
	}
	output, err := r.writeOutput(ctx, tombstones)
	if err != nil {
		return Delay{}, err
	}
	if output == nil {
		return Delay{}, r.tombstoneInputs(ctx, catalog.Emptied, 0, 0)
	}
	r.addLiveBundle(output)
	err = task.Each(ctx, MaxConcurrentManifests, r.inputs, func(ctx context.Context, b *catalog.Bundle) error {
		return r.copyNewMarkers(ctx, b, output)
	})
	if err != nil {
		return Delay{}, err
	}
	return Delay{}, r.tombstoneInputs(ctx, catalog.Replaced, output.StoredBytes, output.ManifestBytes)
}

// prepareInputs reads the inputs' locks and storage classes, and requests the retrieval of those that are offline,
// unless the repack waits for RepackInterval. A lock that outlasts the purge delay postpones any repack but an erasure's.
func (r *repacker) prepareInputs(ctx context.Context) (Delay, error) {
	var offline []*catalog.Bundle
	for _, b := range r.inputs {
		info, err := r.Catalog.Store().Head(ctx, store.Ref{Key: r.Catalog.BundleKey(b)})
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("%s is gone, so its other objects cannot be moved; put it back, or erase them too: %w", r.FormatBundleAddress(b), err)
		}
		if err != nil {
			return Delay{}, err
		}
		delay := getLockDelay(&info)
		if !r.forErasure && delay.For != "" && (delay.Until.IsZero() || delay.Until.After(r.Now.Add(catalog.PurgeDelay))) {
			return delay, nil
		}
		if remaining := info.LockedUntil.Sub(info.ObservedAt); remaining > 0 && (r.lock == nil || remaining > r.lock.For.Std()) {
			r.lock = &policy.ObjectLock{Mode: info.LockMode, For: policy.Duration(max(remaining, minLockDuration))}
		}
		if r.Catalog.Store().Properties().HasStorageClasses() && info.StorageClass.ColderThan(r.class) {
			r.class = info.StorageClass // A lifecycle rule has moved it.
		}
		if info.Availability != store.Online {
			offline = append(offline, b)
		}
	}
	var delay Delay
	sharedAt := r.inputs[0].ArchivedAt.Add(RepackInterval)
	switch {
	case r.forErasure && !r.RepackNow && len(r.inputs[0].Supersedes) > 0 && r.Now.Before(sharedAt):
		delay = Delay{For: WaitSharedRepack, Until: sharedAt.Add(catalog.PurgeDelay)}
		if len(offline) > 0 {
			delay.Until = delay.Until.Add(r.getRetrievalDuration())
		}
	case len(offline) == 0:
		return Delay{}, nil
	case r.DryRun:
		delay = r.recordRetrieval()
	default:
		if _, err := retrieval.RequestBundles(ctx, r.Catalog, offline, r.Tier, r.retrievalDays); err != nil {
			return Delay{}, err
		}
		delay = r.recordRetrieval()
	}
	if r.lock != nil && r.Now.Add(r.lock.For.Std()).After(delay.Until) {
		delay.Until = r.Now.Add(r.lock.For.Std())
		delay.Locked = true
	}
	return delay, nil
}

// recordRetrieval counts the inputs in Report.Retrieving, and returns the delay until their purge.
func (r *repacker) recordRetrieval() Delay {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Retrieving.Add(r.inputs...)
	return Delay{For: WaitRetrieval, Until: r.Now.Add(r.getRetrievalDuration() + catalog.PurgeDelay)}
}

// getRetrievalDuration returns how long a retrieval of the first input takes at the session's tier.
func (r *repacker) getRetrievalDuration() time.Duration {
	// An offline bundle whose recorded class is online was moved by a lifecycle rule: assume the slowest class.
	class := r.inputs[0].StorageClass
	return cmp.Or(pricing.RetrievalDuration(class, retrieval.GetOfferedTier(class, r.Tier)), pricing.RetrievalDuration(policy.DeepArchive, retrieval.GetOfferedTier(policy.DeepArchive, r.Tier)))
}

// recordDryRun updates the session as if the repack had been carried out.
func (r *repacker) recordDryRun(ctx context.Context) error {
	if r.liveFraction == 0 {
		return r.tombstoneInputs(ctx, catalog.Emptied, 0, 0)
	}
	storedBytes, manifestBytes := r.estimateOutputBytes()
	return r.tombstoneInputs(ctx, catalog.Replaced, storedBytes, manifestBytes)
}

// readInputFooters sets hasFormat2Input, and returns the decoded size of the inputs' rows.
func (r *repacker) readInputFooters(ctx context.Context) (byteCount int64, _ error) {
	for _, b := range r.inputs {
		file, err := r.Catalog.OpenManifest(ctx, b.ID, b.ManifestBytes)
		if err != nil {
			return 0, err
		}
		byteCount += estimateRowBytes(file)
		r.hasFormat2Input = r.hasFormat2Input || !file.IsFormat1
	}
	return byteCount, nil
}

// estimateRowBytes returns the decoded size of a manifest's rows, which a draft keeps until its commit.
func estimateRowBytes(file *manifest.File) (byteCount int64) {
	for group := range file.Groups() {
		byteCount += file.EstimateGroupBytes(group)
	}
	return byteCount
}

// writeOutput commits a bundle of the inputs' live rows, or returns nil if there is none.
func (r *repacker) writeOutput(ctx context.Context, tombstones *catalog.Tombstones) (_ *catalog.Bundle, err error) {
	defer func() {
		if r.draft != nil {
			err = cmp.Or(err, r.draft.Close(ctx))
		}
	}()
	for _, b := range r.inputs {
		var rows []manifest.Row
		err := r.VisitLiveRows(ctx, tombstones, b, func(batch []manifest.Row) error {
			rows = append(rows, batch...)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 && r.draft == nil {
			r.draft, err = r.Catalog.BeginDraft(ctx, r.getDraftOptions())
			if err != nil {
				return nil, err
			}
		}
		if len(rows) > 0 && b.Format == policy.Raw {
			return r.copyRawBundle(ctx, b, rows[0])
		}
		err = reader.ReadRows(ctx, r.Catalog, b, rows, func(row *manifest.Row, body io.Reader) error {
			if err := r.draft.Add(*row, body); err != nil {
				return fmt.Errorf("move %s: %w", b.Root.Join(row.Key).Printable(), err)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if r.draft == nil {
		return nil, nil
	}
	return r.draft.Commit(ctx)
}

// copyRawBundle commits a server-side copy of b, whose only row is row.
func (r *repacker) copyRawBundle(ctx context.Context, b *catalog.Bundle, row manifest.Row) (*catalog.Bundle, error) {
	// The new row gets the hash that the store computes, so b must still have its committed checksum.
	if isStored, err := r.Catalog.IsStored(ctx, b); err != nil || !isStored {
		return nil, cmp.Or(err, fmt.Errorf("%s has changed since it was stored: %w", r.FormatBundleAddress(b), bundle.ErrCorrupt))
	}
	return r.draft.CommitCopy(ctx, r.Catalog.Store(), store.Ref{Key: r.Catalog.BundleKey(b)}, row)
}

// getDraftOptions describes the new bundle: it keeps the inputs' earliest partition, and supersedes them and their unpurged predecessors.
func (r *repacker) getDraftOptions() catalog.DraftOptions {
	first := r.inputs[0]
	options := catalog.DraftOptions{
		Root: first.Root, Policy: first.Policy, Format: first.Format, AutoExtract: first.AutoExtract,
		StorageClass: r.class, Lock: r.lock, IsFormat1: !r.hasFormat2Input, Partition: catalog.GetIDTime(r.getEarliestInput().ID),
	}
	for _, b := range r.inputs {
		options.SizeHint += b.StoredBytes
		options.Supersedes = append(options.Supersedes, b.ID)
		// Copy the unpurged IDs of b.Supersedes, so that Purger verifies the new bundle before it purges them.
		for _, id := range b.Supersedes {
			if r.IsLive(id) || r.IsTombstoned(id) {
				options.Supersedes = append(options.Supersedes, id)
			}
		}
	}
	return options
}

// tombstoneInputs tombstones every input and updates the report. storedBytes and manifestBytes are the new bundle's.
func (r *repacker) tombstoneInputs(ctx context.Context, reason catalog.TombstoneReason, storedBytes, manifestBytes int64) error {
	for _, b := range r.inputs {
		if err := r.TombstoneBundle(ctx, b, reason); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Price.add(r.priceRepack(r.repackPlan))
	if reason == catalog.Emptied {
		return nil
	}
	r.report.MonthlySaving -= r.getMonthlyCost(r.class, storedBytes, manifestBytes)
	if r.class == r.inputs[0].StorageClass {
		r.report.Repacked.Add(r.inputs...)
	} else {
		r.report.Transitioned.Add(r.inputs...)
	}
	return nil
}
