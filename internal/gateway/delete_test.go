package gateway

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestDeleteHidesLiveAndArchivedCopiesFromEveryReader(t *testing.T) {
	f := newFixture(t)
	f.putArchived("dir/archived", "dir/both", "dir/kept")
	f.putObject("dir/both", []byte("newer"))
	f.putObject("dir/live", nil)
	bundles := f.archive.Keys("media/bundles/")
	f.startGateway(allowDelete)
	for _, key := range []string{"dir/archived", "dir/both", "dir/live", "dir/missing"} {
		f.assertResponse(testRequest{method: "DELETE", key: key}, http.StatusNoContent, "")
		f.assertResponse(testRequest{key: key}, http.StatusNotFound, "NoSuchKey")
		f.assertResponse(testRequest{key: key, query: url.Values{"versionId": {"null"}}}, http.StatusNotFound, "NoSuchVersion")
	}
	f.assertListing(s3.ListObjectsV2Input{}, "dir/kept")

	f.runArchiver("restore", archiveURL, "--prefix", "s3://media/dir/")
	if restored := f.source.Keys(""); !slices.Equal(restored, []string{"dir/kept"}) || !slices.Equal(bundles, f.archive.Keys("media/bundles/")) {
		t.Errorf("restored keys = %q, bundles = %q", restored, f.archive.Keys("media/bundles/"))
	}

	f.putObject("dir/archived", []byte("uploaded again"))
	f.archivePrefix("")
	f.assertContent("dir/archived", "uploaded again")
}

func TestDeleteObjectsReportsEachKeyAndDestroysNoVersion(t *testing.T) {
	f := newFixture(t)
	f.putArchived("served/archived", "other")
	f.source.Configure(func(config *s3server.BucketConfig) { config.Versioning = s3server.Enabled })
	live := f.putObject("served/live", []byte("live"))
	f.putObject("served/conditional", nil)
	f.startGateway(allowDelete, withSources("served/"))
	output, err := f.newClient().DeleteObjects(t.Context(), &s3.DeleteObjectsInput{
		Bucket: aws.String(sourceBucket),
		Delete: &types.Delete{Objects: []types.ObjectIdentifier{
			{Key: aws.String("served/archived")}, {Key: aws.String("served/live")}, {Key: aws.String("other")},
			{Key: aws.String("served/live"), VersionId: &live.Version}, {Key: aws.String("served/conditional"), ETag: aws.String("x")},
		}},
	})
	f.assertNoError(err)
	var codes []string
	for _, failed := range output.Errors {
		codes = append(codes, *failed.Code)
	}
	if len(output.Deleted) != 2 || !slices.Equal(codes, []string{"AccessDenied", "NotImplemented", "NotImplemented"}) {
		t.Errorf("%d keys were deleted, with the errors %q", len(output.Deleted), codes)
	}
	f.assertResponse(testRequest{key: "served/live", query: url.Values{"versionId": {live.Version}}}, http.StatusOK, "")
	f.startGateway()
	f.assertListing(s3.ListObjectsV2Input{}, "other served/conditional")
}

func TestADeleteThatIsKilledAtAnyRequestNeverRollsAKeyBack(t *testing.T) {
	const maxRequestCount = 100
	f := newFixture(t)
	var keys []string
	for i := range maxRequestCount {
		keys = append(keys, strconv.Itoa(i))
	}
	f.putArchived(keys...)
	for lastRequest, key := range keys {
		f.putObject(key, []byte("newer"))
		f.startGateway(allowDelete)
		var requestCount atomic.Int64
		// No request after the last one takes effect, as if the process had died.
		f.sandbox.S3.SetFaults(func(*s3server.Request) (fault s3server.Fault) {
			if requestCount.Add(1) > int64(lastRequest) {
				fault = s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
			}
			return fault
		})
		isAcknowledged := f.sendRequest(testRequest{method: "DELETE", key: key}).status == http.StatusNoContent
		f.sandbox.S3.SetFaults(nil)

		f.startGateway(allowDelete)
		if response := f.sendRequest(testRequest{key: key}); response.status != http.StatusNotFound && (isAcknowledged || string(response.body) != "newer") {
			t.Fatalf("after a kill at request %d, GET gives %d %q", lastRequest, response.status, response.body)
		}
		f.assertResponse(testRequest{method: "DELETE", key: key}, http.StatusNoContent, "")
		f.assertResponse(testRequest{key: key}, http.StatusNotFound, "NoSuchKey")
		if isAcknowledged {
			return
		}
		f.runIndexUpdate()
	}
	t.Errorf("a delete takes more than %d requests", maxRequestCount)
}

// runIndexUpdate merges the journal, so that the next delete takes as many requests as the previous one.
func (f *fixture) runIndexUpdate() {
	f.t.Helper()
	f.assertNoError(f.gateway.archive.reader.Load().Catalog().UpdateIndex(f.t.Context()))
}
