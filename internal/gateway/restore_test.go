package gateway

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func allowRestore(options *Options) { options.AllowRestore = true }

func newRestoreRequest(key, tier string, days int) testRequest {
	return testRequest{
		method: "POST", key: key, query: url.Values{"restore": {""}},
		body: fmt.Sprintf("<RestoreRequest><Days>%d</Days><GlacierJobParameters><Tier>%s</Tier></GlacierJobParameters></RestoreRequest>", days, tier),
	}
}

// assertRestoreStatus checks the class and x-amz-restore up to its expiry date, and returns that whole header.
func (f *fixture) assertRestoreStatus(key, expectedClass, expectedStatus string) string {
	f.t.Helper()
	header := f.assertResponse(testRequest{method: "HEAD", key: key}, http.StatusOK, "").header
	if status, _, _ := strings.Cut(header.Get("X-Amz-Restore"), ","); status != expectedStatus || header.Get("X-Amz-Storage-Class") != expectedClass {
		f.t.Errorf("HEAD %s = %v, expected class %q and restore status %q", key, header, expectedClass, expectedStatus)
	}
	return header.Get("X-Amz-Restore")
}

func TestOfflineBundleBehavesAsAGlacierObject(t *testing.T) {
	f := newFixture(t)
	f.putObject("a", []byte("content of a"))
	f.putObject("b", []byte("content of b"))
	f.archivePrefix("", "--storage-class", "DEEP_ARCHIVE")
	f.putObject("live", nil)
	f.startGateway(allowRestore)

	f.assertResponse(testRequest{key: "a"}, http.StatusForbidden, "InvalidObjectState")
	f.assertRestoreStatus("a", "DEEP_ARCHIVE", "")
	if listing := f.sendRequest(testRequest{}).body; strings.Count(string(listing), "<StorageClass>DEEP_ARCHIVE<") != 2 {
		t.Errorf("the listing does not show the bundle's class: %s", listing)
	}
	f.assertResponse(newRestoreRequest("a", "Expedited", 1), http.StatusBadRequest, "InvalidArgument")
	f.assertResponse(newRestoreRequest("a", "Bulk", 0), http.StatusBadRequest, "InvalidArgument")
	f.assertResponse(newRestoreRequest("live", "Bulk", 1), http.StatusForbidden, "InvalidObjectState")
	f.assertResponse(newRestoreRequest("missing", "Bulk", 1), http.StatusNotFound, "NoSuchKey")
	if count := f.sandbox.S3.Counts().Ops[s3server.RestoreObject].Requests; count > 0 {
		t.Fatalf("%d retrievals were started without a valid RestoreObject", count)
	}

	f.assertResponse(newRestoreRequest("a", "Standard", 5), http.StatusAccepted, "")
	f.assertResponse(newRestoreRequest("b", "Standard", 5), http.StatusConflict, "RestoreAlreadyInProgress")
	f.assertRestoreStatus("a", "DEEP_ARCHIVE", `ongoing-request="true"`)
	f.assertResponse(testRequest{key: "a"}, http.StatusForbidden, "InvalidObjectState")

	f.sandbox.S3.Clock.Advance(13 * time.Hour)
	f.assertContent("b", "content of b")
	const retrieved = `ongoing-request="false"`
	expiry := f.assertRestoreStatus("a", "DEEP_ARCHIVE", retrieved)
	f.assertResponse(newRestoreRequest("b", "Standard", 1), http.StatusOK, "")
	if actual := f.assertRestoreStatus("a", "DEEP_ARCHIVE", retrieved); actual != expiry {
		t.Errorf("a shorter restore of another key changed %s to %s", expiry, actual)
	}
	f.assertResponse(newRestoreRequest("b", "Standard", 10), http.StatusOK, "")
	f.sandbox.S3.Clock.Advance(8 * 24 * time.Hour)
	f.assertContent("a", "content of a")
	f.sandbox.S3.Clock.Advance(4 * 24 * time.Hour)
	f.assertResponse(testRequest{key: "a"}, http.StatusForbidden, "InvalidObjectState")
}

func TestBundleThatLifecycleMovedIsOffline(t *testing.T) {
	f := newFixture(t)
	f.putArchived("key")
	f.archive.Update(f.archive.Keys("media/bundles/")[0], func(o *s3server.Object) { o.StorageClass = "GLACIER" })
	f.startGateway(allowRestore)
	f.assertResponse(testRequest{key: "key"}, http.StatusForbidden, "InvalidObjectState")
	f.assertRestoreStatus("key", "GLACIER", "")
	f.assertResponse(newRestoreRequest("key", "Bulk", 1), http.StatusAccepted, "")
}

func TestRestoreCostCapIsSharedByGatewaysAndResetsDaily(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"a", "b"} {
		f.putObject(key, nil)
		f.archivePrefix(key, "--storage-class", "GLACIER")
	}
	f.source.Put(s3server.Object{Key: "live", StorageClass: "GLACIER"})
	// The next midnight UTC plus a minute keeps the test within one day.
	f.sandbox.S3.Clock.Set(time.Now().Truncate(24 * time.Hour).Add(24*time.Hour + time.Minute))
	// An expedited retrieval of a small object costs one cent.
	limitToOneRetrieval := func(options *Options) { options.MaxRestoreCost = 0.015 }
	f.startGateway(allowRestore, limitToOneRetrieval)
	f.assertResponse(newRestoreRequest("a", "Expedited", 1), http.StatusAccepted, "")
	f.startGateway(allowRestore, limitToOneRetrieval)
	for _, key := range []string{"b", "live"} {
		f.assertResponse(newRestoreRequest(key, "Expedited", 1), http.StatusForbidden, "AccessDenied")
		f.assertRestoreStatus(key, "GLACIER", "")
	}
	f.sandbox.S3.Clock.Advance(24 * time.Hour)
	f.assertResponse(newRestoreRequest("live", "Expedited", 1), http.StatusAccepted, "")
}
