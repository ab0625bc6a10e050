package simulation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

// visibleCopies are the copies that a reader finds of each key.
type visibleCopies map[string]catalog.Versions

func lookUpAllKeys(ctx context.Context, p *process) (*catalog.Catalog, visibleCopies, error) {
	c, err := p.openCatalog(ctx)
	if errors.Is(err, catalog.ErrNoArchive) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	view, err := c.OpenView(ctx)
	if err != nil {
		return nil, nil, err
	}
	visible := visibleCopies{}
	for _, key := range keys {
		found, err := view.Lookup(ctx, []address.Address{sourceRoot.Join(key)})
		if err != nil {
			return nil, nil, err
		}
		visible[key] = found[0]
	}
	scanned := visibleCopies{}
	for versions, err := range view.Scan(ctx, sourceRoot) {
		if err != nil {
			return nil, nil, err
		}
		scanned[versions[0].Key] = versions
	}
	for _, key := range keys {
		if listed, found := formatCopies(scanned[key]), formatCopies(visible[key]); listed != found {
			p.withLock(func() {
				p.simulation.addViolation(wrongAnswer, "a listing gives %s for %q, and a lookup %s", listed, key, found)
			})
		}
	}
	return c, visible, nil
}

// auditArchive checks the expected copies against what a reader finds now, with no repair before it.
func (s *simulation) auditArchive() {
	if len(s.lostObjects) > 0 {
		return
	}
	s.runWithoutFaults("look up every key", func(ctx context.Context, p *process) error {
		c, visible, err := lookUpAllKeys(ctx, p)
		if err == nil {
			p.withLock(func() { s.assertCopiesPresent(c, visible) })
		}
		return err
	})
}

func (s *simulation) assertCopiesPresent(c *catalog.Catalog, visible visibleCopies) {
	satisfies := func(e *expectedCopy, archived catalog.Copy) bool {
		_, stored := s.archiveBucket.Get(c.BundleKey(archived.Bundle))
		return stored && e.acceptsFingerprint(fingerprintOfRow(&archived.Row))
	}
	s.assertErasedHidden(visible)
	s.assertDeletesHonoured(visible)
	s.assertMatchesStoredCopies(visible)
	for _, e := range s.destroyed {
		if !slices.ContainsFunc(visible[e.key], func(archived catalog.Copy) bool { return satisfies(e, archived) }) && !s.mayBeRemoved(e) {
			s.addViolation(lost, "%s destroyed %s, and the archive has only %s", e.deletedBy.name, e.version, formatCopies(visible[e.key]))
		}
	}
	for key, e := range s.deleted {
		copies := visible[key]
		newest, exists := copies.Pick("", time.Time{})
		if exists && satisfies(e, newest) ||
			s.awaitsMarkerRemoval(e) || s.hasConcurrentReader(e) || s.isHiddenByRollBack(e) || s.mayCopyBeErased(e) {
			continue
		}
		expiry := s.findExpiry(e)
		s.coverIf(newestExpiredFirst, expiry != nil && len(copies) > 0)
		if expiry == nil {
			s.addViolation(stale, "%s deleted %s, and a restore would give the first of %s", e.deletedBy.name, e.version, formatCopies(copies))
		} else if exists && s.isRollBack(e, expiry, newest) {
			s.addViolation(stale, "%s expired %s, and the key rolled back to %s", expiry.by.name, e.version, formatCopies(copies))
		}
	}
}

// isRollBack reports whether newest is a copy of an older version that the prune could see when it expired e.
func (s *simulation) isRollBack(e *expectedCopy, expiry *removal, newest catalog.Copy) bool {
	b := s.findBundle(newest.Bundle.ID)
	return s.damageTick == 0 && newest.LastModified.Before(e.modified) && b.commitTick < expiry.by.startTick
}

// awaitsMarkerRemoval reports whether a process put a delete marker on a version that it never read. That process, or
// the next run, must remove the marker.
func (s *simulation) awaitsMarkerRemoval(e *expectedCopy) bool {
	return e.hiddenBy != nil && (!s.finalRunDone || s.failedWithoutRecord(e.hiddenBy)) && slices.Contains(s.stored[e.key], e.version) &&
		!e.hiddenBy.hasRead(e.version)
}

// hasConcurrentReader reports whether e was deleted on an older copy while another process read a different version.
func (s *simulation) hasConcurrentReader(e *expectedCopy) bool {
	return (e.reinstated || e.bytesOnly || len(e.equivalentVersions) > 1) && slices.ContainsFunc(s.actors, func(other *actor) bool {
		return other != e.deletedBy && other.lastRequestTick > e.deletedBy.startTick && other.startTick < e.deleteTick &&
			slices.ContainsFunc(other.reads, func(r read) bool { return r.key == e.key && r.version != e.version })
	})
}

// isHiddenByRollBack reports whether e got the delete marker meant for a later version with the same bytes, which the
// owner had just deleted by its ID. If a later run destroys e, it is expected in the archive like any other.
func (s *simulation) isHiddenByRollBack(e *expectedCopy) bool {
	return e.reinstated && slices.ContainsFunc(e.deletedBy.reads, func(r read) bool {
		return r.key == e.key && r.sum == e.sum && r.createdTick > e.createdTick && r.tick < e.lastCurrentTick
	})
}

func formatCopies(copies catalog.Versions) string {
	var texts []string
	for _, c := range copies {
		texts = append(texts, fmt.Sprintf("%.8s %s seen %s in %s, marker %v", c.Version, fingerprintOfRow(&c.Row), c.ObservedAt.Format(time.StampMilli), c.Bundle.ID, c.Marker))
	}
	return fmt.Sprintf("%q", texts)
}

// finishHistory ends the faults and the processes, and checks that one fault-free run finishes all that they left.
func (s *simulation) finishHistory(seed uint64) {
	s.random = newRandom(seed, 1<<63)
	for len(s.suspended) > 0 {
		if p := chooseOne(s.random, s.suspended...); s.drawPercent(50) {
			s.killProcess(p)
		} else {
			s.resumeProcess(p, nil)
		}
	}
	if len(s.bundles)+len(s.erasures) > 0 {
		s.auditArchive()
	}
	s.table.Create()
	s.repairArchive()
	if s.versioning == s3server.Suspended {
		s.setVersioning(s3server.Enabled)
	}
	wait := chooseOne(s.random, lease.Duration+time.Minute, catalog.PurgeDelay+day)
	s.advanceClock(wait)
	rules := policy.Policy{
		Source: sourceRoot, DeleteSource: true, Retention: &policy.Retention{ObjectLock: s.retention.ObjectLock}, NoncurrentVersions: s.drawPercent(30),
		Bundle: policy.Bundle{Format: policy.Tar, StorageClass: policy.Standard, Size: bundleBytes},
	}
	if len(s.violations) > 0 || !s.runWithoutFaults("archive "+formatJSON(rules), newArchiveCommand(rules)) {
		return
	}
	s.finalRunDone = true
	s.assertSourceFreed(rules.NoncurrentVersions)
	s.assertNothingPending(wait > purgeDelay && s.retention.ObjectLock == nil)
	if slices.ContainsFunc(s.actors, s.failedWithoutRecord) {
		s.recordCoverage(failedAfterLeaseLoss)
		s.reindexAfterRetrieval()
	}
	if s.hasRetention {
		s.finishRetention()
	}
	if s.hasLostSegment {
		// Readers are correct without the segment, but verify rightly reports it until a writer needs it or reindex runs.
		s.auditArchive()
		s.runWithoutFaults("reindex", newReindexCommand(false))
	}
	s.runWithoutFaults("verify, and read everything", s.verifyAndReadAll)
}

// failedWithoutRecord reports a process that lost its lease, continued without its pending record, and then
// failed. No run finds what it left half done. That must lose nothing, but it may take `reindex` or a lifecycle rule.
func (s *simulation) failedWithoutRecord(a *actor) bool {
	p := s.processes[a.name]
	return p.recordRemoved && (p.err != nil || p.deletesFailed)
}

func (s *simulation) reindexAfterRetrieval() {
	for range 2 {
		s.runWithoutFaults("reindex", newReindexCommand(false))
		s.advanceClock(2 * time.Hour)
	}
}

// mustBeFreed reports whether the product archived v and put a delete marker on it. An interrupted delete is not
// resumed if its bundle may have been retired or lost since.
func (s *simulation) mustBeFreed(v *version) bool {
	a := v.hiddenBy
	if a != nil && a.inDoubt && slices.ContainsFunc(a.reads, func(r read) bool { return r.version == v && v.hasChangedSince(r.tick) }) {
		return false // Freeing it would lose the change, and after a crash the marker may be the owner's.
	}
	return a != nil && a.hasRead(v) && !s.failedWithoutRecord(a) && (!a.inDoubt || !slices.ContainsFunc(s.bundles, func(b *bundleRecord) bool { return !b.retiredAt.IsZero() }) && s.damageTick == 0)
}

func (s *simulation) assertSourceFreed(noncurrentToo bool) {
	for _, key := range keys {
		for _, v := range s.stored[key] {
			_, uploading := s.uploads[key]
			s.coverIf(keptForUpload, uploading)
			s.coverIf(keptForReplication, v.awaitsReplication())
			// A bundle stores no annotations, and no delete by ID may name the null version.
			mustStay := s.ignoredConditions == s3server.Everywhere || v.annotatedTick > 0 || uploading || v.awaitsReplication() ||
				s.mayBeSkippedAsErased(v) || v.id == nullVersion && v != s.current[key]
			if !mustStay && (v == s.current[key] || s.mustBeFreed(v) || noncurrentToo) {
				s.addViolation(unconverged, "%s is still stored", v)
			}
		}
	}
	if s.ignoredConditions == s3server.Everywhere && len(s.destroyed)+len(s.deleted) > 0 {
		s.addViolation(lost, "objects were deleted from a store that ignores conditions")
	}
	for _, key := range s.source.Keys("") {
		if !slices.Contains(keys, key) {
			s.addViolation(unconverged, "%q was left in the source", key)
		}
	}
}

// A bundle that was stored and never committed keeps its pending record through the grace period.
func (s *simulation) assertNothingPending(afterGrace bool) {
	if uploads := s.archiveBucket.Uploads(); len(uploads) > 0 {
		s.addViolation(unconverged, "incomplete uploads remain: %q", uploads)
	}
	for _, key := range s.archiveBucket.Keys(pendingPrefix) {
		id := strings.TrimSuffix(strings.TrimPrefix(key, pendingPrefix), ".json")
		has := func(prefix string) bool {
			return slices.ContainsFunc(s.archiveBucket.Keys(prefix), func(key string) bool { return strings.Contains(key, id) })
		}
		if afterGrace || !has(bundlesPrefix) || has(manifestsPrefix) {
			s.addViolation(unconverged, "%s is still pending", key)
		} else {
			s.recordCoverage(uncommittedBundleWaits)
		}
	}
}

// verifyAndReadAll reads the bytes of every copy that readers find. It sometimes also restores the newest.
func (s *simulation) verifyAndReadAll(ctx context.Context, p *process) error {
	c, visible, err := lookUpAllKeys(ctx, p)
	if err != nil {
		return err
	}
	restores := false
	p.withLock(func() {
		s.assertCopiesPresent(c, visible)
		restores = s.drawPercent(30)
	})
	if report, err := verify.Run(ctx, c, verify.Options{}); err != nil {
		return err
	} else if len(report.Problems) > 0 {
		return fmt.Errorf("verify finds %+v", report.Problems)
	}
	if restores {
		if err := s.restoreNewest(ctx, p, c, visible); err != nil {
			return err
		}
	}
	return s.readAllCopies(ctx, c, visible)
}

func (s *simulation) restoreNewest(ctx context.Context, p *process, c *catalog.Catalog, visible visibleCopies) error {
	service := restore.New(c, p.stores)
	everything := restore.Request{Prefixes: []address.Address{sourceRoot}, To: "s3://out/", AsOf: s.clock.Now()}
	status, err := service.Submit(ctx, "oracle", "everything", everything)
	for passes := 0; err == nil && !status.Closed && passes < 2; passes++ {
		if status, err = service.Advance(ctx, status.ID, restore.Options{}); err == nil && status.Phase == restore.Retrieving {
			p.withLock(func() { s.recordCoverage(restoredAfterRetrieval) })
			s.clock.Advance(2 * time.Hour)
		}
	}
	if err != nil || status.Phase != restore.Completed {
		return errors.Join(err, fmt.Errorf("the restore has the status %+v", status))
	}
	p.withLock(func() { s.assertRestored(visible, everything.AsOf, status.Counts) })
	return nil
}

func (s *simulation) assertRestored(visible visibleCopies, asOf time.Time, counts restore.Counts) {
	out := s.s3.Bucket("out")
	if n := int64(len(out.Keys(""))); counts.Restored != n || counts.Failed+counts.Remaining+counts.AlreadyThere > 0 {
		s.addViolation(misreported, "%d objects were restored, and the restore counts %+v", n, counts)
	}
	for key, copies := range visible {
		var expected fingerprint
		newest, archived := copies.Pick("", asOf)
		if archived {
			// A restore to another bucket applies no ACL.
			expected = fingerprintOfRow(&newest.Row)
			expected.grants = formatGrants(nil)
		}
		if o, exists := out.Get(key); exists != archived || exists && s.fingerprintOf(&o) != expected {
			s.addViolation(lost, "%q was restored as %s, not as the first of %s", key, s.fingerprintOf(&o), formatCopies(copies))
		}
	}
}

func (s *simulation) readAllCopies(ctx context.Context, c *catalog.Catalog, visible visibleCopies) error {
	rows, bundles := map[string][]manifest.Row{}, map[string]*catalog.Bundle{}
	for _, copies := range visible {
		for _, one := range copies {
			rows[one.Bundle.ID], bundles[one.Bundle.ID] = append(rows[one.Bundle.ID], one.Row), one.Bundle
		}
	}
	if _, err := retrieval.RequestBundles(ctx, c, slices.Collect(maps.Values(bundles)), policy.TierStandard, 1); err != nil {
		return err
	}
	s.clock.Advance(2 * time.Hour)
	for id, b := range bundles {
		if err := reader.ReadRows(ctx, c, b, rows[id], func(row *manifest.Row, body io.Reader) error {
			data, err := io.ReadAll(body)
			if err == nil && sha256.Sum256(data) != row.SHA256 {
				err = fmt.Errorf("%q reads back with other bytes", row.Key)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
