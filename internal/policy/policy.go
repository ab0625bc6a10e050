// Package policy is the contract between the provider and the runner: what to archive, how, and what to delete.
// HCL, flags and the REST API all decode into it.
package policy

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

// Policy says what one source's runs do. Zero values stand for the defaults until WithDefaults fills them in.
type Policy struct {
	Name string `json:"name,omitempty"`
	// PreviousNames are earlier values of Name. Retention also applies to the bundles archived under them.
	PreviousNames []string `json:"previous_names,omitempty"`
	// Source is a literal key prefix in a bucket, or a directory.
	Source              address.Address `json:"source"`
	RequesterPays       bool            `json:"requester_pays,omitempty"`
	ExpectedBucketOwner string          `json:"expected_bucket_owner,omitempty"`

	// Inventory, KeyList and FromList each replace the listing of Source; at most one is set.
	Inventory address.Address `json:"inventory,omitempty"`
	KeyList   address.Address `json:"key_list,omitempty"`
	// FromList holds list files of a directory, as `archiver scan` writes them.
	FromList           address.Address `json:"from_list,omitempty"`
	NoncurrentVersions bool            `json:"noncurrent_versions,omitempty"`

	// Select applies to every object. With Rules, the first rule that also matches decides, and no match is a skip.
	Select     Select      `json:"select,omitzero"`
	Rules      []Rule      `json:"rules,omitempty"`
	AccessLogs *AccessLogs `json:"access_logs,omitempty"`

	Bundle       Bundle       `json:"bundle,omitzero"`
	LargeObjects LargeObjects `json:"large_objects,omitzero"`

	DeleteSource bool     `json:"delete_source"`
	DeleteAfter  Duration `json:"delete_after,omitempty"`
	// InspectEveryObject is nil for the default, which is true. Read it through InspectsEveryObject.
	InspectEveryObject *bool `json:"inspect_every_object,omitempty"`
	// AllowTableFiles permits deleting the files of Delta Lake, Iceberg and Hudi tables.
	AllowTableFiles bool `json:"allow_table_files,omitempty"`
	// AllowUncheckedFiles permits deleting local files whose writers or attributes this system cannot check.
	AllowUncheckedFiles bool `json:"allow_unchecked_files,omitempty"`
	// AllowDeleteMarkerReplication permits deletes whose markers S3 replicates to another bucket.
	AllowDeleteMarkerReplication bool `json:"allow_delete_marker_replication,omitempty"`

	MaxObjectsPerRun int64    `json:"max_objects_per_run,omitempty"`
	Priority         Priority `json:"priority,omitempty"`
	// MaxRequestsPerSecond holds each worker to a rate.
	MaxRequestsPerSecond int  `json:"max_requests_per_second,omitempty"`
	Workers              int  `json:"workers,omitempty"`
	Paused               bool `json:"paused,omitempty"`

	Retention *Retention `json:"retention,omitempty"`

	// Overrides is set only by ApplyOverrides, for one run.
	Overrides *RunOverrides `json:"-"`
}

// InspectsEveryObject reports whether the tags, ACL and annotations of every object, not of a sample, are checked
// before it is deleted.
func (p *Policy) InspectsEveryObject() bool {
	return p.InspectEveryObject == nil || *p.InspectEveryObject
}

// Select is a set of conditions that must all hold. Globs see the key after the source's prefix, and follow
// the rules of .gitignore.
type Select struct {
	Include        []string          `json:"include,omitempty"`
	Exclude        []string          `json:"exclude,omitempty"`
	Suffixes       []string          `json:"suffixes,omitempty"`
	MinSize        Size              `json:"min_size,omitempty"`
	MaxSize        *Size             `json:"max_size,omitempty"`
	MinAge         Duration          `json:"min_age,omitempty"`
	ModifiedBefore time.Time         `json:"modified_before,omitzero"`
	Tags           map[string]string `json:"tags,omitempty"`
	StorageClasses []StorageClass    `json:"storage_classes,omitempty"`
	// NotAccessedFor is the window of access logs in which an object may have had at most MaxReads reads.
	NotAccessedFor Duration `json:"not_accessed_for,omitempty"`
	MaxReads       int      `json:"max_reads,omitempty"`
}

// Rule narrows the selection and may send what it matches to a class of its own.
type Rule struct {
	Name         string       `json:"name,omitempty"`
	Select       Select       `json:"select,omitzero"`
	StorageClass StorageClass `json:"storage_class,omitempty"`
}

// AccessLogs is where S3 delivers the source's server access logs.
type AccessLogs struct {
	Address       address.Address `json:"address"`
	IgnoreReaders []string        `json:"ignore_readers,omitempty"`
	// MaxGap is the longest interval without a log that counts as an idle bucket and not as missing logs.
	MaxGap Duration `json:"max_gap,omitempty"`
}

// Bundle configures the bundles.
type Bundle struct {
	StorageClass StorageClass `json:"storage_class,omitempty"`
	Format       Format       `json:"format,omitempty"`
	// Size bounds the objects' bytes before compression.
	Size    Size    `json:"size,omitempty"`
	Objects int     `json:"objects,omitempty"`
	GroupBy GroupBy `json:"group_by,omitempty"`
	// AutoExtract writes bundles as Snowball imports them.
	AutoExtract bool `json:"auto_extract,omitempty"`
}

// LargeObjects says what happens to objects above a size.
type LargeObjects struct {
	Threshold Size        `json:"threshold,omitempty"`
	Action    LargeAction `json:"action,omitempty"`
}

// Retention says when archived objects leave the archive. Ages count from the original last-modified time.
type Retention struct {
	ExpireAfter Duration  `json:"expire_after,omitempty"`
	ExpireOn    time.Time `json:"expire_on,omitzero"`
	// TTLTag names a tag whose value is an object's own expiry.
	TTLTag string `json:"ttl_tag,omitempty"`
	// ExpirePartitionsAfter expires whole archived_on partitions by their date.
	ExpirePartitionsAfter Duration `json:"expire_partitions_after,omitempty"`
	MaxVersions           int      `json:"max_versions,omitempty"`
	// LegalHolds are key prefixes, after the source's prefix, that nothing expires or erases.
	LegalHolds  []string     `json:"legal_holds,omitempty"`
	ObjectLock  *ObjectLock  `json:"object_lock,omitempty"`
	Transitions []Transition `json:"transitions,omitempty"`
}

// ObjectLock is the retention that S3 enforces on each new bundle.
type ObjectLock struct {
	Mode LockMode `json:"mode"`
	For  Duration `json:"for"`
}

// Transition moves bundles to a colder class some time after they were written.
type Transition struct {
	After        Duration     `json:"after"`
	StorageClass StorageClass `json:"storage_class"`
}
