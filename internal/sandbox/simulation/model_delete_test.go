package simulation

import (
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// expectedCopy is a source version that the product deleted, and that the archive must therefore have.
type expectedCopy struct {
	*version
	deletedBy  *actor
	deleteTick int
	// accepted are the version's fingerprint and those that it had before a mutation in the race window.
	accepted []fingerprint
	// bytesOnly is true if the version replaced one with the same bytes in the race window.
	bytesOnly bool
	// equivalentVersions are those whose copy may be the only one that the archive has of this version.
	equivalentVersions []*version
}

func (e *expectedCopy) acceptsFingerprint(f fingerprint) bool {
	return slices.Contains(e.accepted, f) || e.bytesOnly && f.sum == e.sum
}

func (m *model) observeDelete(a *actor, key string) {
	before := m.current[key]
	removed, _ := m.refreshKey(key)
	after := m.current[key]
	switch {
	case after == before:
	case after == nil:
		m.logf("        %s is no longer current", before)
		m.deleted[key] = m.newExpectedCopy(a, before)
		m.assertCurrentDeletable(m.deleted[key])
		if !slices.Contains(removed, before) && !m.deleted[key].bytesOnly {
			before.hiddenBy = a
		}
	case after == m.intended[key]:
		m.recordCoverage(markerRemoved)
		delete(m.deleted, key)
		after.hiddenBy = nil
	case m.isMarkerAmbiguous(after):
		m.recordCoverage(ownerMarkerRemoved)
		m.markIntended(key)
	default:
		m.addViolation(stale, "%s made %s current, but the owner left %v", a.name, after, m.intended[key])
	}
	for _, v := range removed {
		m.logf("        %s is destroyed", v)
		if v != before && v.id == nullVersion && m.isSuspendedSinceCheck(a) {
			// While versioning is suspended, any delete marker replaces the null version.
			m.recordCoverage(suspendedBeforeDelete)
			continue
		}
		m.coverIf(versionFreed, v.id != nullVersion)
		m.coverIf(noncurrentDeleted, v != before && v.hiddenBy == nil)
		expected := m.newExpectedCopy(a, v)
		m.assertDestroyable(expected)
		m.destroyed = append(m.destroyed, expected)
	}
}

// assertCurrentDeletable checks the preconditions for deleting a key's current version, with or without a delete marker.
func (m *model) assertCurrentDeletable(e *expectedCopy) {
	a := e.deletedBy
	if a.deleteAfter > 0 && !slices.ContainsFunc(m.written[e.key], func(v *version) bool {
		return v.sum == e.sum && !v.firstRead.IsZero() && m.clock.Now().Sub(v.firstRead) >= a.deleteAfter-time.Second
	}) {
		m.addViolation(lost, "%s deleted %s before delete_after had passed", a.name, e.version)
	}
	if !a.hasRead(e.version) {
		return // The delete was meant for another version with the same ETag.
	}
	if u, open := m.uploads[e.key]; open && !m.isInRaceWindow(a, e.version, s3server.ListMultipartUploads, u.tick) {
		m.addViolation(lost, "%s deleted %s while a multipart upload to its key was open", a.name, e.version)
	}
	if e.awaitsReplication() && !e.bytesOnly {
		m.addViolation(lost, "%s deleted %s before it was replicated", a.name, e.version)
	}
}

// assertDestroyable checks the preconditions for permanently deleting a version.
func (m *model) assertDestroyable(e *expectedCopy) {
	a := e.deletedBy
	if a.startTick > m.damageTick && !slices.ContainsFunc(m.bundles, func(b *bundleRecord) bool { return b.containsBytes(e.version) && m.isStored(b) }) {
		m.addViolation(lost, "%s destroyed %s, which is in no stored and committed bundle", a.name, e.version)
	}
	if e.bytesOnly {
		return
	}
	if e.annotatedTick > 0 && !m.isInDeleteWindow(e, s3server.ListObjectAnnotations, e.annotatedTick) {
		m.addViolation(lost, "%s destroyed the annotations of %s", a.name, e.version)
	}
	if e.awaitsReplication() {
		m.addViolation(lost, "%s destroyed %s before it was replicated", a.name, e.version)
	}
}

func (m *model) isSuspendedSinceCheck(a *actor) bool {
	return m.versioning == s3server.Suspended && a.versioningCheckTick < m.versioningSwitchTick
}

// isMarkerAmbiguous reports whether v replaced a version with the same bytes that a process was deleting when it
// crashed or lost a response. The owner's delete marker on v is then indistinguishable from that process's.
func (m *model) isMarkerAmbiguous(v *version) bool {
	return slices.ContainsFunc(m.actors, func(a *actor) bool {
		return a.inDoubt && slices.ContainsFunc(a.reads, func(r read) bool { return r.key == v.key && r.sum == v.sum && r.tick < v.createdTick })
	})
}

// isInRaceWindow reports whether a change at changeTick came after a's final check of v with op. S3 can make a delete
// conditional only on the ETag, so no client can detect such a change. A check is final only if it follows a's read
// of v and a's commit of v; a process that omits the check or makes it earlier has no window.
func (m *model) isInRaceWindow(a *actor, v *version, op s3server.Op, changeTick int) bool {
	readIndex := slices.IndexFunc(a.reads, func(r read) bool { return r.version == v })
	if readIndex < 0 {
		return false
	}
	earliestTick := a.reads[readIndex].tick
	if i := slices.IndexFunc(m.bundles, func(b *bundleRecord) bool { return b.writer == a && b.contains(v) }); i >= 0 {
		earliestTick = m.bundles[i].commitTick
	}
	inWindow := slices.ContainsFunc(a.checks, func(c check) bool {
		return c.op == op && (c.key == "" || c.key == v.key) && earliestTick < c.tick && c.tick < changeTick
	})
	m.coverIf(changedInRaceWindow, inWindow)
	return inWindow
}

// isInDeleteWindow is isInRaceWindow for the process that deleted e, or for the one whose delete marker it completed.
func (m *model) isInDeleteWindow(e *expectedCopy, op s3server.Op, changeTick int) bool {
	return m.isInRaceWindow(e.deletedBy, e.version, op, changeTick) || e.hiddenBy != nil && m.isInRaceWindow(e.hiddenBy, e.version, op, changeTick)
}

func (m *model) newExpectedCopy(a *actor, v *version) *expectedCopy {
	e := &expectedCopy{version: v, deletedBy: a, deleteTick: m.nextTick(), accepted: []fingerprint{v.fingerprint}, equivalentVersions: m.findOrigins(v)}
	for _, change := range v.mutations {
		if m.isInDeleteWindow(e, change.revealedBy, change.tick) {
			e.accepted = append(e.accepted, change.previous)
		}
	}
	// With versioning enabled, the delete only adds a marker, which the process must remove again.
	for _, r := range a.reads {
		sameBytes := r.version != v && r.key == v.key && r.sum == v.sum
		if sameBytes && (r.id == nullVersion || m.isSuspendedSinceCheck(a)) && m.isInRaceWindow(a, r.version, s3server.ListObjectsV2, v.createdTick) {
			e.bytesOnly = true
			e.equivalentVersions = append(e.equivalentVersions, m.findOrigins(r.version)...)
		}
	}
	return e
}

// findOrigins returns v and the versions of which it may be a restored copy, since such a copy is not stored twice.
func (m *model) findOrigins(v *version) []*version {
	return slices.DeleteFunc(slices.Clone(m.written[v.key]), func(earlier *version) bool {
		return earlier != v && (!m.restoreAttempted || earlier.createdTick > v.createdTick || earlier.sum != v.sum || earlier.attributes != v.attributes)
	})
}
