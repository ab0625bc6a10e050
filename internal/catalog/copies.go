package catalog

import (
	"cmp"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Copy is one archived version of an object.
type Copy struct {
	manifest.Row
	Bundle *Bundle
}

// Address is where the object came from.
func (c *Copy) Address() address.Address { return c.Bundle.Root.Join(c.Key) }

// Versions are the copies of one address, newest first, each shown once.
type Versions []Copy

// Pick returns the newest copy that has version, unless that is empty, and was not modified after asOf, unless zero.
// Without a version id it returns none if that copy's delete marker hides the key.
func (v Versions) Pick(version string, asOf time.Time) (Copy, bool) {
	for _, c := range v {
		if version != "" && c.Version != version || c.IsModifiedAfter(asOf) {
			continue
		}
		if version == "" && c.Marker.Hides(asOf) {
			break
		}
		return c, true
	}
	return Copy{}, false
}

// IsModifiedAfter is false for a zero asOf. An asOf in whole seconds, as listings print it, includes that whole second.
func (c *Copy) IsModifiedAfter(asOf time.Time) bool {
	if asOf.Nanosecond() == 0 {
		return !asOf.IsZero() && c.LastModified.Truncate(time.Second).After(asOf)
	}
	return c.LastModified.After(asOf)
}

// NewVersions sorts the copies of one address, newest first, and removes duplicates.
func NewVersions(copies []Copy) Versions { return orderVersions(slices.Clone(copies)) }

// FindCopyOf returns the copy that readers show of one object, or nil.
func (v Versions) FindCopyOf(object *store.Object) *Copy {
	for i := range v {
		if getIdentity(&v[i].Object) == getIdentity(object) {
			return &v[i]
		}
	}
	return nil
}

// Identity is equal for the copies of one address that are of the same object.
type Identity struct {
	version, etag string
	modified      int64
}

// Identity returns the value that distinguishes the copy from those of other versions.
func (c *Copy) Identity() Identity { return getIdentity(&c.Object) }

// getIdentity returns the Identity of o. An empty version ID counts as "null", which S3 reports once versioning is enabled.
func getIdentity(o *store.Object) Identity {
	return Identity{cmp.Or(o.Version, "null"), o.ETag, o.LastModified.UnixNano()}
}

// wasBegunAfter reports whether the bundle that first stored c was begun in a later second than readTime.
// It uses only the bundle's ID, as the SQL views in querying.md must.
func (c *Copy) wasBegunAfter(readTime time.Time) bool {
	return c.Bundle.ID >= FormatIDTime(readTime.Add(time.Second))
}

// orderVersions sorts one address's copies and drops those that repeat a newer one's identity. The copy that remains
// has the attributes that were read last. The SQL views in querying.md have the same order, so it uses only the manifests'
// columns, which lack the time of a commit.
func orderVersions(copies []Copy) Versions {
	if len(copies) < 2 {
		return copies
	}
	slices.SortFunc(copies, func(a, b Copy) int {
		return cmp.Or(
			b.ObservedAt.Compare(a.ObservedAt),
			b.LastModified.Compare(a.LastModified),
			// Order by version id before bundle, so that a repack cannot reorder versions of the same second.
			cmp.Compare(getIdentity(&b.Object).version, getIdentity(&a.Object).version),
			cmp.Compare(b.Bundle.ID, a.Bundle.ID),
		)
	})
	firstIndexes := make(map[Identity]int, len(copies))
	hasLaterAttributes := make([]bool, len(copies))
	distinct := copies[:0]
	for _, c := range copies {
		i, isRepeat := firstIndexes[c.Identity()]
		if !isRepeat {
			firstIndexes[c.Identity()] = len(distinct)
			distinct = append(distinct, c)
			continue
		}
		// The ObservedAt of a noncurrent version is not the time of its read. A run moves it past that of an earlier copy,
		// but cannot see a copy that is not committed yet.
		if c.Noncurrent && !distinct[i].Noncurrent && c.wasBegunAfter(distinct[i].ObservedAt) && !hasLaterAttributes[i] {
			distinct[i].Attributes = c.Attributes
			hasLaterAttributes[i] = true
		}
		if !c.ObservedAt.Equal(distinct[i].ObservedAt) {
			continue
		}
		if c.Marker != nil {
			// A repack's new copy lacks the markers that were written during the repack, until it has copied them.
			distinct[i].Marker = distinct[i].Marker.Merge(*c.Marker)
		}
		if slices.Contains(c.Bundle.Supersedes, distinct[i].Bundle.ID) {
			// Both have the same row, and the superseded bundle is about to be tombstoned.
			distinct[i].Bundle, distinct[i].Position = c.Bundle, c.Position
		}
	}
	return distinct
}
