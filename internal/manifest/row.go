// Package manifest reads and writes the Parquet file that lists a bundle's objects.
package manifest

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Row is one archived object, as its GET showed it. The bucket and bundle columns come from the Summary.
type Row struct {
	store.Object
	// ObservedAt orders a key's copies. For a noncurrent version it is the end of its last-modified second, or just
	// after that of an earlier copy of the same version.
	ObservedAt time.Time
	SHA256     [32]byte
	// Attributes is never nil. Rows share equal values to save memory, so it must not be changed.
	Attributes *store.Attributes
	Position   bundle.Position
	// Marker is stored with the tombstones, not in the manifest. It is nil for most rows.
	Marker *DeleteMarker
}

// Summary describes a whole bundle. It is the manifest's footer, and the bundle's row in the index.
type Summary struct {
	// ID starts with the time at which the bundle was begun.
	ID           string              `json:"id"`
	Format       policy.Format       `json:"format"`
	StorageClass policy.StorageClass `json:"storage_class"`
	ArchivedAt   time.Time           `json:"archived_at"`
	Policy       string              `json:"policy,omitempty"`
	// Root is the source bucket or directory; an object's address is Root followed by its key.
	Root       address.Address `json:"root"`
	Supersedes []string        `json:"supersedes,omitempty"`
	// AutoExtract marks a bundle written for Snowball: plain member names and no copy of the manifest.
	AutoExtract bool `json:"auto_extract,omitempty"`

	// Derived from the rows.
	ObjectCount  int64     `json:"objects"`
	ByteCount    int64     `json:"bytes"`
	FirstKey     string    `json:"first_key"`
	LastKey      string    `json:"last_key"`
	ModifiedFrom time.Time `json:"modified_from"`
	ModifiedTo   time.Time `json:"modified_to"`

	// Known only once the bundle is stored, and so absent from the copy inside it.
	StoredBytes int64  `json:"stored_bytes,omitempty"`
	Checksum    string `json:"checksum,omitempty"`
}
