package s3

import (
	"cmp"
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

func (b *bucket) GetReplicationRules(ctx context.Context) ([]store.ReplicationRule, error) {
	c := b.newCall(backend.KindOther, "read the replication rules of", "s3:GetReplicationConfiguration", "")
	out, err := b.client.GetBucketReplication(ctx, &s3.GetBucketReplicationInput{Bucket: &b.name}, c.applyOptions)
	if isNotImplemented(err) || getErrorCode(err) == "ReplicationConfigurationNotFoundError" {
		return nil, nil
	}
	if getErrorStatus(err) == http.StatusForbidden {
		// Replication needs versioning, so a bucket that never had it has no rules.
		if state, versioningErr := b.getVersioning(ctx); versioningErr == nil && state == neverVersioned {
			return nil, nil
		}
	}
	if err != nil || out.ReplicationConfiguration == nil {
		return nil, c.wrapError(err)
	}
	var rules []store.ReplicationRule
	for _, rule := range out.ReplicationConfiguration.Rules {
		if rule.Status != types.ReplicationRuleStatusDisabled {
			rules = append(rules, convertReplicationRule(rule))
		}
	}
	return rules, nil
}

func convertReplicationRule(given types.ReplicationRule) store.ReplicationRule {
	filter := cmp.Or(given.Filter, &types.ReplicationRuleFilter{})
	and := cmp.Or(filter.And, &types.ReplicationRuleAndOperator{})
	rule := store.ReplicationRule{
		ID: aws.ToString(given.ID),
		//nolint:staticcheck // A V1 rule has its prefix outside the filter.
		Prefix:      cmp.Or(aws.ToString(and.Prefix), aws.ToString(filter.Prefix), aws.ToString(given.Prefix)),
		Destination: aws.ToString(cmp.Or(given.Destination, &types.Destination{}).Bucket),
	}
	// A V1 rule, which has no filter, always replicates delete markers.
	markers := given.DeleteMarkerReplication
	rule.ReplicatesDeleteMarkers = given.Filter == nil ||
		markers != nil && markers.Status == types.DeleteMarkerReplicationStatusEnabled
	return rule
}
