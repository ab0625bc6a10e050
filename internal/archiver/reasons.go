package archiver

import (
	"cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// The reasons for an ObjectResult, in addition to those of package policy. Each value appears in JSON output, where
// reports count by it, so it contains no key and its wording is fixed.
const (
	ReasonAlreadyArchived    = "already archived"
	ReasonErased             = "erased from the archive"
	ReasonRestoreMarker      = "restored, and held until keep_for ends"
	ReasonOverCap            = "beyond max_objects_per_run"
	ReasonVanished           = "vanished since it was listed"
	ReasonChanged            = "changed since it was listed"
	ReasonOldVersion         = "not the current version"
	ReasonPartOfArchive      = "part of an archive"
	ReasonOffline            = "in an archive tier that needs a thaw"
	ReasonLocked             = "under Object Lock"
	ReasonCustomerKey        = "encrypted with a customer-provided key (SSE-C)"
	ReasonUnreadableMetadata = "has metadata that HTTP cannot carry"
	ReasonNotAnObject        = "not a regular file"
	ReasonSupersedes         = "supersedes a different file archived at this path"
	ReasonEmptiedDirectory   = "a directory whose files are archived"
	ReasonUnstorable         = "has attributes that cannot be stored"
	ReasonTooLargeToRead     = "larger than the store's size limit for archiving"

	ReasonDenied     = "access denied"
	ReasonUnreadable = "could not be read"
	ReasonUnsafeName = "its key is no safe name for auto-extraction"
	ReasonNotDeleted = "is archived, but could not be deleted"
	ReasonRunStopped = "the run stopped first"

	KeptUntilDeleteAfter     = "delete_after has not passed"
	KeptChanged              = "changed after it was read"
	KeptUnsupportedAttribute = "has annotations, which a bundle does not hold"
	KeptACLDiffers           = "its ACL is not the archived one"
	KeptACLUnreadable        = "its ACL could not be read"
	KeptEncryption           = "is encrypted with DSSE-KMS, which a restore does not reproduce"
	KeptNotReplicated        = "its replication is pending or has failed"
	KeptMarkerReplicates     = "its delete marker would replicate; see allow_delete_marker_replication"
	KeptUploadOpen           = "a multipart upload to its key is open"
	KeptTableFile            = "is a file of a Delta Lake, Iceberg or Hudi table; see allow_table_files"
	KeptTableUnknown         = "may be a file of a table, which could not be checked; see allow_table_files"
	KeptTagsDiffer           = "its tags are not the archived ones"
	KeptUnimported           = "its bundle is for Snowball, and safe only once that is imported"
	KeptDeletionDisabled     = "deletion was refused"
	KeptBundleMissing        = "its archived copy was erased or retired"
	KeptCopyHidden           = "a delete marker hides its archived copy"
	KeptOtherCopyDiffers     = "a concurrent run archived it with other attributes"
	KeptVersionRetained      = "deleted, but its storage is still billed"
	KeptOpenForWriting       = "open for writing, or may be"
	KeptDirectory            = "a directory, which is left in place"
)

// reasonCodes gives the form in which format 2 stores each reason. A code never changes.
var reasonCodes = map[string]string{
	ReasonAlreadyArchived:    "already_archived",
	ReasonErased:             "erased",
	ReasonRestoreMarker:      "restored",
	ReasonOverCap:            "over_max_objects",
	ReasonVanished:           "not_found",
	ReasonChanged:            "changed_after_listing",
	ReasonOldVersion:         "noncurrent_version",
	ReasonPartOfArchive:      "archive_object",
	ReasonOffline:            "offline",
	ReasonLocked:             "object_lock",
	ReasonCustomerKey:        "customer_key",
	ReasonUnreadableMetadata: "unreadable_metadata",
	ReasonNotAnObject:        "not_regular_file",
	ReasonSupersedes:         "supersedes_file",
	ReasonEmptiedDirectory:   "emptied_directory",
	ReasonUnstorable:         "unstorable_attributes",
	ReasonDenied:             "access_denied",
	ReasonUnreadable:         "read_failed",
	ReasonUnsafeName:         "unsafe_name",
	ReasonNotDeleted:         "delete_failed",
	ReasonRunStopped:         "run_stopped",
	KeptUntilDeleteAfter:     "before_delete_after",
	KeptChanged:              "changed_after_read",
	KeptUnsupportedAttribute: "has_annotations",
	KeptACLDiffers:           "acl_changed",
	KeptACLUnreadable:        "acl_unreadable",
	KeptEncryption:           "unstorable_encryption",
	ReasonTooLargeToRead:     "too_large_to_read",
	KeptNotReplicated:        "not_replicated",
	KeptMarkerReplicates:     "delete_marker_replicates",
	KeptUploadOpen:           "upload_open",
	KeptTableFile:            "table_file",
	KeptTableUnknown:         "table_unknown",
	KeptTagsDiffer:           "tags_changed",
	KeptUnimported:           "snowball_not_imported",
	KeptDeletionDisabled:     "deletion_disabled",
	KeptBundleMissing:        "copy_tombstoned",
	KeptCopyHidden:           "copy_has_delete_marker",
	KeptOtherCopyDiffers:     "other_copy_differs",
	KeptVersionRetained:      "version_retained",
	KeptOpenForWriting:       "open_for_writing",
	KeptDirectory:            "directory",

	policy.ReasonAlreadyCold:   "offline_class",
	policy.ReasonExcluded:      "excluded",
	policy.ReasonNotIncluded:   "not_included",
	policy.ReasonOtherSuffix:   "suffix_mismatch",
	policy.ReasonTooSmall:      "below_min_size",
	policy.ReasonTooLarge:      "above_max_size",
	policy.ReasonTooYoung:      "below_min_age",
	policy.ReasonTooRecent:     "after_modified_before",
	policy.ReasonOtherClass:    "class_mismatch",
	policy.ReasonOtherTags:     "tag_mismatch",
	policy.ReasonWrittenLately: "recently_written",
	policy.ReasonRead:          "recently_read",
	policy.ReasonNotCovered:    "access_logs_incomplete",
	policy.ReasonNoRule:        "no_rule",
	policy.ReasonLargeSkipped:  "large_object",
	policy.ReasonPastRetention: "past_retention",
	policy.ReasonOutside:       "outside_requested_source",
}

var reasonsByCode = func() map[string]string {
	reasons := make(map[string]string, len(reasonCodes))
	for reason, code := range reasonCodes {
		reasons[code] = reason
	}
	return reasons
}()

// EncodeReason returns the code under which reason is stored. A reason that a store reported, such as a file's type,
// has no code and is returned unchanged.
func EncodeReason(reason string) string { return cmp.Or(reasonCodes[reason], reason) }

// DecodeReason reverses EncodeReason. Format 1 stored the reason itself, which is returned unchanged.
func DecodeReason(stored string) string { return cmp.Or(reasonsByCode[stored], stored) }
