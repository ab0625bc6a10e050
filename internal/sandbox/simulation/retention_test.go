package simulation

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
)

const (
	ttlTag     = "ttl"
	ttlOneDay  = "1d"
	lockPeriod = 20 * day
)

func (s *simulation) randomRetention() *policy.Retention {
	r := &policy.Retention{}
	if s.drawPercent(30) {
		r.ExpireAfter = policy.Duration(10 * day)
	}
	if s.drawPercent(15) {
		r.ExpireOn = startTime.Add(chooseOne(s.random, day, 17*day))
	}
	if s.drawPercent(15) {
		r.ExpirePartitionsAfter = policy.Duration(chooseOne(s.random, 2*day, 20*day))
	}
	if s.drawPercent(35) {
		r.TTLTag = ttlTag
	}
	if s.drawPercent(35) {
		r.MaxVersions = 1 + s.IntN(2)
	}
	if s.drawPercent(25) {
		r.LegalHolds = []string{"d/2"}
	}
	if s.drawPercent(30) {
		r.Transitions = []policy.Transition{{After: policy.Day, StorageClass: policy.DeepArchive}}
	}
	return r
}

func (s *simulation) placeRandomHold() {
	key := chooseOne(s.random, keys...)
	for _, p := range s.suspended {
		s.coverIf(holdPlacedMidPrune, p.prunes)
		if p.erasure != nil {
			s.recordCoverage(holdPlacedMidErasure)
			key = chooseOne(s.random, p.erasure.keys...)
		}
	}
	s.placeLegalHold(key)
}

// placeLegalHold adds a hold as the apply of another policy would.
func (s *simulation) placeLegalHold(prefix string) {
	s.runWithoutFaults(fmt.Sprintf("hold %q", prefix), func(ctx context.Context, p *process) error {
		c, err := p.openCatalog(ctx)
		if err != nil {
			return err
		}
		return legalhold.Place(ctx, c.State(), legalhold.Holds{{Policy: "audit", Source: sourceRoot, Prefix: prefix}})
	})
}

// releaseLegalHolds is the only step that ends a hold in the model, so a hold that the product drops still binds it.
func (s *simulation) releaseLegalHolds() {
	s.retention.LegalHolds = nil
	s.runWithoutFaults("release all holds", func(ctx context.Context, p *process) error {
		c, err := p.openCatalog(ctx)
		if err != nil {
			return err
		}
		return legalhold.Update(ctx, c.State(), func(legalhold.Holds) legalhold.Holds { return nil })
	})
	for _, h := range s.holds {
		h.releaseTick = cmp.Or(h.releaseTick, s.nextTick())
	}
}

func (p *process) getErasureOptions() erasure.Options {
	return erasure.Options{Sleep: func(d time.Duration) { p.withLock(func() { p.simulation.clock.Advance(d) }) }}
}

func (s *simulation) startPrune() {
	if s.drawPercent(50) {
		s.advanceClock(chooseOne(s.random, 2*time.Hour, 2*day, 16*day))
	}
	s.startProcess("prune", maintenanceBreakpoints, runPrune)
}

func runPrune(ctx context.Context, p *process) error {
	s := p.simulation
	p.withLock(func() { p.prunes = true })
	c, err := p.openCatalog(ctx)
	if err != nil {
		return err
	}
	rules := policy.Policy{Source: sourceRoot, Retention: s.retention}.WithDefaults()
	if reflect.ValueOf(*s.retention).IsZero() {
		rules.Retention = nil // Such a policy prunes too, to complete erasures.
	}
	report, err := prune.Run(ctx, c, &rules, prune.Options{})
	p.withLock(func() {
		s.logf("%s reports %s", p.name, formatJSON(report))
		s.coverIf(expired, report.Expired.ObjectCount > 0)
		s.coverIf(transitioned, report.Transitioned.BundleCount > 0)
		s.coverIf(purged, report.Purged.BundleCount > 0)
		s.coverIf(keptForHold, report.HeldCount > 0)
	})
	if err == nil && len(report.Problems) > 0 {
		err = errors.New(report.Problems[0])
	}
	return err
}

func (s *simulation) startErase() {
	what, erase := s.newEraseCommand()
	s.startProcess(what, maintenanceBreakpoints, erase)
}

// newEraseCommand adds the erasure of a random key or prefix to the model, and returns the command that performs it.
func (s *simulation) newEraseCommand() (what string, _ command) {
	key := chooseOne(s.random, s.activeKey, chooseOne(s.random, keys...))
	e, request := &erasureModel{keys: []string{key}}, erasure.Request{Objects: []address.Address{sourceRoot.Join(key)}}
	if s.drawPercent(25) {
		e.keys = slices.DeleteFunc(slices.Clone(keys), func(other string) bool { return other[0] != key[0] })
		request = erasure.Request{Prefixes: []address.Address{sourceRoot.Join(key[:1])}}
	}
	s.erasures = append(s.erasures, e)
	return fmt.Sprintf("erase %q", e.keys), func(ctx context.Context, p *process) error {
		p.withLock(func() { p.erasure = e })
		c, err := p.openCatalog(ctx)
		if err != nil {
			return err
		}
		result, err := erasure.Erase(ctx, c, request, p.getErasureOptions())
		if result != nil {
			p.withLock(func() {
				s.recordCoverage(erased)
				e.returnTick = s.nextTick()
				if result.Repeated {
					e.mustCover = result.UpTo
				} else if !e.mayCover.IsZero() {
					e.mustCover = p.startedAt
				}
				e.startedAt, e.startTick = p.startedAt, p.startTick
			})
		}
		return err
	}
}

func (s *simulation) assertErasedHidden(visible visibleCopies) {
	for key, copies := range visible {
		for _, c := range copies {
			// An erasure that matches nothing writes no tombstone, unless a run has read a match and may yet commit it.
			readBeforeErasure := s.damageTick == 0 && slices.ContainsFunc(s.erasures, func(e *erasureModel) bool {
				return e.returnTick != 0 && slices.Contains(e.keys, key) && c.ObservedAt.Before(e.startedAt.Add(-time.Second)) &&
					s.wasReadForCommitBefore(&c, e.startTick)
			})
			if readBeforeErasure || s.isErased(key, c.LastModified, s.nextTick()) {
				s.addViolation(unerased, "%q was erased, and readers find %s", key, formatCopies(catalog.Versions{c}))
			}
		}
	}
}

// wasReadForCommitBefore reports whether a run that committed the version of c had read it before tick. The ObservedAt
// of a noncurrent version does not show that: it is derived from the modified time.
func (s *simulation) wasReadForCommitBefore(c *catalog.Copy, tick int) bool {
	return slices.ContainsFunc(s.bundles, func(b *bundleRecord) bool {
		return slices.ContainsFunc(b.writer.reads, func(r read) bool {
			return r.tick < tick && r.key == c.Key && r.id == cmp.Or(c.Version, nullVersion) && r.modified.Equal(c.LastModified) && b.contains(r.version)
		})
	})
}

// assertExpired checks the copies that readers find after a fault-free prune that started at prunedAt.
func (s *simulation) assertExpired(visible visibleCopies, prunedAt time.Time) {
	for key, copies := range visible {
		if s.isHeld(key) {
			continue
		}
		if limit := s.retention.MaxVersions; limit > 0 && len(copies) > limit {
			s.addViolation(unexpired, "max_versions is %d, and readers find %s", limit, formatCopies(copies))
		}
		for _, c := range copies {
			expiry := s.computeExpiry(c.LastModified, c.Attributes.Tags, s.findLastCommit(&c).committedAt)
			if !expiry.IsZero() && expiry.Before(prunedAt.Add(-time.Second)) {
				s.addViolation(unexpired, "%q was due at %s, and readers find %s", key, expiry, formatCopies(catalog.Versions{c}))
			}
		}
	}
}

// findLastCommit returns the last bundle in which a run committed the version that c is a copy of. Repacks do not count.
func (s *simulation) findLastCommit(c *catalog.Copy) (last *bundleRecord) {
	v := &version{key: c.Key, id: cmp.Or(c.Version, nullVersion), sum: c.SHA256, modified: c.LastModified}
	for _, b := range s.bundles {
		if b.writer.archives && b.contains(v) {
			last = b
		}
	}
	return last
}

// awaitsSharedRepack stands beside erasure.Repacking for an erasure that waits for gc.RepackInterval.
const awaitsSharedRepack erasure.Phase = "shared repack"

// pruneWithoutFaults runs a prune, checks its effect, and returns the phases of all erasures.
func (s *simulation) pruneWithoutFaults() (phases map[erasure.Phase]bool) {
	phases = map[erasure.Phase]bool{}
	s.runWithoutFaults("prune", func(ctx context.Context, p *process) error {
		if err := runPrune(ctx, p); err != nil {
			return err
		}
		c, visible, err := lookUpAllKeys(ctx, p)
		if err != nil {
			return err
		}
		p.withLock(func() {
			for _, prefix := range s.retention.LegalHolds {
				if !s.isHeld(prefix) {
					s.addViolation(unprotected, "%s did not place its policy's legal hold on %q", p.name, prefix)
				}
			}
			s.assertCopiesPresent(c, visible)
			s.assertExpired(visible, p.startedAt)
		})
		records, err := erasure.ListRecords(ctx, c)
		for _, r := range records {
			phases[r.Phase] = true
			if counts, _ := r.SummarizeDelays(); counts[gc.WaitSharedRepack] > 0 {
				phases[awaitsSharedRepack] = true
			}
		}
		return err
	})
	return phases
}

// finishRetention prunes as a schedule would, until every erasure is complete and sometimes until all is purged.
func (s *simulation) finishRetention() {
	const maxPruneCount = 8
	for pruneCount := 1; ; pruneCount++ {
		phases := s.pruneWithoutFaults()
		switch {
		case len(s.violations) > 0:
			return
		case !phases[erasure.Repacking] && !phases[erasure.Waiting] && !phases[erasure.Blocked]:
			s.assertErasedBytesGone()
			s.assertErasedKeysNotIndexed()
			if s.hasRetiredBundle() && s.drawPercent(30) {
				s.assertRetiredBundlesPurged()
			}
			return
		case pruneCount == maxPruneCount:
			s.addViolation(unconverged, "an erasure is not complete after %d prunes", maxPruneCount)
			return
		case phases[awaitsSharedRepack]:
			s.recordCoverage(repackShared)
			s.advanceClock(gc.RepackInterval)
		case phases[erasure.Repacking]:
			s.advanceClock(2 * time.Hour)
		default:
			if phases[erasure.Blocked] {
				s.releaseLegalHolds()
			}
			s.advanceClock(purgeDelay + day)
		}
	}
}

// assertRetiredBundlesPurged prunes after the longest minimum storage duration, with no legal hold left.
func (s *simulation) assertRetiredBundlesPurged() {
	retiredBefore := s.clock.Now()
	s.releaseLegalHolds()
	s.advanceClock(200 * day)
	s.pruneWithoutFaults()
	for _, b := range s.bundles {
		if !b.retiredAt.IsZero() && !b.retiredAt.After(retiredBefore) && s.isStored(b) {
			s.addViolation(unconverged, "bundle %s was retired at %s and is still stored", b.id, b.retiredAt)
		}
	}
}

func (s *simulation) assertErasedBytesGone() {
	var gone []*version
	for key, written := range s.written {
		for _, v := range written {
			// The same bytes may have been written again since, and an empty or a huge body names no key.
			if bytes.HasPrefix(v.body, []byte("<")) && !slices.ContainsFunc(written, func(other *version) bool {
				return bytes.HasPrefix(other.body, v.body[:3]) && !s.isErased(key, other.modified, s.nextTick())
			}) {
				gone = append(gone, v)
			}
		}
	}
	// An erasure cannot search a bundle that was lost and is put back afterwards.
	if len(gone) == 0 || s.damageTick > 0 {
		return
	}
	s.recordCoverage(erasureCompleted)
	for _, o := range s.archiveBucket.Versions("") {
		data, err := decompressBundle(o.Key, o.Body)
		if err != nil {
			s.addViolation(lost, "%s cannot be decoded: %v", o.Key, err)
		}
		for _, v := range gone {
			if bytes.Contains(data, v.body) {
				s.addViolation(unerased, "the erasure of %s is complete, and %s holds its bytes", v, o.Key)
			}
		}
	}
}

// decompressBundle undoes a bundle's compression with no code of the product's.
func decompressBundle(name string, stored []byte) ([]byte, error) {
	switch {
	case len(stored) == 0:
	case strings.HasSuffix(name, ".zst"):
		return zstd.DecodeTo(nil, stored)
	case strings.HasSuffix(name, ".gz"):
		r, err := gzip.NewReader(bytes.NewReader(stored))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case strings.HasSuffix(name, ".zip"):
		return decompressZip(stored)
	}
	return stored, nil
}

func decompressZip(stored []byte) ([]byte, error) {
	members, err := zip.NewReader(bytes.NewReader(stored), int64(len(stored)))
	if err != nil {
		return nil, err
	}
	var all bytes.Buffer
	for _, member := range members.File {
		r, err := member.Open()
		if err == nil {
			_, err = all.ReadFrom(r)
		}
		if err != nil {
			return nil, err
		}
	}
	return all.Bytes(), nil
}
