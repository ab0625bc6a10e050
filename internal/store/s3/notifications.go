package s3

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

func (b *bucket) GetNotifications(ctx context.Context) (store.Notifications, error) {
	c := b.newCall(backend.KindOther, "read the event notifications of", "s3:GetBucketNotification", "")
	out, err := b.client.GetBucketNotificationConfiguration(ctx, &s3.GetBucketNotificationConfigurationInput{Bucket: &b.name}, c.applyOptions)
	if isNotImplemented(err) {
		return store.Notifications{}, nil
	}
	if err != nil {
		return store.Notifications{}, c.wrapError(err)
	}
	var rules []store.NotificationRule
	for _, queue := range out.QueueConfigurations {
		rules = append(rules, convertNotificationRule(queue.QueueArn, queue.Events, queue.Filter))
	}
	for _, topic := range out.TopicConfigurations {
		rules = append(rules, convertNotificationRule(topic.TopicArn, topic.Events, topic.Filter))
	}
	for _, function := range out.LambdaFunctionConfigurations {
		rules = append(rules, convertNotificationRule(function.LambdaFunctionArn, function.Events, function.Filter))
	}
	return store.Notifications{EventBridge: out.EventBridgeConfiguration != nil, Rules: rules}, nil
}

func convertNotificationRule(destination *string, events []types.Event, filter *types.NotificationConfigurationFilter) store.NotificationRule {
	rule := store.NotificationRule{Destination: aws.ToString(destination)}
	for _, event := range events {
		rule.Events = append(rule.Events, string(event))
	}
	if filter == nil || filter.Key == nil {
		return rule
	}
	for _, condition := range filter.Key.FilterRules {
		// Filter values are URL-encoded. One that does not decode is taken literally.
		decoded, _ := url.QueryUnescape(aws.ToString(condition.Value))
		value := cmp.Or(decoded, aws.ToString(condition.Value))
		// S3 returns "Prefix" although it takes "prefix".
		if strings.EqualFold(string(condition.Name), string(types.FilterRuleNamePrefix)) {
			rule.Prefix = value
		} else {
			rule.Suffix = value
		}
	}
	return rule
}
