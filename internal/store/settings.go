package store

import (
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// Settings are the parts of a bucket's configuration that bear on safety and cost.
type Settings struct {
	Lifecycle []LifecycleRule
	// KMSKey is the key of the default encryption, if that is SSE-KMS.
	KMSKey    string
	BucketKey bool
	// SoftDeleteDays is how long a deleted object stays recoverable and billed, or 0 if soft delete is off.
	SoftDeleteDays int
	// HasAutoclass is true if the bucket ignores the storage class of a write, and moves objects by their reads.
	HasAutoclass bool
}

// LifecycleRule is an enabled rule of a bucket. A rule with several prefixes is one LifecycleRule for each.
type LifecycleRule struct {
	ID     string
	Prefix string
	// Suffixes and StorageClasses, unless empty, limit the rule to the objects that match one of their elements.
	Suffixes       []string
	StorageClasses []policy.StorageClass
	Tags           map[string]string
	// LargerThan and SmallerThan are the rule's size filter; zero is no bound.
	LargerThan, SmallerThan int64
	// Expires is set if the rule removes current objects, after ExpireDays or on a date.
	Expires     bool
	ExpireDays  int
	Transitions []policy.StorageClass
	// TransitionTimes has one element for each of Transitions.
	TransitionTimes []TransitionTime
	// NoncurrentExpireDays is how long a noncurrent version stays; zero is no limit.
	NoncurrentExpireDays int
}

// TransitionTime is when a lifecycle rule moves an object: Days after its last-modified time, or on Date.
type TransitionTime struct {
	Days int
	Date time.Time
}

// ReplicationRule is an enabled replication rule of a bucket.
type ReplicationRule struct {
	ID     string
	Prefix string
	// Destination is the ARN of the bucket that holds the replicas.
	Destination string
	// ReplicatesDeleteMarkers means that a delete under Prefix hides the replica too.
	ReplicatesDeleteMarkers bool
}

// Overlaps reports whether the rule applies to any key that starts with prefix.
func (r ReplicationRule) Overlaps(prefix string) bool {
	return strings.HasPrefix(prefix, r.Prefix) || strings.HasPrefix(r.Prefix, prefix)
}

// Notifications is a bucket's event notification configuration.
type Notifications struct {
	// EventBridge means that every event of the bucket goes to EventBridge.
	EventBridge bool
	Rules       []NotificationRule
}

// NotificationRule sends the events of keys with a prefix and a suffix to a queue, a topic or a function.
type NotificationRule struct {
	Prefix, Suffix string
	// Destination is an ARN.
	Destination string
	// Events are names such as "s3:ObjectRemoved:*".
	Events []string
}
