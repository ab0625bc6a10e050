package simulation

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// The archive's documented layout.
const (
	bundlesPrefix          = "a/bundles/"
	manifestsPrefix        = "a/manifests/"
	tombstonesPrefix       = "a/tombstones/"
	bundleTombstonesPrefix = tombstonesPrefix + "bundles/"
	rowTombstonesPrefix    = tombstonesPrefix + "rows/"
	erasuresPrefix         = tombstonesPrefix + "erasures/"
	pendingPrefix          = "a/state/pending/"
	restoreMarkersPrefix   = "a/state/holds/"
	legalHoldsKey          = "a/state/legal-holds.json"

	// purgeDelay is the documented minimum time between a bundle's tombstone and its deletion.
	purgeDelay = 15 * day
)

// bundleRecord is a bundle whose manifest was stored.
type bundleRecord struct {
	id, key, manifestKey string
	rows                 []manifestRow
	writer               *actor
	commitTick           int
	committedAt          time.Time
	lockedUntil          time.Time
	// retiredAt is the time of the bundle's tombstone, or zero.
	retiredAt time.Time
	// replaced is true if the tombstone says that another bundle has the live rows.
	replaced bool
	// purged is true once the product has deleted the bundle's object or its tombstone.
	purged bool
	// isLost is true while the bundle's object is missing through no request of the product.
	isLost bool
}

// manifestRow has the documented columns that identify a version. It is decoded without the product's reader.
type manifestRow struct {
	Key          string            `parquet:"key"`
	VersionID    string            `parquet:"version_id"`
	LastModified int64             `parquet:"last_modified,timestamp(millisecond)"`
	ObservedAt   int64             `parquet:"observed_at,timestamp(millisecond)"`
	SHA256       string            `parquet:"sha256"`
	Tags         map[string]string `parquet:"tags"`
}

func (r manifestRow) hasBytesOf(v *version) bool {
	return r.Key == v.key && r.SHA256 == hex.EncodeToString(v.sum[:])
}

func (r manifestRow) isCopyOf(v *version) bool {
	return r.hasBytesOf(v) && cmp.Or(r.VersionID, nullVersion) == v.id && r.LastModified == v.modified.UnixMilli()
}

func (b *bundleRecord) contains(v *version) bool {
	return slices.ContainsFunc(b.rows, func(r manifestRow) bool { return r.isCopyOf(v) })
}

// isDisjointFrom reports whether the key ranges of two bundles do not overlap. Rows are sorted by key.
func (b *bundleRecord) isDisjointFrom(other *bundleRecord) bool {
	return b.rows[len(b.rows)-1].Key < other.rows[0].Key || other.rows[len(other.rows)-1].Key < b.rows[0].Key
}

func (b *bundleRecord) containsBytes(v *version) bool {
	return slices.ContainsFunc(b.rows, func(r manifestRow) bool { return r.hasBytesOf(v) })
}

// removal is the write of a tombstone that hides a bundle or some of its rows.
type removal struct {
	by     *actor
	bundle *bundleRecord
	tick   int
	time   time.Time
	// earliestCheckTick precedes every read of the legal holds that may have been the check for this write.
	earliestCheckTick int
}

// legalHold is a hold that the archive has or had. releaseTick is zero while it is in force.
type legalHold struct {
	prefix                 string
	placeTick, releaseTick int
}

func (m *model) isStored(b *bundleRecord) bool {
	_, stored := m.archiveBucket.Get(b.key)
	return stored
}

// findBundle returns the bundle whose ID is part of objectKey, or nil.
func (m *model) findBundle(objectKey string) *bundleRecord {
	if i := slices.IndexFunc(m.bundles, func(b *bundleRecord) bool { return strings.Contains(objectKey, b.id) }); i >= 0 {
		return m.bundles[i]
	}
	return nil
}

func (m *model) observeArchiveRequest(a *actor, r *s3server.Request) {
	switch r.Op {
	case s3server.ListObjectsV2:
		if prefix := r.Query.Get("prefix"); a.viewTick == 0 && (strings.HasPrefix(prefix, tombstonesPrefix) || prefix == journalPrefix) {
			a.viewTick = m.nextTick()
		}
	case s3server.GetObject:
		if r.Key == legalHoldsKey {
			a.holdCheckTicks = append(a.holdCheckTicks, m.nextTick())
		} else if strings.HasPrefix(r.Key, manifestsPrefix) {
			a.manifestReadTick = m.nextTick()
		}
	case s3server.PutObject:
		// The request may have been dropped or rejected.
		if stored, exists := m.archiveBucket.Get(r.Key); exists && bytes.Equal(stored.Body, r.Body) {
			m.observeArchiveWrite(a, &stored)
		}
	case s3server.DeleteObject, s3server.DeleteObjects:
		for _, key := range append([]string{r.Key}, r.Keys...) {
			m.observeArchiveDelete(a, key)
		}
	}
}

func (m *model) observeArchiveWrite(a *actor, o *s3server.Object) {
	b := m.findBundle(o.Key)
	retires := strings.HasPrefix(o.Key, bundleTombstonesPrefix)
	switch {
	case strings.HasPrefix(o.Key, manifestsPrefix) && b == nil:
		m.observeCommit(a, o)
	case b != nil && (retires || strings.HasPrefix(o.Key, rowTombstonesPrefix)):
		m.removals = append(m.removals, &removal{by: a, bundle: b, tick: m.nextTick(), time: m.clock.Now(), earliestCheckTick: m.getEarliestCheckTick(a, b)})
		if retires && b.retiredAt.IsZero() {
			b.retiredAt, b.replaced = o.LastModified, bytes.Contains(o.Body, []byte("replaced"))
			m.coverIf(repacked, b.replaced)
		}
	case strings.HasPrefix(o.Key, erasuresPrefix) && a.erasure != nil:
		m.observeErasure(a)
	case strings.HasPrefix(o.Key, restoreMarkersPrefix):
		m.restoreAttempted = true
	case strings.HasPrefix(o.Key, segmentsPrefix):
		a.isWritingIndex = true
	case o.Key == indexRootKey:
		a.isWritingIndex = false
		m.indexRoots = append(m.indexRoots, o.Body)
	case o.Key == legalHoldsKey:
		m.observeLegalHolds(o.Body)
	}
}

func (m *model) observeCommit(a *actor, manifest *s3server.Object) {
	rows, err := parquet.Read[manifestRow](bytes.NewReader(manifest.Body), int64(len(manifest.Body)))
	if err != nil {
		m.addViolation(lost, "%s is not valid Parquet: %v", manifest.Key, err)
	}
	b := &bundleRecord{
		id: strings.TrimSuffix(path.Base(manifest.Key), ".parquet"), manifestKey: manifest.Key, rows: rows,
		writer: a, commitTick: m.nextTick(), committedAt: m.clock.Now(),
	}
	for _, key := range m.archiveBucket.Keys(bundlesPrefix) {
		if strings.Contains(key, b.id) {
			stored, _ := m.archiveBucket.Get(key)
			b.key, b.lockedUntil = key, stored.LockUntil
		}
	}
	m.assertLocked(b)
	m.bundles = append(m.bundles, b)
}

// assertLocked checks that a run locks a new bundle for the configured period, and that a repack keeps the remainder.
func (m *model) assertLocked(b *bundleRecord) {
	if m.retention.ObjectLock == nil {
		return
	}
	m.recordCoverage(bundleLocked)
	for _, row := range b.rows {
		expected := b.writer.startedAt.Add(lockPeriod)
		for _, earlier := range m.bundles {
			hasRow := slices.ContainsFunc(earlier.rows, func(r manifestRow) bool { return r.Key == row.Key && r.SHA256 == row.SHA256 })
			if !b.writer.archives && hasRow && earlier.lockedUntil.Before(expected) {
				expected = earlier.lockedUntil
			}
		}
		// The store's Date header has whole seconds.
		if expected = expected.Add(-2 * time.Second); expected.After(m.clock.Now()) && b.lockedUntil.Before(expected) {
			m.addViolation(unprotected, "%s stored %s locked until %s, expected %s", b.writer.name, b.key, b.lockedUntil, expected)
		}
	}
}

func (m *model) observeLegalHolds(document []byte) {
	var stored []struct {
		Prefix string `json:"prefix"`
	}
	if err := json.Unmarshal(document, &stored); err != nil {
		m.addViolation(unprotected, "%s is not valid JSON: %v", legalHoldsKey, err)
	}
	for _, hold := range stored {
		if !slices.ContainsFunc(m.holds, func(h *legalHold) bool { return h.prefix == hold.Prefix && h.releaseTick == 0 }) {
			m.logf("        %q is under a legal hold", hold.Prefix)
			m.holds = append(m.holds, &legalHold{prefix: hold.Prefix, placeTick: m.nextTick()})
		}
	}
}

func (m *model) observeArchiveDelete(a *actor, key string) {
	b := m.findBundle(key)
	if _, exists := m.archiveBucket.Get(key); b == nil || b.purged || exists {
		return
	}
	if strings.HasPrefix(key, bundleTombstonesPrefix) {
		b.purged = true
	} else if key == b.key {
		b.purged = true
		m.assertPurgeable(a, b)
	}
}

// assertPurgeable checks the preconditions for deleting the object of a committed bundle.
func (m *model) assertPurgeable(a *actor, b *bundleRecord) {
	m.logf("        bundle %s is purged", b.id)
	if b.retiredAt.IsZero() || m.clock.Now().Before(b.retiredAt.Add(purgeDelay)) {
		m.addViolation(unprotected, "%s purged %s, whose tombstone is dated %s", a.name, b.id, b.retiredAt)
	}
	if b.isLost {
		return // The request deleted nothing.
	}
	if a.startTick < m.damageTick {
		return // The other copy may have been lost after the process checked it.
	}
	isLastCopy := func(v *version) bool {
		return b.contains(v) && !slices.ContainsFunc(m.bundles, func(other *bundleRecord) bool { return other.containsBytes(v) && m.isStored(other) })
	}
	for _, key := range keys {
		if m.isBoundByHold(a, key, a.viewTick, m.nextTick()) && slices.ContainsFunc(m.written[key], isLastCopy) {
			m.addViolation(unprotected, "%s purged %s, which has the last copy of a version of %q under a legal hold", a.name, b.id, key)
		}
	}
	for _, e := range m.destroyed {
		if slices.ContainsFunc(e.equivalentVersions, isLastCopy) && !m.mayBeRemoved(e) {
			m.addViolation(lost, "%s purged %s, which has the last copy of %s", a.name, b.id, e.version)
		}
	}
}
