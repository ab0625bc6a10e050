package gcs

import (
	"context"
	"fmt"
	"strings"

	storage "google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

const secondsPerDay = 24 * 60 * 60

func isVersioned(resource *storage.Bucket) bool {
	return resource.Versioning != nil && resource.Versioning.Enabled
}

func hasUniformAccess(resource *storage.Bucket) bool {
	access := resource.IamConfiguration
	return access != nil && access.UniformBucketLevelAccess != nil && access.UniformBucketLevelAccess.Enabled
}

func (b *bucket) IsVersioned(ctx context.Context) (bool, error) {
	resource, err := b.fetchBucketResource(ctx)
	return err == nil && isVersioned(resource), err
}

// Region returns the bucket's location in lower case, such as "us-central1" or "eu".
func (b *bucket) Region() string { return strings.ToLower(b.resource.Load().Location) }

func (b *bucket) GetSettings(ctx context.Context) (store.Settings, error) {
	var settings store.Settings
	resource, err := b.fetchBucketResource(ctx)
	if err != nil {
		return settings, err
	}
	if resource.Encryption != nil {
		settings.KMSKey = resource.Encryption.DefaultKmsKeyName
	}
	if resource.SoftDeletePolicy != nil {
		settings.SoftDeleteDays = int((resource.SoftDeletePolicy.RetentionDurationSeconds + secondsPerDay - 1) / secondsPerDay)
	}
	settings.HasAutoclass = resource.Autoclass != nil && resource.Autoclass.Enabled
	if resource.Lifecycle != nil {
		for i, rule := range resource.Lifecycle.Rule {
			settings.Lifecycle = append(settings.Lifecycle, convertLifecycleRule(fmt.Sprintf("rule %d", i+1), rule)...)
		}
	}
	return settings, nil
}

func (b *bucket) GetLifecycleRules(ctx context.Context) ([]store.LifecycleRule, error) {
	settings, err := b.GetSettings(ctx)
	return settings.Lifecycle, err
}

// GetReplicationRules returns none: cross-bucket replication is a transfer job, which copies no deletes.
func (b *bucket) GetReplicationRules(context.Context) ([]store.ReplicationRule, error) {
	return nil, nil
}

// GetNotifications returns the bucket's Pub/Sub notifications.
func (b *bucket) GetNotifications(ctx context.Context) (store.Notifications, error) {
	c := b.newCall(backend.KindOther, "read the notifications of", "storage.buckets.get", "")
	response, err := c.sendWithRetries(ctx, func(ctx context.Context) (*storage.Notifications, error) {
		return b.api.Notifications.List(b.name).Context(ctx).Do(b.callOptions...)
	})
	var notifications store.Notifications
	if err != nil {
		return notifications, c.wrapError(err)
	}
	for _, item := range response.Items {
		rule := store.NotificationRule{Prefix: item.ObjectNamePrefix, Destination: item.Topic, Events: item.EventTypes}
		if len(rule.Events) == 0 { // It has every event.
			rule.Events = []string{"OBJECT_FINALIZE", "OBJECT_METADATA_UPDATE", "OBJECT_DELETE", "OBJECT_ARCHIVE"}
		}
		notifications.Rules = append(notifications.Rules, rule)
	}
	return notifications, nil
}

// convertLifecycleRule returns one rule for each prefix of given. A condition that store.LifecycleRule cannot express
// counts as met, unless it is one that no live object of an archive can meet.
func convertLifecycleRule(id string, given *storage.BucketLifecycleRule) []store.LifecycleRule {
	if given.Action == nil || given.Condition == nil {
		return nil
	}
	condition := given.Condition
	rule := store.LifecycleRule{ID: id, Suffixes: condition.MatchesSuffix, LargerThan: condition.SizeAboveBytes, SmallerThan: condition.SizeBelowBytes}
	for _, class := range condition.MatchesStorageClass {
		rule.StorageClasses = append(rule.StorageClasses, parseStorageClass(class))
	}
	ageDays := 0
	if condition.Age != nil {
		ageDays = int(*condition.Age)
	}
	isNoncurrentOnly := condition.IsLive != nil && !*condition.IsLive || condition.NumNewerVersions > 0 ||
		condition.DaysSinceNoncurrentTime > 0 || condition.NoncurrentTimeBefore != ""
	needsCustomTime := condition.DaysSinceCustomTime > 0 || condition.CustomTimeBefore != ""
	switch action := given.Action.Type; {
	case needsCustomTime:
		return nil
	case action == "Delete" && isNoncurrentOnly:
		rule.NoncurrentExpireDays = max(int(condition.DaysSinceNoncurrentTime), ageDays, 1)
	case action == "Delete":
		rule.Expires, rule.ExpireDays = true, ageDays
	case action == "SetStorageClass" && !isNoncurrentOnly:
		rule.Transitions = []policy.StorageClass{parseStorageClass(given.Action.StorageClass)}
		rule.TransitionTimes = []store.TransitionTime{{Days: ageDays}}
	default:
		return nil
	}
	if len(condition.MatchesPrefix) == 0 {
		return []store.LifecycleRule{rule}
	}
	var rules []store.LifecycleRule
	for _, rule.Prefix = range condition.MatchesPrefix {
		rules = append(rules, rule)
	}
	return rules
}

// parseStorageClass maps the legacy classes, which are priced as Standard, to it.
func parseStorageClass(name string) policy.StorageClass {
	switch name {
	case "", "MULTI_REGIONAL", "REGIONAL", "DURABLE_REDUCED_AVAILABILITY":
		return policy.Standard
	}
	return policy.StorageClass(name)
}
