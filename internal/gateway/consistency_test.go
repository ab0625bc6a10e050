package gateway

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// erasureDelay is the documented time after which an erasure or an expiry is in effect.
const erasureDelay = 5 * time.Second

func TestReadersRunThroughAnArchiveRunARepackAndAnErasure(t *testing.T) {
	f := newFixture(t)
	contents := map[string][]byte{}
	var keys, keptKeys []string
	for i := range 200 {
		key := fmt.Sprintf("%s/%03d", []string{"erased", "kept"}[i%2], i)
		contents[key] = newRandomBytes(uint64(i), 2000)
		f.putObject(key, contents[key])
		keys = append(keys, key)
		if strings.HasPrefix(key, "kept/") {
			keptKeys = append(keptKeys, key)
		}
	}
	// The gateway starts before the archive exists.
	f.startGateway()

	var isErasing, isErased atomic.Bool
	var erasedReadCount atomic.Int64
	ctx, stopReaders := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stopReaders()
	for offset := range 3 {
		readers.Go(func() {
			for i := offset * 67; ctx.Err() == nil && !t.Failed(); i++ {
				key := keys[i%len(keys)]
				isTarget := strings.HasPrefix(key, "erased/")
				mustBeErased := isTarget && isErased.Load()
				response := f.sendRequest(testRequest{key: key})
				switch {
				case response.status == http.StatusNotFound && isTarget && isErasing.Load():
					erasedReadCount.Add(1)
				case mustBeErased || response.err != nil || !bytes.Equal(response.body, contents[key]):
					t.Errorf("GET %s (erased: %t) = %d %.200q, %v", key, mustBeErased, response.status, response.body, response.err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	readers.Go(func() {
		for ctx.Err() == nil && !t.Failed() {
			if listed, err := f.listKeys(s3.ListObjectsV2Input{Prefix: aws.String("kept/"), MaxKeys: aws.Int32(30)}); !slices.Equal(listed, keptKeys) {
				t.Errorf("the listing has %d of %d keys (%v)", len(listed), len(keptKeys), err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	})

	f.archivePrefix("", "--bundle-objects", "150")
	originalBundles := f.archive.Keys("media/bundles/")
	isErasing.Store(true)
	f.runArchiver("erase", archiveURL, "--prefix", "s3://media/erased/")
	time.Sleep(erasureDelay)
	isErased.Store(true)
	// The purge removes the bundles that the erasure has repacked.
	f.sandbox.S3.Clock.Advance(16 * 24 * time.Hour)
	f.runArchiver("erase", archiveURL)
	time.Sleep(300 * time.Millisecond)
	stopReaders()
	readers.Wait()

	remainingBundles := f.archive.Keys("media/bundles/")
	isPurged := slices.ContainsFunc(originalBundles, func(key string) bool { return !slices.Contains(remainingBundles, key) })
	if !isPurged || len(f.source.Keys("")) > 0 || erasedReadCount.Load() == 0 {
		t.Errorf("a bundle was purged: %t; live keys: %d; reads of erased keys: %d", isPurged, len(f.source.Keys("")), erasedReadCount.Load())
	}
	f.assertListing(s3.ListObjectsV2Input{}, strings.Join(keptKeys, " "))
}

func TestKeyArchivedDuringTheRequestIsServed(t *testing.T) {
	for name, operation := range map[string]s3server.Op{"read": s3server.GetObject, "ranged read": s3server.GetObject, "listing": s3server.ListObjectsV2} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.putArchived("earlier")
			f.putObject("key", []byte("content"))
			f.startGateway()
			var hasFired atomic.Bool
			f.sandbox.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
				if r.Bucket == sourceBucket && r.Op == operation && hasFired.CompareAndSwap(false, true) {
					return s3server.Fault{Before: func() { f.archivePrefix("") }}
				}
				return s3server.Fault{}
			})
			switch name {
			case "read":
				f.assertContent("key", "content")
			case "ranged read":
				f.assertResponse(testRequest{key: "key", header: http.Header{"Range": {"bytes=1-2"}}}, http.StatusPartialContent, "")
			default:
				f.assertListing(s3.ListObjectsV2Input{}, "earlier key")
			}
			if len(f.source.Keys("")) > 0 {
				t.Error("the key was not archived during the request")
			}
		})
	}
}

func TestOverwrittenKeyNeverRollsBackWhenItIsArchived(t *testing.T) {
	f := newFixture(t)
	f.putArchived("key")
	f.putObject("key", []byte("second version"))
	f.startGateway()
	f.assertContent("key", "second version")
	var hasFired atomic.Bool
	f.sandbox.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
		switch {
		case r.Op == s3server.PutObject && strings.HasPrefix(r.Key, "media/manifests/"):
			// This gives the gateway the youngest view that lacks the new bundle.
			return s3server.Fault{Before: func() { f.assertResponse(testRequest{key: "missing"}, http.StatusNotFound, "NoSuchKey") }}
		case r.Bucket == sourceBucket && (r.Key == "key" && r.Op == s3server.DeleteObject || slices.Contains(r.Keys, "key")):
			hasFired.Store(true)
			return s3server.Fault{After: func() { f.assertContent("key", "second version") }}
		}
		return s3server.Fault{}
	})
	f.archivePrefix("")
	if !hasFired.Load() {
		t.Error("the run did not delete the source")
	}
}

func TestExpiryTakesEffectInTime(t *testing.T) {
	f := newFixture(t)
	f.putArchived("key")
	f.startGateway()
	f.assertContent("key", "key")
	f.sandbox.S3.Clock.Advance(400 * 24 * time.Hour)
	f.runArchiver("prune", archiveURL, "--expire-after", "30d")
	time.Sleep(maxViewAge)
	f.assertResponse(testRequest{key: "key"}, http.StatusNotFound, "NoSuchKey")
}

func TestStaleViewFailsClosed(t *testing.T) {
	f := newFixture(t)
	f.putArchived("archived")
	f.putObject("live", []byte("live"))
	f.startGateway()
	f.assertContent("archived", "archived")
	assertHealth := func(expected int) {
		t.Helper()
		httpRequest := testRequest{}.toHTTP(f.url)
		httpRequest.URL.Path = HealthPath
		if response := sendHTTP(httpRequest); response.status != expected {
			t.Errorf("health check = %d, expected %d", response.status, expected)
		}
	}
	assertHealth(http.StatusOK)

	f.sandbox.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Bucket == "archive" && r.Op == s3server.ListObjectsV2 {
			return s3server.Fault{Status: http.StatusInternalServerError, Code: "InternalError"}
		}
		return s3server.Fault{}
	})
	time.Sleep(maxViewAge)
	for _, key := range []string{"archived", "missing", ""} {
		f.assertResponse(testRequest{key: key}, http.StatusServiceUnavailable, "ServiceUnavailable")
	}
	f.assertContent("live", "live")
	assertHealth(http.StatusServiceUnavailable)

	f.sandbox.S3.SetFaults(nil)
	f.assertContent("archived", "archived")
}

func TestSourceFailureDoesNotExposeAnOlderArchivedCopy(t *testing.T) {
	f := newFixture(t)
	f.putArchived("key")
	f.putObject("key", []byte("newer"))
	f.startGateway()
	f.sandbox.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Bucket == sourceBucket {
			return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	f.assertResponse(testRequest{key: "key"}, http.StatusForbidden, "AccessDenied")
}
