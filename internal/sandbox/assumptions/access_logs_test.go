package assumptions_test

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logstypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/accesslog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const (
	// logTimeout is shared by the probes that wait for logs.
	logTimeout      = 3 * time.Hour
	logPollInterval = 5 * time.Minute
	keysPerBatch    = 10
	// minLogBytes is less than one record. A smaller file is a delivery's test of its write permission.
	minLogBytes = 100
)

var (
	errNoLogs = fmt.Errorf("no access log of the probe's requests arrived within %s", logTimeout)
	// batchRequestPattern captures the name of a batch from the user agent in its request's own line.
	batchRequestPattern = regexp.MustCompile(`REST\.POST\.MULTI_OBJECT_DELETE .*\b(batch-\d+)`)
)

// createLogBuckets returns a source bucket, to which waitForLogs sends requests, and a bucket to which service may deliver logs.
func (a *account) createLogBuckets(service string) (source, destination *string) {
	source, destination = a.createBucket(), a.createBucket()
	accountID := strings.Split(a.formatARN("s3", "", ""), ":")[4]
	must(a.s3.PutBucketPolicy(a.ctx, &s3.PutBucketPolicyInput{Bucket: destination, Policy: new(iampolicy.Document{{
		Principal: map[string]string{"Service": service}, Action: []string{"s3:PutObject", "s3:GetBucketAcl"},
		Resource:  []string{a.formatS3ARN(*destination), a.formatS3ARN(*destination + "/*")},
		Condition: iampolicy.Condition{"StringEquals": {"aws:SourceAccount": {accountID}}},
	}}.JSON())}))
	a.loggedBuckets = append(a.loggedBuckets, source)
	return source, destination
}

// waitForLogs polls isDone until logTimeout. It keeps sending requests, because logging starts at an unknown time.
func (a *account) waitForLogs(isDone func() bool) bool {
	for ; !isDone(); a.logPollCount++ {
		if time.Duration(a.logPollCount)*logPollInterval >= logTimeout {
			return false
		}
		for _, bucket := range a.loggedBuckets {
			a.writeAndDeleteBatch(bucket, fmt.Sprint("batch-", a.logPollCount))
		}
		a.sleep(logPollInterval)
	}
	return true
}

func formatBatchKey(batchName string, index int) string { return fmt.Sprint(batchName, ".", index) }

func (a *account) writeAndDeleteBatch(bucket *string, batchName string) {
	objects := make([]types.ObjectIdentifier, keysPerBatch)
	for i := range objects {
		objects[i].Key = new(formatBatchKey(batchName, i))
		a.putObject(bucket, *objects[i].Key, "body")
	}
	output := must(a.s3.DeleteObjects(a.ctx, &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: objects}},
		s3.WithAPIOptions(awsmiddleware.AddUserAgentKey(batchName))))
	if len(output.Errors) > 0 {
		must(0, fmt.Errorf("delete %s: %s", *output.Errors[0].Key, *output.Errors[0].Code))
	}
}

// listLogKeys returns the keys of the logs in the first page of bucket's listing.
func (a *account) listLogKeys(bucket *string) (keys []string) {
	for _, object := range must(a.s3.ListObjectsV2(a.ctx, &s3.ListObjectsV2Input{Bucket: bucket})).Contents {
		if *object.Size >= minLogBytes {
			keys = append(keys, *object.Key)
		}
	}
	return keys
}

func newLogPolicy(source, destination *string) *policy.Policy {
	return new(policy.Policy{
		Source: address.Address("s3://" + *source + "/"), AccessLogs: &policy.AccessLogs{Address: address.Address("s3://" + *destination + "/")},
	}.WithDefaults())
}

func prepareBatchDeleteLogs(a *account) func(*account) error {
	source, destination := a.createLogBuckets("logging.s3.amazonaws.com")
	must(a.s3.PutBucketLogging(a.ctx, &s3.PutBucketLoggingInput{Bucket: source, BucketLoggingStatus: &types.BucketLoggingStatus{
		LoggingEnabled: &types.LoggingEnabled{TargetBucket: destination, TargetPrefix: new("logs/")},
	}}))
	return func(a *account) error { return a.checkBatchDeleteLogs(source, destination) }
}

// checkBatchDeleteLogs expects package accesslog to report each key of each batch whose request's own line has arrived.
func (a *account) checkBatchDeleteLogs(source, destination *string) error {
	const sampleBatchCount = 5
	var batchNames []string
	a.waitForLogs(func() bool {
		batchNames = nil
		for _, key := range a.listLogKeys(destination) {
			body := must(a.s3.GetObject(a.ctx, &s3.GetObjectInput{Bucket: destination, Key: &key})).Body
			for _, match := range batchRequestPattern.FindAllSubmatch(must(io.ReadAll(body)), -1) {
				batchNames = append(batchNames, string(match[1]))
			}
			body.Close()
		}
		return len(batchNames) >= sampleBatchCount
	})
	if len(batchNames) == 0 {
		return errNoLogs
	}
	stores := opener.New(a.config, opener.Options{})
	archive := must(catalog.Open(a.ctx, catalog.Config{
		Stores: stores, Archive: policy.Archive{Address: address.Address("s3://" + *a.createBucket() + "/")}, Create: true,
	}))
	var reportedKeys []string
	must(accesslog.Open(a.ctx, stores, archive.State(), newLogPolicy(source, destination), func(_ context.Context, deletes []accesslog.Delete) error {
		for _, d := range deletes {
			reportedKeys = append(reportedKeys, d.PossibleKeys...)
		}
		return nil
	}))
	for _, batchName := range batchNames {
		for i := range keysPerBatch {
			if key := formatBatchKey(batchName, i); !slices.Contains(reportedKeys, key) {
				return newRefutation("the logs have %d requests of %d keys; Archiver finds %d deletes, and none of %q", len(batchNames), keysPerBatch, len(reportedKeys), key)
			}
		}
	}
	return nil
}

// prepareCloudWatchAccessLogs starts a delivery to S3 in each format that AWS documents for these logs.
func prepareCloudWatchAccessLogs(a *account) func(*account) error {
	client := cloudwatchlogs.NewFromConfig(a.config)
	var destinations []*string
	for _, format := range []logstypes.OutputFormat{logstypes.OutputFormatJson, logstypes.OutputFormatParquet} {
		source, destination := a.createLogBuckets("delivery.logs.amazonaws.com")
		must(client.PutDeliverySource(a.ctx, &cloudwatchlogs.PutDeliverySourceInput{
			Name: source, ResourceArn: new(a.formatS3ARN(*source)), LogType: new("S3_SERVER_ACCESS_LOGS"),
		}))
		a.addCleanup("delivery source "+*source, func(ctx context.Context) error {
			return getError(client.DeleteDeliverySource(ctx, &cloudwatchlogs.DeleteDeliverySourceInput{Name: source}))
		})
		destinationARN := must(client.PutDeliveryDestination(a.ctx, &cloudwatchlogs.PutDeliveryDestinationInput{
			Name: destination, OutputFormat: format,
			DeliveryDestinationConfiguration: &logstypes.DeliveryDestinationConfiguration{DestinationResourceArn: new(a.formatS3ARN(*destination))},
		})).DeliveryDestination.Arn
		a.addCleanup("delivery destination "+*destination, func(ctx context.Context) error {
			return getError(client.DeleteDeliveryDestination(ctx, &cloudwatchlogs.DeleteDeliveryDestinationInput{Name: destination}))
		})
		id := must(client.CreateDelivery(a.ctx, &cloudwatchlogs.CreateDeliveryInput{DeliverySourceName: source, DeliveryDestinationArn: destinationARN})).Delivery.Id
		a.addCleanup("delivery "+*id, func(ctx context.Context) error {
			return getError(client.DeleteDelivery(ctx, &cloudwatchlogs.DeleteDeliveryInput{Id: id}))
		})
		destinations = append(destinations, destination)
	}
	return func(a *account) error { return a.checkCloudWatchLogs(destinations...) }
}

// checkCloudWatchLogs expects package accesslog to refuse the logs in each of destinations, whatever their source bucket.
func (a *account) checkCloudWatchLogs(destinations ...*string) error {
	for _, destination := range destinations {
		if !a.waitForLogs(func() bool { return len(a.listLogKeys(destination)) > 0 }) {
			return errNoLogs
		}
		digest, err := accesslog.Preview(a.ctx, opener.New(a.config, opener.Options{}), nil, newLogPolicy(&a.name, destination))
		if err == nil {
			must(0, digest.Close())
			return newRefutation("Archiver does not recognize %s as an access log from CloudWatch", a.listLogKeys(destination)[0])
		}
		if !strings.Contains(err.Error(), "is an access log in CloudWatch's") {
			return err
		}
	}
	return nil
}
