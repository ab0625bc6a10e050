package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// lostObject is a bundle or manifest that was deleted or corrupted outside Archiver. A history puts it back at its end,
// as an operator would from a replica, so the damage itself excuses no missing copy.
type lostObject struct {
	s3server.Object
	bundle *bundleRecord
}

// damageArchive loses the manifest of a retired bundle, the replacement of one, or any bundle.
func (s *simulation) damageArchive() {
	// Without its manifest, a bundle that has a pending record is by definition uncommitted.
	pending := strings.Join(s.archiveBucket.Keys(pendingPrefix), " ")
	candidates := slices.DeleteFunc(slices.Clone(s.bundles), func(b *bundleRecord) bool {
		return b.purged || strings.Contains(pending, b.id) || slices.ContainsFunc(s.lostObjects, func(o lostObject) bool { return o.bundle == b })
	})
	// Putting back a multipart object would change its ETag.
	if len(candidates) == 0 || s.hasHugeObject {
		return
	}
	b := chooseOne(s.random, candidates...)
	if i := slices.IndexFunc(candidates, func(b *bundleRecord) bool { return !b.writer.archives }); i >= 0 && s.drawPercent(60) {
		b = candidates[i]
	} else if i := slices.IndexFunc(candidates, func(b *bundleRecord) bool { return !b.retiredAt.IsZero() }); i >= 0 && s.drawPercent(70) {
		b = candidates[i]
	}
	s.damageTick = s.nextTick()
	if !b.retiredAt.IsZero() {
		s.recordCoverage(retiredManifestLost)
		s.loseObject(b, b.manifestKey)
		if s.drawPercent(40) {
			s.logf("%s is corrupt", b.manifestKey)
			s.archiveBucket.PutBytes(b.manifestKey, corruptManifest)
		}
		if s.drawPercent(60) {
			s.placeLegalHold(chooseOne(s.random, b.rows...).Key)
		}
	} else {
		s.coverIf(replacementLost, !b.writer.archives)
		s.recordCoverage(bundleLost)
		s.loseObject(b, b.key)
		b.isLost = true
		if s.drawPercent(50) {
			s.loseObject(b, b.manifestKey)
		}
	}
	switch {
	case s.drawPercent(40) && b.writer.archives && b.retiredAt.IsZero():
		// Reindex retires a lost bundle once a run has stored its objects again.
		rules := s.randomPolicy()
		s.launchProcess(s.newProcess("archive "+formatJSON(rules)), newArchiveCommand(rules))
		s.startReindex()
	case s.drawPercent(60):
		s.advanceClock(chooseOne(s.random, purgeDelay+day, purgeDelay+day, 200*day))
		s.startPrune()
	}
}

var corruptManifest = []byte("not a Parquet file")

func (s *simulation) loseObject(b *bundleRecord, key string) {
	if o, exists := s.archiveBucket.Get(key); exists {
		s.logf("%s is lost", key)
		s.lostObjects = append(s.lostObjects, lostObject{o, b})
		s.deleteAllVersions(key)
	}
}

func (s *simulation) deleteAllVersions(key string) {
	for _, o := range s.archiveBucket.Versions(key) {
		s.archiveBucket.DeleteVersion(o.Key, o.Version)
	}
}

// repairArchive puts back the lost objects of the bundles that were not purged meanwhile, and rebuilds the index.
func (s *simulation) repairArchive() {
	if len(s.lostObjects) == 0 {
		return
	}
	for _, o := range s.lostObjects {
		// An interrupted purge needs the manifest until it has deleted the tombstone.
		_, hasTombstone := s.archiveBucket.Get(bundleTombstonesPrefix + o.bundle.id + ".jsonl")
		if !o.bundle.purged || hasTombstone && o.Key == o.bundle.manifestKey {
			s.logf("%s is put back", o.Key)
			s.deleteAllVersions(o.Key)
			s.archiveBucket.Put(o.Object)
			// A replica keeps the checksum's algorithm, which for a raw bundle is not the default.
			s.archiveBucket.Update(o.Key, func(replica *s3server.Object) { replica.Checksum = o.Checksum })
			o.bundle.isLost = false
		} else if o.Key == o.bundle.manifestKey {
			s.reviveReplacedBundles(o.bundle)
		}
	}
	s.lostObjects = nil
	s.runWithoutFaults("reindex", newReindexCommand(false))
}

// reviveReplacedBundles deletes the tombstones that only the manifest of successor could justify, which was lost when
// successor was purged. A prune refuses to purge those bundles, and names this repair.
func (s *simulation) reviveReplacedBundles(successor *bundleRecord) {
	for _, line := range s.readTombstoneLines(bundleTombstonesPrefix) {
		b := s.findBundle(line.Bundle)
		sharesRow := b != nil && slices.ContainsFunc(b.rows, func(row manifestRow) bool {
			return slices.ContainsFunc(successor.rows, func(other manifestRow) bool {
				return other.Key == row.Key && other.SHA256 == row.SHA256 && other.LastModified == row.LastModified
			})
		})
		if sharesRow && !b.purged && b.commitTick < successor.commitTick && (line.Reason == "replaced" || line.Reason == "archived_again") {
			s.logf("the tombstone of %s is deleted", b.id)
			s.deleteAllVersions(bundleTombstonesPrefix + b.id + ".jsonl")
			b.retiredAt, b.replaced = time.Time{}, false
		}
	}
}
