package provision

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// MaxAlarmWindow is the longest time over which CloudWatch evaluates an alarm.
const MaxAlarmWindow = 7 * 24 * time.Hour

var cloudwatchTags = tagConverter[types.Tag]{
	join:  func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} },
	split: func(t types.Tag) (key, value *string) { return t.Key, t.Value },
}

// Metric identifies a CloudWatch metric with one dimension.
type Metric struct{ Namespace, Name, DimensionName, DimensionValue string }

// Alarm is a CloudWatch alarm that compares the sum of Metric with a threshold of 1.
type Alarm struct {
	Name            string
	Description     string
	Metric          Metric
	Operator        types.ComparisonOperator
	Period          time.Duration
	PeriodCount     int32
	MissingData     string
	Actions         []string
	ActionsDisabled bool
	Tags            Tags
}

func (a Alarm) String() string { return "CloudWatch alarm " + a.Name }

func (a Alarm) Create(ctx context.Context, c *Client) error {
	_, err := c.cloudwatch.PutMetricAlarm(ctx, &cloudwatch.PutMetricAlarmInput{
		AlarmName:          &a.Name,
		AlarmDescription:   &a.Description,
		Namespace:          &a.Metric.Namespace,
		MetricName:         &a.Metric.Name,
		Dimensions:         []types.Dimension{{Name: &a.Metric.DimensionName, Value: &a.Metric.DimensionValue}},
		Statistic:          types.StatisticSum,
		ComparisonOperator: a.Operator,
		Threshold:          aws.Float64(1),
		Period:             aws.Int32(int32(a.Period.Seconds())),
		EvaluationPeriods:  &a.PeriodCount,
		TreatMissingData:   &a.MissingData,
		AlarmActions:       a.Actions,
		ActionsEnabled:     aws.Bool(!a.ActionsDisabled),
		Tags:               cloudwatchTags.toList(a.Tags),
	})
	return err
}

func (a Alarm) Observe(ctx context.Context, c *Client) (Observation, error) {
	found, err := c.cloudwatch.DescribeAlarms(ctx, &cloudwatch.DescribeAlarmsInput{AlarmNames: []string{a.Name}})
	if err != nil || len(found.MetricAlarms) == 0 {
		return Observation{}, err
	}
	live := found.MetricAlarms[0]
	tags, err := c.cloudwatch.ListTagsForResource(ctx, &cloudwatch.ListTagsForResourceInput{ResourceARN: live.AlarmArn})
	if err != nil {
		return Observation{}, ignoreErrorCodes(err, resourceNotFound)
	}
	var metric strings.Builder
	metric.WriteString(aws.ToString(live.Namespace) + " " + aws.ToString(live.MetricName))
	for _, dimension := range live.Dimensions {
		metric.WriteString(" " + aws.ToString(dimension.Name) + "=" + aws.ToString(dimension.Value))
	}
	observation := Observation{Exists: true}
	observation.AddDifferences(func(ctx context.Context) error { return a.Create(ctx, c) },
		DiffField("the metric", metric.String(), fmt.Sprintf("%s %s %s=%s", a.Metric.Namespace, a.Metric.Name, a.Metric.DimensionName, a.Metric.DimensionValue)),
		DiffField("the statistic", live.Statistic, types.StatisticSum),
		DiffField("the comparison", live.ComparisonOperator, a.Operator),
		DiffField("the threshold", aws.ToFloat64(live.Threshold), 1),
		DiffField("the period in seconds", aws.ToInt32(live.Period), int32(a.Period.Seconds())),
		DiffField("the number of periods", aws.ToInt32(live.EvaluationPeriods), a.PeriodCount),
		DiffField("the treatment of missing data", aws.ToString(live.TreatMissingData), a.MissingData),
		DiffField("having actions enabled", aws.ToBool(live.ActionsEnabled), !a.ActionsDisabled),
		diffSet("the set of actions", live.AlarmActions, a.Actions))
	observation.addTagDifferences(c, cloudwatchTags.toTags(tags.Tags), a.Tags, tagOperations{
		add: func(ctx context.Context, tags Tags) error {
			_, err := c.cloudwatch.TagResource(ctx, &cloudwatch.TagResourceInput{ResourceARN: live.AlarmArn, Tags: cloudwatchTags.toList(tags)})
			return err
		},
		remove: func(ctx context.Context, keys []string) error {
			_, err := c.cloudwatch.UntagResource(ctx, &cloudwatch.UntagResourceInput{ResourceARN: live.AlarmArn, TagKeys: keys})
			return err
		},
	})
	return observation, nil
}

func (a Alarm) Remove(ctx context.Context, c *Client) error {
	_, err := c.cloudwatch.DeleteAlarms(ctx, &cloudwatch.DeleteAlarmsInput{AlarmNames: []string{a.Name}})
	return ignoreErrorCodes(err, "ResourceNotFound")
}
