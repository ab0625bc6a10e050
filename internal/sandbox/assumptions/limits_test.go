package assumptions_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// loadSeconds is the time that a load takes at the assumed rate limit.
	loadSeconds    = 20
	maxConcurrency = 512
	seedBytes      = 8 << 20
)

// assumedLimits sizes the probes of S3's limits. The sandbox uses small values.
type assumedLimits struct {
	writesPerSecond, readsPerSecond int
	// copyCounts are the factors by which successive uploads multiply seedBytes, to exceed the size limit of a GET.
	copyCounts []int
}

// loadCounts counts the keys of a load by outcome.
type loadCounts struct{ accepted, throttled atomic.Int64 }

func (c *loadCounts) addResult(keyCount int, err error) {
	if err == nil {
		c.accepted.Add(int64(keyCount))
	} else if failure, ok := errors.AsType[smithy.APIError](err); ok && failure.ErrorCode() == "SlowDown" {
		c.throttled.Add(int64(keyCount))
	}
}

// checkThrottling sends requests for loadSeconds × limit keys as fast as it can, and expects SlowDown for at least 1% of the keys.
func (a *account) checkThrottling(operation string, limit, requestCount int, send func(index int, counts *loadCounts)) error {
	var counts loadCounts
	keyCount, startTime := loadSeconds*limit, time.Now()
	must(0, task.EachIndexed(a.ctx, maxConcurrency, make([]struct{}, requestCount), func(_ context.Context, i int, _ struct{}) error {
		send(i, &counts)
		return nil
	}))
	rate := float64(counts.accepted.Load()) / time.Since(startTime).Seconds()
	observed := fmt.Sprintf("of %d keys, %s accepted %d at %.0f a second and throttled %d", keyCount, operation, counts.accepted.Load(), rate, counts.throttled.Load())
	switch {
	case counts.throttled.Load()*100 >= int64(keyCount):
		return nil
	case rate > 2*float64(limit):
		return newRefutation("%s", observed)
	}
	return fmt.Errorf("%s; a verdict needs %d a second, so use a larger machine in the bucket's region", observed, 2*limit)
}

// probePartitionRates loads one prefix of a new bucket, briefly, since S3 splits a partition under sustained load.
// It stops at the first operation that is not throttled.
func probePartitionRates(a *account) error {
	bucket := a.createBucket()
	client := s3.New(a.s3.Options(), func(o *s3.Options) { o.HTTPClient, o.Retryer = a.newHTTPClient(), aws.NopRetryer{} })
	if err := a.checkDeleteThrottling(client, bucket); err != nil {
		return err
	}
	a.putObject(bucket, testKey, "body")
	limit := a.limits.readsPerSecond
	if err := a.checkThrottling("GetObjectTagging", limit, loadSeconds*limit, func(_ int, counts *loadCounts) {
		counts.addResult(1, getError(client.GetObjectTagging(a.ctx, &s3.GetObjectTaggingInput{Bucket: bucket, Key: new(testKey)})))
	}); err != nil {
		return err
	}
	a.sleep(time.Minute) // Throttling by the previous load must have ended.
	return a.checkThrottling("ListObjectAnnotations", limit, loadSeconds*limit, func(_ int, counts *loadCounts) {
		counts.addResult(1, getError(client.ListObjectAnnotations(a.ctx, &s3.ListObjectAnnotationsInput{Bucket: bucket, Key: new(testKey)})))
	})
}

// checkDeleteThrottling sends far fewer requests than the limit allows in one second, so only their keys can exceed it.
// The objects exist, because S3 might not count the delete of a missing key.
func (a *account) checkDeleteThrottling(client *s3.Client, bucket *string) error {
	objects := make([]types.ObjectIdentifier, loadSeconds*a.limits.writesPerSecond)
	for i := range objects {
		objects[i].Key = new(fmt.Sprintf("%s%06d", testKey, i))
	}
	batches := slices.Collect(slices.Chunk(objects, 1000))
	deleteBatch := func(client *s3.Client, i int) (*s3.DeleteObjectsOutput, error) {
		return client.DeleteObjects(a.ctx, &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: batches[i]}})
	}
	defer func() {
		for i := range batches {
			_, _ = deleteBatch(a.s3, i) // The bucket's cleanup deletes what remains, one object at a time.
		}
	}()
	// This concurrency keeps the writes below the limit.
	must(0, task.Each(a.ctx, 24, objects, func(ctx context.Context, object types.ObjectIdentifier) error {
		return getError(a.s3.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: object.Key}))
	}))
	a.sleep(time.Minute)
	return a.checkThrottling("DeleteObjects", a.limits.writesPerSecond, len(batches), func(i int, counts *loadCounts) {
		output, err := deleteBatch(client, i)
		if err != nil {
			counts.addResult(len(batches[i]), err)
			return
		}
		counts.addResult(len(output.Deleted), nil)
		for _, failure := range output.Errors {
			counts.addResult(1, &smithy.GenericAPIError{Code: aws.ToString(failure.Code)})
		}
	})
}

// multiplyObject replaces the object testKey with copyCount copies of its content, which S3 copies internally.
func (a *account) multiplyObject(bucket *string, copyCount int) {
	key := new(testKey)
	uploadID := must(a.s3.CreateMultipartUpload(a.ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})).UploadId
	parts := make([]types.CompletedPart, copyCount)
	err := task.EachIndexed(a.ctx, 128, parts, func(ctx context.Context, i int, _ types.CompletedPart) error {
		number := new(int32(i + 1))
		output, err := a.s3.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
			Bucket: bucket, Key: key, UploadId: uploadID, PartNumber: number, CopySource: new(*bucket + "/" + testKey),
		})
		if err == nil {
			parts[i] = types.CompletedPart{PartNumber: number, ETag: output.CopyPartResult.ETag}
		}
		return err
	})
	if err == nil {
		_, err = a.s3.CompleteMultipartUpload(a.ctx, &s3.CompleteMultipartUploadInput{
			Bucket: bucket, Key: key, UploadId: uploadID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		must(0, errors.Join(err, getError(a.s3.AbortMultipartUpload(a.ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: uploadID}))))
	}
}

// probeGetSizeLimit requests an object over the limit, and closes the response without reading its body.
func probeGetSizeLimit(a *account) error {
	bucket := a.createBucket()
	// The rule bounds the cost of a process that is killed before its cleanup.
	must(a.s3.PutBucketLifecycleConfiguration(a.ctx, &s3.PutBucketLifecycleConfigurationInput{
		Bucket: bucket, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{{
			Status: types.ExpirationStatusEnabled, Filter: &types.LifecycleRuleFilter{Prefix: new(testKey)},
			Expiration:                     &types.LifecycleExpiration{Days: new(int32(1))},
			AbortIncompleteMultipartUpload: &types.AbortIncompleteMultipartUpload{DaysAfterInitiation: new(int32(1))},
		}}},
	}))
	a.putObject(bucket, testKey, strings.Repeat("x", seedBytes))
	defer func() {
		_, _ = a.s3.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: new(testKey)}) // The bucket's cleanup repeats it, hours later.
	}()
	for _, copyCount := range a.limits.copyCounts {
		a.multiplyObject(bucket, copyCount)
	}
	// A successful range request shows that only the size can cause a refusal.
	must(a.s3.GetObject(a.ctx, &s3.GetObjectInput{Bucket: bucket, Key: new(testKey), Range: new("bytes=0-0")})).Body.Close()
	output, err := a.s3.GetObject(a.ctx, &s3.GetObjectInput{Bucket: bucket, Key: new(testKey)})
	if err == nil {
		output.Body.Close()
		return newRefutation("S3 began a response of %d bytes", aws.ToInt64(output.ContentLength))
	}
	refusalStatuses := []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusNotImplemented}
	if slices.Contains(refusalStatuses, getResponse(err).StatusCode) {
		return nil
	}
	return err
}
