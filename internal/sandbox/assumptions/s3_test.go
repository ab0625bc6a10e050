package assumptions_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const testKey = "key"

func probeBatchDeleteETag(a *account) error {
	bucket := a.createBucket()
	staleETag := a.putObject(bucket, testKey, "old").ETag
	a.putObject(bucket, testKey, "new")
	code := a.deleteInBatch(a.s3, bucket, types.ObjectIdentifier{Key: new(testKey), ETag: new(strings.Trim(*staleETag, `"`))})
	if exists := a.hasObject(bucket, testKey); !exists || code != "PreconditionFailed" {
		return newRefutation("after a delete with a stale ETag: error code %q, object exists = %t", code, exists)
	}
	return nil
}

func probeUnquotedETag(a *account) error {
	bucket := a.createBucket()
	etag := strings.Trim(*a.putObject(bucket, testKey, "body").ETag, `"`)
	if code := a.deleteInBatch(a.s3, bucket, types.ObjectIdentifier{Key: new(testKey), ETag: &etag}); a.hasObject(bucket, testKey) {
		return newRefutation("the object remains, with error code %q", code)
	}
	return nil
}

// newHTTPClient returns a client with connections of its own, which trusts what the account's client trusts.
func (a *account) newHTTPClient() *http.Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{}}
	if configured, ok := a.config.HTTPClient.(*http.Client); ok {
		transport = configured.Transport.(*http.Transport).Clone()
	}
	transport.MaxIdleConnsPerHost = maxConcurrency
	transport.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	a.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func probeConnectionReuse(a *account) error {
	const requestCount = 350
	bucket := a.createBucket()
	a.putObject(bucket, testKey, "body")
	var resumedCount atomic.Int32
	ctx := httptrace.WithClientTrace(a.ctx, &httptrace.ClientTrace{TLSHandshakeDone: func(state tls.ConnectionState, _ error) {
		if state.DidResume {
			resumedCount.Add(1)
		}
	}})
	client := s3.New(a.s3.Options(), func(o *s3.Options) { o.HTTPClient = a.newHTTPClient() })
	// The client may open connections for reasons of its own, so only those that a response closes are counted.
	closedCount := 0
	for range requestCount {
		head := must(client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: new(testKey)}))
		if awsmiddleware.GetRawResponse(head.ResultMetadata).(*smithyhttp.Response).Close {
			closedCount++
		}
	}
	if closedCount == 0 || closedCount > 7 || resumedCount.Load() == 0 {
		return newRefutation("in %d requests S3 closed %d connections, and resumed %d TLS sessions", requestCount, closedCount, resumedCount.Load())
	}
	return nil
}

// probeAnnotationRegions tries the account's region only.
func probeAnnotationRegions(a *account) error {
	bucket := a.createBucket()
	a.putObject(bucket, testKey, "body")
	_, err := a.s3.ListObjectAnnotations(a.ctx, &s3.ListObjectAnnotationsInput{Bucket: bucket, Key: new(testKey)})
	expectedStatuses := []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusOK}
	isExpected := strings.HasPrefix(a.config.Region, "me-") && slices.Contains(expectedStatuses, getResponse(err).StatusCode)
	if err != nil && !isExpected && getResponse(err).StatusCode != http.StatusForbidden {
		return newRefutation("in %s: %v", a.config.Region, err)
	} else if !isExpected {
		return err
	}
	return nil
}

func probeDeleteMarkerTime(a *account) error {
	bucket := a.enableVersioning(a.createBucket())
	for i := range 20 {
		key := new(fmt.Sprintf("key%02d", i))
		must(a.s3.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key}))
		listing := must(a.s3.ListObjectVersions(a.ctx, &s3.ListObjectVersionsInput{Bucket: bucket, Prefix: key}))
		date, _ := awsmiddleware.GetServerTime(listing.ResultMetadata)
		if lead := listing.DeleteMarkers[0].LastModified.Sub(date); lead > 5*time.Second {
			return newRefutation("a marker's time is %s after the Date of a later response", lead)
		}
	}
	return nil
}

func probeDeleteMarkerHeader(a *account) error {
	bucket := a.enableVersioning(a.createBucket())
	a.putObject(bucket, testKey, "body")
	must(a.s3.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: new(testKey)}))
	_, err := a.s3.GetObjectTagging(a.ctx, &s3.GetObjectTaggingInput{Bucket: bucket, Key: new(testKey)})
	if response := getResponse(err); response.StatusCode != http.StatusNotFound && response.Header.Get("X-Amz-Delete-Marker") != "true" {
		return newRefutation("the response has no x-amz-delete-marker: %v", err)
	}
	return nil
}

func probeDeleteMarkerReplication(a *account) error {
	const replicationTimeout = 15 * time.Minute
	destination := a.enableVersioning(a.createBucket())
	role := a.createRole(map[string]string{"Service": "s3.amazonaws.com"}, iampolicy.Document{{
		Action: []string{
			"s3:GetReplicationConfiguration", "s3:ListBucket", "s3:GetObjectVersionForReplication", "s3:GetObjectVersionAcl",
			"s3:GetObjectVersionTagging", "s3:ReplicateObject", "s3:ReplicateDelete", "s3:ReplicateTags",
		},
		Resource: []string{a.formatS3ARN(a.name + "-*")},
	}}.JSON())
	// Each rule needs a bucket of its own, since a configuration cannot mix rules with and without a Filter.
	rulesByKey := map[string]types.ReplicationRule{
		"without-filter": {Prefix: new("")}, //nolint:staticcheck // The probe is about this deprecated form.
		"with-filter": {
			Filter: &types.ReplicationRuleFilter{Prefix: new("")}, Priority: new(int32(1)),
			DeleteMarkerReplication: &types.DeleteMarkerReplication{Status: types.DeleteMarkerReplicationStatusDisabled},
		},
	}
	sources := map[string]*string{}
	for key, rule := range rulesByKey {
		rule.Status, rule.Destination = types.ReplicationRuleStatusEnabled, &types.Destination{Bucket: new(a.formatS3ARN(*destination))}
		sources[key] = a.enableVersioning(a.createBucket())
		must(a.s3.PutBucketReplication(a.ctx, &s3.PutBucketReplicationInput{
			Bucket: sources[key], ReplicationConfiguration: &types.ReplicationConfiguration{Role: &role, Rules: []types.ReplicationRule{rule}},
		}))
	}
	// An object that is written before the role and the rules have propagated is never replicated.
	a.sleep(2 * time.Minute)
	for key, source := range sources {
		a.putObject(source, key, "body")
	}
	if !a.waitUntil(replicationTimeout, func() bool {
		return a.hasObject(destination, "with-filter") && a.hasObject(destination, "without-filter")
	}) {
		return fmt.Errorf("the objects were not replicated within %s", replicationTimeout)
	}
	for key, source := range sources {
		must(a.s3.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: source, Key: &key}))
	}
	if !a.waitUntil(replicationTimeout, func() bool { return !a.hasObject(destination, "without-filter") }) {
		return newRefutation("a rule without a Filter did not replicate a delete marker within %s", replicationTimeout)
	}
	if a.waitUntil(time.Minute, func() bool { return !a.hasObject(destination, "with-filter") }) {
		return newRefutation("a rule with a Filter replicated a delete marker although that is disabled")
	}
	return nil
}

func probeRewriteTime(a *account) error {
	bucket := a.createBucket()
	writeAndList := func() time.Time {
		a.putObject(bucket, testKey, "same bytes")
		return *must(a.s3.ListObjectsV2(a.ctx, &s3.ListObjectsV2Input{Bucket: bucket})).Contents[0].LastModified
	}
	first := writeAndList()
	a.sleep(2 * time.Second)
	if second := writeAndList(); !second.After(first) {
		return newRefutation("the listing shows %s before the rewrite and %s after it", first, second)
	}
	return nil
}

func probeMetadataWords(a *account) error {
	bucket := a.createBucket()
	sent := map[string]string{
		"short": store.EncodeS3Metadata("Zoë a_b=c?(d)"), "long": store.EncodeS3Metadata(strings.Repeat("日本", 50)),
		"control": store.EncodeS3Metadata("é\x01"), "emoji": store.EncodeS3Metadata("😀"),
	}
	must(a.s3.PutObject(a.ctx, &s3.PutObjectInput{Bucket: bucket, Key: new(testKey), Metadata: sent}))
	if returned := must(a.s3.HeadObject(a.ctx, &s3.HeadObjectInput{Bucket: bucket, Key: new(testKey)})).Metadata; !maps.Equal(returned, sent) {
		return newRefutation("S3 returned %q for %q", returned, sent)
	}
	return nil
}

func (a *account) putOfflineObject(bucket *string) *s3.PutObjectOutput {
	return must(a.s3.PutObject(a.ctx, &s3.PutObjectInput{
		Bucket: bucket, Key: new(testKey), Body: strings.NewReader("body"),
		StorageClass: types.StorageClassGlacier, ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme,
	}))
}

func probeOfflineChecksum(a *account) error {
	bucket := a.createBucket()
	expected := *a.putOfflineObject(bucket).ChecksumCRC64NVME
	head := must(a.s3.HeadObject(a.ctx, &s3.HeadObjectInput{Bucket: bucket, Key: new(testKey), ChecksumMode: types.ChecksumModeEnabled}))
	if head.ChecksumCRC64NVME == nil || *head.ChecksumCRC64NVME != expected {
		return newRefutation("the response lacks the checksum %s", expected)
	}
	return nil
}

func probeNotificationFilter(a *account) error {
	const encodedPrefix = "a+b%2Bc/"
	bucket := a.createBucket()
	// The queue does not exist, and no object is written.
	must(a.s3.PutBucketNotificationConfiguration(a.ctx, &s3.PutBucketNotificationConfigurationInput{
		Bucket: bucket, SkipDestinationValidation: new(true),
		NotificationConfiguration: &types.NotificationConfiguration{QueueConfigurations: []types.QueueConfiguration{{
			QueueArn: new(a.formatARN("sqs", a.config.Region, a.name)), Events: []types.Event{types.EventS3ObjectRemoved},
			Filter: &types.NotificationConfigurationFilter{Key: &types.S3KeyFilter{
				FilterRules: []types.FilterRule{{Name: types.FilterRuleNamePrefix, Value: new(encodedPrefix)}},
			}},
		}}},
	}))
	var queues []types.QueueConfiguration
	a.waitUntil(time.Minute, func() bool {
		queues = must(a.s3.GetBucketNotificationConfiguration(a.ctx, &s3.GetBucketNotificationConfigurationInput{Bucket: bucket})).QueueConfigurations
		return len(queues) > 0
	})
	if returned := *queues[0].Filter.Key.FilterRules[0].Value; returned != encodedPrefix {
		return newRefutation("S3 returned the prefix %q for %q", returned, encodedPrefix)
	}
	return nil
}

func probeRetrievalUpgrade(a *account) error {
	const expeditedTimeout = 20 * time.Minute
	bucket := a.createBucket()
	a.putOfflineObject(bucket)
	requestRetrieval := func(tier types.Tier, days int32) (*s3.RestoreObjectOutput, error) {
		return a.s3.RestoreObject(a.ctx, &s3.RestoreObjectInput{
			Bucket: bucket, Key: new(testKey), RestoreRequest: &types.RestoreRequest{Days: &days, GlacierJobParameters: &types.GlacierJobParameters{Tier: tier}},
		})
	}
	must(requestRetrieval(types.TierBulk, 1))
	switch _, err := requestRetrieval(types.TierExpedited, 2); getResponse(err).StatusCode {
	case http.StatusConflict, http.StatusBadRequest:
		return nil
	case 0, http.StatusServiceUnavailable: // There is no error response, or no Expedited capacity.
		must(0, err)
	default:
		return newRefutation("the faster tier with other Days returned %v", err)
	}
	if !a.waitUntil(expeditedTimeout, func() bool {
		return strings.Contains(*must(a.s3.HeadObject(a.ctx, &s3.HeadObjectInput{Bucket: bucket, Key: new(testKey)})).Restore, `"false"`)
	}) {
		return newRefutation("S3 accepted the Expedited tier, and the retrieval did not finish within %s", expeditedTimeout)
	}
	return nil
}

// probeRejectedGrants relies on a new bucket having ACLs disabled.
func probeRejectedGrants(a *account) error {
	_, err := a.s3.PutObject(a.ctx, &s3.PutObjectInput{
		Bucket: a.createBucket(), Key: new(testKey), GrantRead: new(`uri="http://acs.amazonaws.com/groups/s3/LogDelivery"`),
	})
	if status := getResponse(err).StatusCode; status != http.StatusBadRequest && status != http.StatusForbidden {
		return newRefutation("the write returned %v", err)
	}
	return nil
}

// probeListingOrder writes "z" and then "a" with growing sizes while it lists. It can only fail to find a counterexample.
func probeListingOrder(a *account) error {
	const writeCount = 200
	bucket := a.createBucket()
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	writerResult := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 2*writeCount && err == nil; i++ {
			_, err = a.s3.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: new([]string{"z", "a"}[i%2]), Body: strings.NewReader(strings.Repeat("x", 1+i/2))})
		}
		writerResult <- err
	}()
	for len(writerResult) == 0 {
		sizes := map[string]int64{}
		for _, object := range must(a.s3.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket})).Contents {
			sizes[*object.Key] = *object.Size
		}
		if sizes["z"] < sizes["a"] {
			return newRefutation("one page shows write %d of a, and the earlier write %d of z", sizes["a"], sizes["z"])
		}
	}
	return <-writerResult
}

// probePlusInPath sends a URL that is signed for "a b" with a plus sign in place of the encoded space.
func probePlusInPath(a *account) error {
	bucket := a.createBucket()
	a.putObject(bucket, "a b", "space")
	a.putObject(bucket, "a+b", "plus")
	signed := must(s3.NewPresignClient(a.s3).PresignGetObject(a.ctx, &s3.GetObjectInput{Bucket: bucket, Key: new("a b")}))
	request := must(http.NewRequestWithContext(a.ctx, http.MethodGet, strings.Replace(signed.URL, "/a%20b?", "/a+b?", 1), nil))
	maps.Copy(request.Header, signed.SignedHeader)
	if status, body := a.sendRequest(request); body != "space" {
		return newRefutation("status %d, body %.200q", status, body)
	}
	return nil
}

func (a *account) sendRequest(request *http.Request) (status int, body string) {
	response, err := a.newHTTPClient().Do(request)
	must(0, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}
