package store

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// Properties describes the behavior in which back ends differ. It is constant for a Store.
type Properties struct {
	// Account is the storage account of a bucket whose name is unique only within it, and otherwise "".
	Account string
	// HasFlatKeys is true if keys are arbitrary strings, so that "a" and "a/b" can both exist. It is false for paths.
	HasFlatKeys bool
	// MaxKeyBytes is the limit on the length of a whole key, or 0 if there is none.
	MaxKeyBytes int
	// MaxGetBytes is the size of the largest object that Get can return, or 0 if there is no limit.
	MaxGetBytes int64
	// TimestampResolution is the granularity of Object.LastModified.
	TimestampResolution time.Duration
	// AssignsModifiedTime is true if LastModified is the time of the write. If false, the writer can set it.
	AssignsModifiedTime bool
	// HasContentETags is true if a change of content changes the ETag, and a change of attributes alone need not.
	// If false, the ETag is derived from the size and timestamps.
	HasContentETags bool
	// ETagCoversAttributes is true if Get and Head return every attribute, tags and ACL included, and if a change of any
	// attribute changes the ETag. A conditional delete then needs no inspection.
	ETagCoversAttributes bool
	// StorageClasses is empty if the store ignores PutOptions.StorageClass and reports every object as STANDARD.
	StorageClasses []policy.StorageClass
	// HasObjectMetadata is true if objects have headers, user metadata and the IsArchiveObject mark.
	HasObjectMetadata bool
	// HasFileAttributes is true if objects have Attributes.Mode and Attributes.File, whose size has no small bound.
	HasFileAttributes bool
	// IsRemote is true if each operation is a network request: concurrency hides latency, and errors can be transient.
	IsRemote bool
	// IsBilled is true if requests and storage have a price.
	IsBilled bool
	// CreatesRoot is true if the first write creates a missing root, which Opener.Open therefore does not report.
	CreatesRoot bool
	// RetainsDeletedObjects is true if Settings.SoftDeleteDays applies to the store.
	RetainsDeletedObjects bool
	// MayHaveAutoclass is true if Settings.HasAutoclass applies to the store.
	MayHaveAutoclass bool
	// StagesWrites is true if an interrupted Put, and not only an interrupted Create, leaves data for AbortUploads.
	StagesWrites bool
	// StagesDeletes is true if Deleter.Delete renames an object before it removes it. After a crash, only
	// Deleter.Resume makes that object visible again, so it must run even if deletion is now disabled.
	StagesDeletes bool
	// ChecksTagsOnDelete is true if Deleter.Delete compares the tags of every object, so that no inspection has to.
	ChecksTagsOnDelete bool
	// HasAtomicDeletes is true if Deleter.Delete removes even a version in one request, so that nothing needs Resume.
	HasAtomicDeletes bool
}

// HasStorageClasses reports whether the store keeps the storage class of an object.
func (p Properties) HasStorageClasses() bool { return len(p.StorageClasses) > 0 }
