package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// erasureModel is one call of Erase.
type erasureModel struct {
	keys      []string
	startedAt time.Time
	startTick int
	// mayCover is the latest modified time that the erasure may hide, and mustCover the latest that it must.
	mayCover, mustCover time.Time
	// returnTick is when the caller learned that the objects are hidden, or zero.
	returnTick int
}

func (m *model) observeErasure(a *actor) {
	e := a.erasure
	for _, key := range e.keys {
		if e.mayCover.IsZero() && m.isBoundByHold(a, key, a.manifestReadTick, m.nextTick()) {
			m.addViolation(unprotected, "%s erased %q under a legal hold", a.name, key)
		}
	}
	e.mayCover = m.clock.Now()
}

// isErased reports whether a version of key with that modified time had to be hidden before beforeTick.
func (m *model) isErased(key string, modified time.Time, beforeTick int) bool {
	return slices.ContainsFunc(m.erasures, func(e *erasureModel) bool {
		return e.returnTick != 0 && e.returnTick < beforeTick && slices.Contains(e.keys, key) && !modified.After(e.mustCover)
	})
}

func (m *model) mayBeErased(v *version) bool {
	return slices.ContainsFunc(m.erasures, func(e *erasureModel) bool { return slices.Contains(e.keys, v.key) && !v.modified.After(e.mayCover) })
}

// mayBeSkippedAsErased reports whether v was erased, or has the bytes of a version that was restored and erased.
func (m *model) mayBeSkippedAsErased(v *version) bool {
	return slices.ContainsFunc(m.written[v.key], func(other *version) bool {
		return (other == v || m.restoreAttempted && other.sum == v.sum) && m.mayBeErased(other)
	})
}

func (m *model) isHeld(key string) bool {
	return slices.ContainsFunc(m.holds, func(h *legalHold) bool { return h.releaseTick == 0 && strings.HasPrefix(key, h.prefix) })
}

// isBoundByHold reports whether a legal hold on key forbade a's write at writeTick. The read of the holds and the write
// are separate requests, so a hold is exempt if it was placed after a read that followed earliestCheckTick.
func (m *model) isBoundByHold(a *actor, key string, earliestCheckTick, writeTick int) bool {
	return slices.ContainsFunc(m.holds, func(h *legalHold) bool {
		inForce := h.placeTick < writeTick && (h.releaseTick == 0 || h.releaseTick > writeTick)
		return inForce && strings.HasPrefix(key, h.prefix) &&
			!slices.ContainsFunc(a.holdCheckTicks, func(tick int) bool { return earliestCheckTick < tick && tick < h.placeTick })
	})
}

// getEarliestCheckTick returns the earliestCheckTick of a's tombstone for b. A prune expires overlapping bundles one at a
// time, so its last read of the holds was for b, unless a disjoint bundle may have been expired concurrently.
func (m *model) getEarliestCheckTick(a *actor, b *bundleRecord) int {
	mayBeConcurrent := slices.ContainsFunc(m.bundles, func(other *bundleRecord) bool {
		return other.isDisjointFrom(b) && (other.retiredAt.IsZero() || !other.retiredAt.Before(a.startedAt.Truncate(time.Second)))
	})
	if mayBeConcurrent || len(a.holdCheckTicks) == 0 {
		return a.viewTick
	}
	return max(a.viewTick, a.holdCheckTicks[len(a.holdCheckTicks)-1]-1)
}

// computeExpiry returns when a copy expires under the documented rules, or zero for never.
func (m *model) computeExpiry(modified time.Time, tags map[string]string, archivedAt time.Time) time.Time {
	var times []time.Time
	rules := m.retention
	switch ttl, tagged := tags[rules.TTLTag]; {
	case tagged && ttl == ttlOneDay:
		times = append(times, modified.Add(day))
	case tagged: // "never" and an invalid value both keep the object.
	default:
		if rules.ExpireAfter > 0 {
			times = append(times, modified.Add(rules.ExpireAfter.Std()))
		}
		if !rules.ExpireOn.IsZero() {
			times = append(times, rules.ExpireOn)
		}
	}
	if rules.ExpirePartitionsAfter > 0 {
		times = append(times, archivedAt.Truncate(day).Add(day+rules.ExpirePartitionsAfter.Std()))
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// findRemovals returns the tombstones that a prune wrote for a bundle with v, after afterTick and under no legal hold.
func (m *model) findRemovals(v *version, afterTick int) []*removal {
	return slices.DeleteFunc(slices.Clone(m.removals), func(r *removal) bool {
		return !r.by.prunes || r.tick < afterTick || !r.bundle.contains(v) || m.isBoundByHold(r.by, v.key, r.earliestCheckTick, r.tick)
	})
}

// findLastArchived returns the last row that a run committed for v before e was deleted, with tags that e accepts.
func (m *model) findLastArchived(e *expectedCopy, v *version) (*bundleRecord, manifestRow) {
	for _, b := range slices.Backward(m.bundles) {
		for _, row := range b.rows {
			hasTags := e.bytesOnly || slices.ContainsFunc(e.accepted, func(f fingerprint) bool { return f.tags == fmt.Sprint(row.Tags) })
			if b.writer.archives && b.commitTick < e.deleteTick && row.isCopyOf(v) && hasTags {
				return b, row
			}
		}
	}
	return nil, manifestRow{}
}

// findExpiry returns the tombstone that may have expired e's copy when it was due, or nil.
func (m *model) findExpiry(e *expectedCopy) *removal {
	for _, v := range e.equivalentVersions {
		b, row := m.findLastArchived(e, v)
		if b == nil {
			continue
		}
		expiry := m.computeExpiry(v.modified, row.Tags, b.writer.startedAt)
		for _, r := range m.findRemovals(v, b.commitTick) {
			if !expiry.IsZero() && !r.time.Before(expiry) {
				return r
			}
		}
	}
	return nil
}

// mayExceedMaxVersions reports whether a prune wrote a tombstone for v when max_versions newer versions were committed
// and not erased. The order of versions from one second is unknown.
func (m *model) mayExceedMaxVersions(v *version) bool {
	return m.retention.MaxVersions > 0 && slices.ContainsFunc(m.findRemovals(v, 0), func(r *removal) bool {
		newerCount := 0
		for _, other := range m.written[v.key] {
			isNewer := other != v && (other.lastCurrentTick > v.createdTick || other.modified.Equal(v.modified))
			if isNewer && !m.isErased(v.key, other.modified, r.by.startTick) && m.isCommittedBefore(other, r.tick) {
				newerCount++
			}
		}
		return newerCount >= m.retention.MaxVersions
	})
}

func (m *model) isCommittedBefore(v *version, tick int) bool {
	return slices.ContainsFunc(m.bundles, func(b *bundleRecord) bool { return b.commitTick < tick && b.contains(v) })
}

func (m *model) mayCopyBeErased(e *expectedCopy) bool {
	return m.mayBeErased(e.version) || e.bytesOnly && slices.ContainsFunc(e.equivalentVersions, m.mayBeErased)
}

// mayBeRemoved reports whether an erasure or the retention rules permit that the archive no longer has e.
func (m *model) mayBeRemoved(e *expectedCopy) bool {
	return m.mayCopyBeErased(e) || m.findExpiry(e) != nil || slices.ContainsFunc(e.equivalentVersions, m.mayExceedMaxVersions)
}
