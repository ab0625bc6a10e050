package manifest

import "time"

// MarkerReason says why a version stopped being current.
type MarkerReason string

// The reasons.
const (
	// OwnerDeleted means that the source had a delete marker directly above the version.
	OwnerDeleted MarkerReason = "owner_deleted"
	// KeyDeleted means that the owner deleted the key after it was archived.
	KeyDeleted MarkerReason = "key_deleted"
	// SuccessorExpired means that a newer version of the key expired from the archive.
	SuccessorExpired MarkerReason = "successor_expired"
)

// DeleteMarker says that a version has not been its key's current one since a time. It destroys nothing.
type DeleteMarker struct {
	Since  time.Time    `json:"since"`
	Reason MarkerReason `json:"reason"`
}

// Hides reports whether a reader that names no version must leave the key out. A zero asOf is the present, where a key
// that its owner deleted can still be restored by name. m may be nil.
func (m *DeleteMarker) Hides(asOf time.Time) bool {
	if m == nil {
		return false
	}
	if asOf.IsZero() {
		return m.Reason != OwnerDeleted
	}
	return !asOf.Before(m.Since)
}

// Merge returns a marker that hides whenever m, which may be nil, or other does.
func (m *DeleteMarker) Merge(other DeleteMarker) *DeleteMarker {
	if m != nil && m.Since.Before(other.Since) {
		other.Since = m.Since
	}
	if m != nil && m.Reason != OwnerDeleted {
		other.Reason = m.Reason
	}
	return &other
}
